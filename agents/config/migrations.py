"""Translates what earlier releases stored into today's format, once, as it is read.

No other file knows an earlier format. docs/formats.md says what each of them did differently.
"""

import re
from typing import Any

Stored = dict[str, Any]

# Formats 1 to 3 do not say which values a preset chose. A preset could set these flags.
PRESET_FLAGS = """
layer_size critic_size batch_size scale_batch updates lr_a lr_c tau lr_decay gamma n_step
actor_every normalize rms_norm batch_norm unit_norm return_scale reward_scale bins pessimism predict
initial_alpha min_alpha target_entropy learning_starts warmup_hold noise_hold
""".split()  # noqa: SIM905


def upgraded_flags(stored: Stored, version: int, is_of_a_run: bool = True) -> Stored:
    """Returns the flags in the current format.

    `is_of_a_run` is false for a file that somebody typed, which may carry a version too.
    """
    flags = stored if version >= 4 else _flags_of_format_4(stored, version, is_of_a_run)
    if version < 5 and flags.get("warmup_hold") == 1:  # which meant as --noise_hold
        flags = flags | {"warmup_hold": None}
        if "warmup_hold" in (flags.get("automatic") or {}):
            flags["automatic"] = flags["automatic"] | {"warmup_hold": None}
    return flags


def _flags_of_format_4(stored: Stored, version: int, is_of_a_run: bool) -> Stored:
    flags = dict(stored)
    flags.pop("shared_return", None)
    automatic: Stored = {}
    # A run that began in format 1 keeps that behaviour, whichever release saved it last.
    if flags.pop("behaviour", version) in (1, "1"):
        automatic["masks"] = False
        if flags.get("encoder", "auto") == "auto" and not flags.get("pixels"):
            automatic["encoder"] = "none"
        if flags.get("ere") and flags.get("ere_span") is None:
            automatic["ere_span"] = 0
    flags |= automatic
    if flags.get("preset"):
        automatic |= {name: flags[name] for name in PRESET_FLAGS if name in flags}
    if is_of_a_run:
        flags |= {"automatic": automatic, "origin": {}, "auto_images": "all"}
    return flags


def upgraded_policy(stored: Stored, version: int) -> Stored:
    """Returns the policy in the current format, with the extra key `corrections`.

    That key holds the flags whose true values, as the weights show, differ from the stored ones.
    """
    flags = upgraded_flags(stored["flags"], version)
    if version >= 4:
        return stored | {"flags": flags, "corrections": {}}
    weights = upgraded_weights(stored["weights"], flags)
    corrections = _normalize_as_it_was(flags, weights)
    has_choices = re.search("Discrete|MultiBinary", str(stored["task"]["actions"]))
    if has_choices and "masks" not in stored["task"].get("shaping", {}):
        corrections["masks"] = False  # a mask that did not fit was ignored, and is refused today
    task = {"shaping": {}} | stored["task"]
    upgraded = {"flags": flags | corrections, "weights": weights, "task": task}
    return stored | upgraded | {"corrections": corrections}


def upgraded_checkpoint(stored: Stored, version: int) -> Stored:
    """Returns the checkpoint in the current format. A Hogwild worker's file has only a `loop`."""
    state = stored if version >= 4 else _checkpoint_of_format_4(stored, version)
    if version == 4 and "flags" in state:
        state["flags"] = upgraded_flags(state["flags"], version)
    loop = state["loop"]
    if version < 5 and "trainer" in loop:
        loop["trainer"]["gpu generators"] = []
    if version < 5 and "rollout" in loop:
        loop["rollout"]["collector"]["env states"] = []
    scale = loop.get("trainer", {}).get("observers", {}).get("ValueScale")
    if version < 6 and scale:
        scale["steady"] = scale["sums"]
    return state


def _checkpoint_of_format_4(stored: Stored, version: int) -> Stored:
    state: Stored = {"generation": None} | stored
    loop: Stored = {"generation": None} | state["loop"]
    state["loop"] = loop
    if "learner" in state:
        flags = upgraded_flags(state["flags"], version)
        state["learner"] = upgraded_weights(state["learner"], flags)
        state["flags"] = flags | _normalize_as_it_was(flags, state["learner"])
        columns = "frame updates wall_s eval_return eval_std train_s eval_episodes"
        state["logs"] = {"columns": columns.split()} | state["logs"]
    if "trainer" in loop:
        absent: Stored = {"demonstrations": None, "global generator": None, "latest": {}}
        trainer = absent | {"schedules": []} | loop["trainer"]
        loop["trainer"] = trainer
        trainer["observers"] = _observers_by_name(trainer.get("observers", []))
    if "rollout" in loop:
        rollout = loop["rollout"]
        rollout["collector"] = {"first": None, "tallies": []} | rollout["collector"]
    return state


def upgraded_weights(weights: Stored, flags: Stored) -> Stored:
    """Returns the weights with the 1e-6 that earlier normalisers added to their variances."""
    upgraded = {}
    for name, value in without_idle_normalizer(weights, flags).items():
        is_array = hasattr(value, "shape")  # a checkpoint may be read without its arrays
        if name.endswith("normalizer.variance") and is_array:
            value = value + 1e-6
        upgraded[name] = value
    return upgraded


def without_idle_normalizer(weights: Stored, flags: Stored) -> Stored:
    """Returns the weights without a normaliser that never learned.

    sackit's actor used to contain its normaliser, which stayed idle if a part wrapped the actor.
    """
    has_own_parts = flags.get("parts") or flags.get("patched")
    if not (flags.get("normalize") and has_own_parts):
        return weights
    for name in weights:
        if not name.endswith("normalizer.count") or OUTER_NORMALIZER.fullmatch(name):
            continue
        if name.startswith(("critic.", "target_critic.")):
            continue
        inner = name.removesuffix("normalizer.count")
        is_a_wrapped_actor = any(other.startswith(f"{inner}network.head.") for other in weights)
        if is_a_wrapped_actor:
            kept = {}
            for other, value in weights.items():
                if not other.startswith(f"{inner}normalizer."):
                    kept[other.replace(f"{inner}network.", inner, 1)] = value
            return kept
    return weights


OUTER_NORMALIZER = re.compile(r"(actor\.)?(public\.)?(unmasked\.)?normalizer\.count")
ENCODER = re.compile(r"(0|memory|encoder)\.")


def _normalize_as_it_was(flags: Stored, weights: Stored) -> Stored:
    """Returns a correction that turns `normalize` off, if the actor never had a normaliser.

    An actor that a program had assigned to `run.build_actor` used to get none.
    """
    has_one = any(OUTER_NORMALIZER.fullmatch(name) or ENCODER.match(name) for name in weights)
    if flags.get("normalize") and flags.get("patched") and not has_one:
        return {"normalize": False}
    return {}


def _observers_by_name(states: list[Any]) -> Stored:
    """Returns the observers' states by name.

    Earlier formats kept a list: sackit's statistics, the user's observers, the links and the hints.
    """
    named: Stored = {}
    for state in states:
        if isinstance(state, dict) and state.keys() == {"added", "before", "last"}:
            named["links"] = state
        elif isinstance(state, list) and len(state) == 3 and state is states[-1]:
            named["trouble"] = state
        elif hasattr(state, "shape") and not named:
            named["ReturnScale"] = state
        elif state is not None:
            own = sum(name.startswith("own") for name in named)
            named[f"own{own}"] = state
    return named
