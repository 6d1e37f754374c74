"""Puts one variant's script together: imports, constants, the project's parts, and the loop."""

import json
import math
import re
import textwrap
from dataclasses import asdict
from string import Template
from typing import Any

import numpy as np

from ..project import FALLBACK_MAX_STEPS, ROOT, Settings, Task
from .shake import Source, import_block, names_in, shake, without_hooks
from .template import ALIASES, PROGRAM

# In the order of the script, which defines everything before its first use.
FILES = """
agents/collectors/seeds.py networks/dense.py networks/mlp.py networks/d2rl.py networks/policy.py
networks/categorical.py networks/critic.py networks/iqn.py
networks/normalizer.py buffers/uniform.py buffers/sum_tree.py buffers/per.py buffers/ere.py
buffers/n_step.py agents/returns.py agents/quantile.py agents/truncated.py ALIASES
agents/protocols.py agents/munchausen.py agents/cvar.py agents/reward_scale.py agents/held_noise.py
agents/temperature.py agents/sac.py agents/discrete_sac.py
""".split()  # noqa: SIM905
# Of these files' docstrings, all but the first line is about swapping parts.
BRIEF = re.compile(r"/(mlp|policy|critic|uniform|sac)\.py")


def facts_of(settings: Settings, task: Task) -> dict[str, Any]:
    """What the template can ask: every flag, and these."""
    return asdict(settings) | {
        "bonus": settings.munchausen,
        "preparations": settings.normalize or settings.reward_scale,
        "truncated": settings.truncate is not None,
        "averse": settings.cvar < 1,
        "delayed": settings.actor_every > 1,
        "held": settings.noise_hold > 1,
        "discrete": task.choices,
        "fixed": settings.alpha is not None,
        "windowed": settings.n_step > 1,
        "scaled": (task.observation_scale != 1).any(),
        "whole": not task.choices and len(task.whole),
        "bullet": "Bullet" in task.name,
    }


def fill(template: str, settings: Settings, task: Task) -> str:
    facts, lines = facts_of(settings, task), []
    for line in template.splitlines():
        code, _, condition = line.partition("  #: ")
        terms = condition.split(", ") if condition else []
        if all(bool(facts[term.split()[-1]]) != term.startswith("not ") for term in terms):
            lines.append(code)
    return Template("\n".join(lines)).substitute(
        trunk="D2RL" if settings.d2rl else "MLP",
        critic="IQNCritic" if settings.distributional else "ScalarCritic",
        learner="DiscreteSAC" if task.choices else "SAC",
    )


def library(settings: Settings, task: Task) -> list[Source]:
    aliases, sources = Source(fill(ALIASES, settings, task)), []
    unused = {hook for hook in ("bonus", "preparations") if not facts_of(settings, task)[hook]}
    for name in FILES:
        if name == "ALIASES":
            sources.append(aliases)
            continue
        # The learner's default would bring in scalar returns where quantiles are used.
        text = (ROOT / name).read_text("utf-8").replace("or ExpectedReturn()", "or Returns()")
        sources.append(source := Source(without_hooks(text, unused)))
        if BRIEF.search(name):
            source.about = source.about.partition("\n")[0]
        source.pieces = [p for p in source.pieces if all(p.name != a.name for a in aliases.pieces)]
    return sources


def constants(settings: Settings, task: Task) -> dict[str, Any]:
    env, scale = task.name, task.observation_scale
    if ":" not in env:  # gymnasium imports the module before the colon
        env = "pybullet_envs_gymnasium:" * ("Bullet" in env) + "ale_py:" * ("ALE/" in env) + env
    flags = asdict(settings) | {
        "env": env,
        "batch_size": settings.batch,
        "info": settings.info or settings.default_info,
        "target_entropy": settings.entropy_target(task.action_size, task.choices),
        "eval_max_steps": settings.eval_max_steps or task.max_steps or FALLBACK_MAX_STEPS,
    }
    sizes = {
        "observation_size": task.observation_size,
        "observation_scale": float(scale[0]) if len(np.unique(scale)) == 1 else scale.tolist(),
        "action_size": task.action_size,
        "choices": task.choices,
        "whole_actions": [] if task.choices else task.whole.tolist(),
    }
    return {name.upper(): value for name, value in (flags | sizes).items()}


def literal(value: Any) -> str:
    """Python for a value that JSON can hold. Whatever a string contains, it stays a string."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, str) and value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    return re.sub(r"e\+", "e", repr(value)) if isinstance(value, float) else repr(value)


def assignment(name: str, value: Any) -> str:
    line = f"{name} = {literal(value)}"
    return line + "  # noqa: E501" * (len(line) > 100)


def script(settings: Settings, task: Task) -> str:
    sources = [*library(settings, task), Source(fill(PROGRAM, settings, task))]
    kept = shake(sources[:-1], sources[-1])
    used = names_in(kept)[0]
    used -= {piece.name for piece in kept}  # D2RL is a class here, not the flag
    title = " + ".join(["SAC", *settings.add_ons])
    head = f'''\
        """{title}, from sackit (MIT licence).

        Needs torch, numpy, gymnasium, tensorboard and the env's package. Curves go to runs/.
        """'''
    chosen = [assignment(*item) for item in constants(settings, task).items() if item[0] in used]
    sections = [
        "\n\n".join([textwrap.dedent(head), import_block(sources, used), "\n".join(chosen)]),
        *(source.excerpt(kept) for source in sources),
        'if __name__ == "__main__":\n    main()\n',
    ]
    return "\n\n\n".join(filter(None, sections))
