"""Refuses flags that do not go together, or that a resumed run cannot change."""

from ..errors import UserError
from .flags import shown
from .secrets import without_secrets
from .settings import FLAGS, Settings
from .values import with_tuples


def refuse_conflicts(settings: Settings) -> None:
    used = set(settings.changed())
    for name in settings.changed():
        clashes = used.intersection(FLAGS[name].conflicts)
        if clashes:
            other = next(iter(clashes))
            raise UserError(f"--{name} and --{other} conflict. Leave one of them out.")
    # A preset that is not applied yet may still set the flag that another one needs.
    if settings.settled or not settings.preset:
        refuse_idle_flags(settings)
    modes = used & {"hogwild", "actors", "remote"}
    if modes and settings.vector == "process":
        mode = next(iter(modes))
        raise UserError(f"--vector process conflicts with --{mode}, which places envs itself.")
    needy = used & {"stop_at", "render_evals", "video", "record", "plot"}
    if needy and not settings.eval_runs:
        raise UserError(f"--{min(needy)} needs evaluations. Give -eval_runs 1 or more.")
    if (settings.truncate or 0) >= settings.quantiles:
        raise UserError(f"--truncate would drop all {settings.quantiles} quantiles. Lower it.")
    if settings.recurrent and "memory" in settings.info_columns:
        raise UserError("--recurrent keeps its state as the info 'memory'. Rename the env's key.")
    if settings.hogwild and settings.threads not in ("auto", 1):
        raise UserError("--threads conflicts with --hogwild, whose workers have one thread each.")


def refuse_idle_flags(settings: Settings) -> None:
    used = settings.changed()
    for name in used:
        needed = FLAGS[name].needs
        if needed is not None and needed not in used:
            raise UserError(f"--{name} has no effect without --{needed}. Add it, or drop both.")
    if settings.ceiling and not settings.follows_values:
        raise UserError("--ceiling needs --return_scale auto. Add that, or give --ceiling 0.")


def refuse_changes(stored: Settings, wanted: Settings) -> None:
    """Refuses what a resumed run cannot change. A secret may change, since it was not stored."""
    for name, flag in FLAGS.items():
        old = without_secrets(getattr(stored, name))
        new = without_secrets(getattr(wanted, name))
        leaves_mode = name in ("actors", "demos") and bool(old) != bool(new)
        differs = with_tuples(old, list) != with_tuples(new, list)
        if differs and (leaves_mode or not flag.may_change):
            raise UserError(
                f"--{name} cannot change on resuming: it was {shown(old)}, not {shown(new)}. "
                "Leave it as it was, or start a new run from its weights with --init_from RUN, or "
                "from its flags with --config RUN."
            )
