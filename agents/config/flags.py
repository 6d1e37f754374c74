"""Reads flags from a command line or from a dict, and writes the help."""

import argparse
import difflib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from ..errors import UserError
from . import values
from .settings import FLAGS, Settings
from .text import DEEPEST, Switch


def _spellings() -> dict[str, str]:
    """Maps every name and alias of a flag to its full name."""
    spellings = {}
    for name, flag in FLAGS.items():
        for spelling in (name, *flag.aliases):
            spellings[spelling] = name
    return spellings


SPELLINGS = _spellings()
# For these names from Stable-Baselines3 and CleanRL, the nearest spelling would be a wrong hint.
PEERS_NAMES = {
    "learning_rate": "--lr_a and --lr_c",
    "lr": "--lr_a and --lr_c",
    "policy_lr": "--lr_a",
    "q_lr": "--lr_c",
    "buffer_size": "--replay_memory",
    "net_arch": "--layer_size",
    "policy_kwargs": "--layer_size, --critic_size and --critics",
    "n_critics": "--critics",
    "gradient_steps": "--updates",
    "train_freq": "--updates, which may be a fraction",
    "policy_frequency": "--actor_every",
    "ent_coef": "--alpha, or --initial_alpha for a learned one",
    "n_envs": "--worker",
    "num_envs": "--worker",
    "total_timesteps": "--frames",
    "env_id": "--env",
    "eval_freq": "--eval_every",
    "n_eval_episodes": "--eval_runs",
    "tensorboard_log": "--runs_dir",
    "verbose": "--quiet",
}
DESCRIPTION = """Soft Actor-Critic and its extensions.

  python run.py -env Pendulum-v0 -per 1 -ere 1
  tensorboard --logdir=runs

Every flag works with one dash or two. A switch takes 0, 1, true, false, or nothing for on.
Counts may be written 1e6 or 100_000. The last of a repeated flag wins."""


def flag_named(spelling: str) -> str:
    key = spelling.strip().lstrip("-").replace("-", "_")
    if key in SPELLINGS:
        return SPELLINGS[key]
    if key.lower() in PEERS_NAMES:
        raise UserError(f"There is no flag {spelling!r}. Here that is {PEERS_NAMES[key.lower()]}.")
    nearest = difflib.get_close_matches(key[:100].lower(), SPELLINGS, 1, 0.5)
    hint = f"Did you mean --{SPELLINGS[nearest[0]]}?" if nearest else "-h lists the flags."
    raise UserError(f"There is no flag {spelling[:100]!r}. {hint}")


def parse_value(name: str, value: Any, spelling: str | None = None) -> Any:
    """Parses a flag's value, which is text from a command line or comes from JSON or Python."""
    flag = FLAGS[name]
    if flag.default is None and (value is None or str(value) in ("None", "null")):
        return None
    if flag.parse is values.keys and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if isinstance(value, dict | list | tuple):
        refuse_what_json_changes(value, name)
        text = as_json(value, name)  # this also refuses what is too deep to mark
        if name in ("env_kwargs", "wrappers"):
            outermost = list(value) if type(value) is tuple else value
            text = as_json(values.tuples_marked(outermost), name)
    else:
        text = str(value)
    try:
        takes_list = flag.parse in (values.widths, values.wrappers)
        if value is None or (isinstance(value, list | tuple) and not takes_list):
            return flag.parse("")  # this raises a ValueError that says what was expected
        return flag.parse(text)
    except ValueError as expected:
        raise UserError(
            f"{spelling or '--' + name} must be {expected}, not {text[:200]!r}."
        ) from None


def refuse_what_json_changes(value: Any, name: str) -> None:
    """Refuses dict keys that are not text, and YAML's ambiguous switch words, at any depth."""
    level = [value]
    for _ in range(DEEPEST):  # `as_json` refuses a value that is deeper, or contains itself
        items: list[Any] = []
        for container in level:
            if isinstance(container, dict):
                _require_text_keys(container, name)
                items.extend(container.values())
            else:
                items.extend(container)
        containers = {}  # by id, so that one which occurs many times is visited once
        for item in items:
            if isinstance(item, Switch):
                raise UserError(f"{item} in --{name} is ambiguous. Write true, false or '{item}'.")
            if isinstance(item, dict | list | tuple):
                containers[id(item)] = item
        level = list(containers.values())


def _require_text_keys(mapping: dict[Any, Any], name: str) -> None:
    for key in mapping:
        if not isinstance(key, str):
            raise UserError(
                f"--{name} is stored as JSON, which would turn the key {key!r} into text. Use "
                "text for keys, or pass the value in a factory: env=lambda: MyEnv(...)"
            )


