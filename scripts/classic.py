"""What SAC.py, SAC_PER.py and SAC_ERE_PER.py share: other names and defaults for run.py's flags."""

import sys
from collections.abc import Mapping

from .project import command, flags, load_run, request

DEFAULTS = {"lr_a": 5e-4, "lr_c": 5e-4, "tau": 0.01, "print_every": 100}
NAMES = {"lr": ["lr_a", "lr_c"]}
PER_NAMES = NAMES | {
    "bs": ["replay_memory"],
    "buffer_size": ["replay_memory"],
    "bsize": ["batch_size"],
    "ls": ["layer_size"],
    "wd": ["weight_decay"],
}


def translate(
    argv: list[str], preset: Mapping[str, object], names: Mapping[str, list[str]]
) -> list[str]:
    """The command line for run.py."""
    given = flags.parse_command_line(argv, names)
    if not {"resume", "saved_model"} & given.keys():  # those bring their own flags
        given = request.with_config(given)
        lengths = {"frames", "episodes"}
        if lengths & given.keys():
            preset = {name: value for name, value in preset.items() if name not in lengths}
        is_set = given.get("preset") or "automatic" in given  # by a preset, or by a stored run
        defaults = {"print_every": 100} if is_set else DEFAULTS
        given = defaults | dict(preset) | given
    return flags.command_line(given)


def main(doc: str, preset: Mapping[str, object], names: Mapping[str, list[str]]) -> int:
    words = sys.argv[1:]
    if flags.wants_help(words):
        print(f"{doc}\nAll other flags are those of run.py: see python run.py -h")
        return 0

    def train() -> int:
        argv = translate(words, preset, names)
        command.answer_early(argv)
        return load_run().main(argv)

    return command.exit_status(train)
