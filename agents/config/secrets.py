"""Keeps passwords and tokens among an env's arguments out of the files that people share."""

import re
from typing import Any

from ..errors import UserError

HIDDEN = "<secret>"
# The last word decides, so `max_tokens` and `secret_number` are stored.
SECRET_KEY = re.compile(
    r"(^|_)(password|passwd|passphrase|pwd|secret|credentials?|authorization|auth|apikey|"
    r"(api|access|secret|private|license|licence)_key)$"
)
TOKEN_KEY = re.compile(r"(^|_)token$")  # a number under such a key is an index in a vocabulary
PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^/@\s]+@")


def is_secret(key: str, value: Any) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", key).lower()
    if isinstance(value, str):
        named = SECRET_KEY.search(words) or TOKEN_KEY.search(words)
        return bool(value and (named or PASSWORD_IN_URL.search(value)))
    return value is not None and not isinstance(value, bool) and bool(SECRET_KEY.search(words))


def without_secrets(value: Any, key: str = "") -> Any:
    """Returns a copy of nested dicts and lists, with `HIDDEN` in the place of each secret."""
    if is_secret(key, value):
        return HIDDEN
    if isinstance(value, dict):
        return {inner: without_secrets(item, str(inner)) for inner, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, key) for item in value]
    return value


def require_secrets(value: Any, flag: str, key: str = "") -> None:
    """Asks for the first secret that a stored run has left out."""
    if isinstance(value, str) and value == HIDDEN:
        example = f"--{flag} {key}=..." if flag.endswith("kwargs") else f"all of --{flag}"
        raise UserError(
            f"{key!r} in --{flag} is a secret, and was not stored. Give {example} again."
        )
    if isinstance(value, dict):
        for inner, item in value.items():
            require_secrets(item, flag, inner)
    elif isinstance(value, list | tuple):
        for item in value:
            require_secrets(item, flag, key)