def as_json(value: object, name: str) -> str:
    """Returns a flag's value as JSON.

    A flag is stored with its run, so it may hold only what JSON gives back unchanged.
    """

    def plain(other: Any) -> Any:
        if getattr(other, "shape", None) == ():  # a numpy scalar
            return other.item()
        if isinstance(other, type) and name == "wrappers":
            return f"{other.__module__}:{other.__name__}"
        raise TypeError(f"it holds a {type(other).__name__}")

    try:
        return json.dumps(value, default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise UserError(
            f"{name} is stored as JSON, and {error}. Give lists, numbers and text, or make the env "
            "in a factory: env=lambda: MyEnv(...)"
        ) from None


def parse_mapping(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {flag_named(key): parse_value(flag_named(key), mapping[key], key) for key in mapping}


def is_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z]", word)) and word.lower() != "-inf"


def is_switch(name: str) -> bool:
    return isinstance(FLAGS[name].default, bool)


def split_command_line(argv: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Returns each flag as it was typed, with the words after it.

    Argparse cannot do this part: it reads `-alph` as `-a lph`, and `-1e-3` as a flag.
    """
    pairs: list[tuple[str, list[str]]] = []
    for word in map(str, argv):
        if is_flag(word):
            spelling, equals, value = word.partition("=")
            pairs.append((spelling, [value] if equals else []))
        elif pairs:
            pairs[-1][1].append(word)
        else:
            raise UserError(f"{word!r} follows no flag. Write, for example: -env {word}")
    return pairs


def parse_command_line(
    argv: Sequence[str], renamed: Mapping[str, list[str]] | None = None
) -> dict[str, Any]:
    """Returns the flags that were given, under their full names.

    `renamed` maps a script's own spellings to the flags that they set.
    """
    given: dict[str, Any] = {}
    for spelling, words in split_command_line(argv):
        names = (renamed or {}).get(spelling.lstrip("-")) or [flag_named(spelling)]
        if not words and is_switch(names[0]):
            words = ["1"]
        if len(words) != 1:
            found = "none"
            if words:
                found = f"{len(words)}: {' '.join(words)}. Quote a value with spaces"
                if FLAGS[names[0]].parse is values.json_object:
                    found += ", or write pairs such as g=9.81,wind=true"
            raise UserError(f"{spelling} takes one value, and got {found}.")
        given |= {name: parse_value(name, words[0], spelling) for name in names}
    return given


def command_line(given: Mapping[str, Any]) -> list[str]:
    """Returns the words that `parse_command_line` would read as these flags."""
    return [f"--{name}={shown(value)}" for name, value in given.items()]


def wants_help(argv: Sequence[str]) -> bool:
    return any(word in ("-h", "--h", "-help", "--help") for word in argv)


def shown(value: Any) -> str:
    """Returns a value as it would be typed on a command line."""
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, list) and value and isinstance(value[0], int):
        if len(value) == 1:
            return f"{value[0]},"  # without the comma, it would be the width of every layer
        return ",".join(map(str, value))
    if isinstance(value, dict | list):
        return json.dumps(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def shown_default(name: str) -> str:
    default = getattr(Settings(), name)
    return FLAGS[name].unset if default is None else shown(default)


def help_text() -> str:
    parser = argparse.ArgumentParser(
        usage="python run.py [flags]   (installed: sackit [flags])",
        description=DESCRIPTION,
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 28),
        add_help=False,
    )
    for name, flag in FLAGS.items():
        if flag.heading:
            group = parser.add_argument_group(flag.heading)
        if flag.hidden:
            continue
        spellings = [f"-{alias}" for alias in flag.aliases] + [f"--{name}"]
        text = f"{flag.help} (default: {shown_default(name)})"
        group.add_argument(*spellings, action="store_true", help=text.replace("%", "%%"))
    return parser.format_help()


class ScriptParser(argparse.ArgumentParser):
    """Parses a script's own flags, and leaves run.py's alone. It raises instead of exiting."""

    def __init__(self, usage: str, description: str | None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(usage=usage, description=description, formatter_class=formatter)
        self.own = {"h": "-h", "help": "-h"}
        self.lists: set[str] = set()

    def add(self, *names: str, parse: values.Parser = str, **options: Any) -> None:
        def convert(text: str) -> Any:
            try:
                return parse(text)
            except ValueError as expected:
                raise argparse.ArgumentTypeError(f"must be {expected}, not {text!r}") from None

        if options.get("default") is not None:
            options["help"] += " (default: %(default)s)"
        self.add_argument(*names, type=convert, **options)
        self.own |= {name.lstrip("-"): name for name in names if name.startswith("-")}
        if options.get("nargs") == "+":
            self.lists.update(names)

    def split(self, argv: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """Returns this script's flags, and the rest of the command line."""
        start = next((index for index, word in enumerate(argv) if is_flag(word)), len(argv))
        own = list(argv[:start])
        rest = []
        for spelling, words in split_command_line(argv[start:]):
            name = self.own.get(spelling.lstrip("-").replace("-", "_"))
            if name is None:
                rest += [spelling, *words]
            elif name in self.lists or not words:
                own += [name, *words]
            else:
                own += [f"{name}={words[0]}", *words[1:]]
        return self.parse_intermixed_args(own), rest

    def only(self, argv: Sequence[str]) -> argparse.Namespace:
        """Returns this script's flags, and refuses all others, including those of run.py."""
        args, rest = self.split(argv)
        if rest:
            self.error(f"There is no flag {rest[0]!r}")
        return args

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. -h lists the flags.")
