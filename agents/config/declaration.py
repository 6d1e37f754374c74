"""What a flag's one declaration says. Everything that treats flags differently reads it here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .values import Parser


@dataclass(frozen=True)
class Flag:
    default: Any
    parse: Parser
    help: str
    aliases: Sequence[str] = ()
    unset: str = "none"  # describes a default of None
    heading: str | None = None  # starts a section of the help
    hidden: bool = False  # stored with a run, but not for typing
    may_change: bool = False  # when a run resumes
    # A policy is rebuilt with its "network" flags, and played with its "playback" flags by default.
    policy: Literal["network", "playback"] | None = None
    inherited: bool = False  # --init_from takes it from its run, as it does the "network" flags
    label: str | None = None  # names an add-on in folders and reports; {} is its value
    neutral: bool = False  # changes neither what is learned nor how fast, so it makes no variant
    named: bool = False  # a run's automatic name shows it already
    swept: bool = True
    eject_ignores: bool = False  # an ejected script has no use for it. Others it follows or refuses
    needs: str | None = None  # a flag without which it has no effect
    conflicts: Sequence[str] = ()


def flag(default: Any, parse: Parser, help: str, *aliases: str, **facts: Any) -> Any:
    """A field of `Settings`. The `facts` are those of `Flag`."""
    metadata = {"flag": Flag(default, parse, help, aliases, **facts)}
    if isinstance(default, dict | list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)
