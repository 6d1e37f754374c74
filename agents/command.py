"""Gives every command its exit status, and the answers that need not wait for torch to load."""

import logging
import sys
from collections.abc import Callable, Sequence

from .config.flags import help_text, parse_command_line, wants_help
from .errors import RunError, UserError
from .log import afresh, logger, showing


def exit_status(command: Callable[[], int | None]) -> int:
    """Runs a command, and turns the failures that we foresee into a message and a status."""
    arguments = sys.argv
    sys.argv = sys.argv[:1]  # an env's module might parse our arguments as its own
    with afresh():
        try:
            return command() or 0
        except (UserError, RunError) as error:
            logger.error(error)
            return 2 if isinstance(error, UserError) else 1
        except KeyboardInterrupt:
            return 130
        finally:
            sys.argv = arguments


def answer_early(argv: Sequence[str]) -> None:
    """Exits with the help for -h, or with a message for bad flags. Otherwise it returns."""
    if wants_help(argv):
        print(help_text(), end="")
        sys.exit(0)

    def check() -> None:
        # These need psutil, which an env server can do without.
        from .config.capacity import check_capacity
        from .records.request import READS_A_POLICY, resolve, with_config

        with showing(logging.ERROR):  # the run itself will say the rest
            flags = with_config(parse_command_line(argv))
            if not any(map(flags.get, READS_A_POLICY)):
                check_capacity(resolve(flags).settings)

    status = exit_status(check)
    if status:
        sys.exit(status)
