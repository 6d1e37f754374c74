"""Keeps passwords and tokens among an env's arguments out of the files that people share."""

import json
import re
from typing import Any

from ..errors import UserError
from .values import TUPLE

HIDDEN = "<secret>"
# A key's last word decides, so `max_tokens` and `secret_number` are stored.
SECRET_KEY = re.compile(
    r"(^|_)(password|passwd|passphrase|pwd|secret|credentials?|authorization|auth|apikey|"
    r"(api|access|secret|private|license|licence)_key)$"
)
TOKEN_KEY = re.compile(r"(^|_)token$")  # a number under such a key is an index in a vocabulary
BETWEEN_WORDS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\W")
PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^/@\s]+@")


def is_secret(key: str, value: Any) -> bool:
    if isinstance(value, dict) and ":" in key:  # a wrapper's name, such as module:BasicAuth
        return False
    words = BETWEEN_WORDS.sub("_", key).lower()
    if isinstance(value, str):
        named = SECRET_KEY.search(words) or TOKEN_KEY.search(words)
        return bool(value and (named or PASSWORD_IN_URL.search(value)))
    return value is not None and not isinstance(value, bool) and bool(SECRET_KEY.search(words))


def without_secrets(value: Any, key: str = "") -> Any:
    """Returns a copy of nested dicts and lists, with `HIDDEN` in the place of each secret."""
    if is_secret(key, value):
        return HIDDEN
    if isinstance(value, dict) and list(value) == [TUPLE]:  # its items come under the outer key
        return {TUPLE: without_secrets(value[TUPLE], key)}
    if isinstance(value, dict):
        return {inner: without_secrets(item, str(inner)) for inner, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, key) for item in value]
    return value


def require_secrets(arguments: dict[str, Any], flag: str) -> None:
    """Asks for the secrets that a stored run has left out of the `arguments` in this flag."""
    missing = _holding_secrets(arguments)
    if not missing:
        return
    example = f"all of --{flag}"
    if flag.endswith("kwargs"):  # these merge into the stored ones, so the secrets alone suffice
        example = f"--{flag} '{json.dumps(missing).replace(HIDDEN, '...')}'"
    raise UserError(
        f"{next(iter(missing))!r} in --{flag} holds a secret, which was not stored. Give "
        f"{example} again."
    )


def _holding_secrets(arguments: dict[str, Any]) -> dict[str, Any]:
    """Returns the entries that lead to a `HIDDEN`. Lists are never merged, so they stay whole."""
    found = {}
    for key, value in arguments.items():
        if _has_hidden(value):
            found[key] = _holding_secrets(value) if isinstance(value, dict) else value
    return found


def _has_hidden(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_hidden, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_has_hidden, value))
    return isinstance(value, str) and value == HIDDEN
