"""--plot: draws episodes over time, in the env's own units."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ..config.settings import FROM_PYTHON
from ..envs.layout import dotted, leaves, take
from ..envs.task import Task
from ..records.atomic import replacing
from ..train.diagnosis import returns_that_followed
from ..train.evaluation import Episode

MOST_EPISODES = 3
MOST_PANELS = 12  # for the observations, and as many for the actions. More become one image
MOST_NAMES = 40  # beside such an image
COLUMNS = 4
COLOURS = ["#0072B2", "#E69F00", "#009E73"]  # of Okabe and Ito's, for the colour-blind
STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
}


class Signal(NamedTuple):
    name: str
    episodes: list[np.ndarray]  # each has a value for each step
    bounds: tuple[float, ...] = ()


def signals_of(
    word: str, space: spaces.Space[Any], episodes: list[list[Any]], skipped: Sequence[Any] = ()
) -> list[Signal]:
    """Returns one for each number in the members of `space`, but for the `skipped` parts."""
    signals = []
    for path, leaf in leaves(space):
        if path in skipped:
            continue
        tables = [np.array([np.ravel(take(step, path)) for step in own], float) for own in episodes]
        name = (
            dotted(path) if path and isinstance(path[0], str) else f"{word} {dotted(path)}".strip()
        )
        count = tables[0].shape[1]
        for index in range(count):
            bounds: tuple[float, ...] = ()
            if isinstance(leaf, spaces.Box):
                bounds = float(leaf.low.flat[index]), float(leaf.high.flat[index])
            label = f"{name}[{index}]" if count > 1 else name
            signals.append(Signal(label, [table[:, index] for table in tables], bounds))
    return signals


def named(signals: list[Signal], names: Sequence[str] | None) -> list[Signal]:
    """Wrappers may have changed the numbers since the env named them."""
    if names is None or len(names) != len(signals):
        return signals
    return [signal._replace(name=str(name)) for signal, name in zip(signals, names, strict=True)]


def draw_lines(figure: Any, signals: list[Signal], are_actions: bool) -> None:
    columns = min(len(signals), COLUMNS)
    panels = figure.subplots(math.ceil(len(signals) / columns), columns, squeeze=False).ravel()
    for axes, signal in zip(panels, signals, strict=False):
        style = "steps-post" if are_actions else "default"
        for values, colour in zip(signal.episodes, COLOURS, strict=False):
            axes.plot(values, color=colour, linewidth=1, drawstyle=style)
        for bound in signal.bounds if are_actions else ():
            axes.axhline(bound, color="grey", linestyle="--", linewidth=1)
        axes.set_title(signal.name)
    for axes in panels[len(signals) :]:
        axes.set_axis_off()


def draw_image(figure: Any, signals: list[Signal], are_actions: bool) -> None:
    """Shows the first episode, with a row for each signal."""
    table = np.array([signal.episodes[0] for signal in signals])
    lows = table.min(axis=1)
    highs = table.max(axis=1)
    title = "observations in episode 1, each from its lowest value (blue) to its highest (red)"
    if are_actions and all(signal.bounds for signal in signals):
        lows, highs = np.array([signal.bounds for signal in signals]).T
        title = "actions in episode 1, each from its lower bound (blue) to its upper bound (red)"
    elif are_actions:
        title = title.replace("observations", "actions")
    reaches = np.where(highs > lows, (highs - lows) / 2, 1)
    scaled = (table - (lows + highs)[:, None] / 2) / reaches[:, None]
    axes = figure.subplots()
    axes.imshow(scaled, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    rows = range(0, len(signals), math.ceil(len(signals) / MOST_NAMES))
    axes.set_yticks(rows, [signals[row].name for row in rows], fontsize=7)
    axes.set_title(title)


def draw_returns(
    figure: Any, episodes: list[Episode], values: list[np.ndarray] | None, gamma: float
) -> None:
    panels = figure.subplots(1, 1 if values is None else 2, squeeze=False).ravel()
    for number, (episode, colour) in enumerate(zip(episodes, COLOURS, strict=False)):
        label = f"episode {number + 1}: return {episode.rewards.sum():.4g}"
        panels[0].plot(episode.rewards, color=colour, linewidth=1, label=label)
        if values is not None:
            returns, _ = returns_that_followed(episode, values[number][-1], gamma)
            panels[1].plot(values[number], color=colour, linewidth=1)
            panels[1].plot(returns, color=colour, linewidth=1, linestyle="--")
            panels[1].set_title("the critics' Q, and the discounted return that followed (dashed)")
    panels[0].set_title("reward")
    panels[0].legend(fontsize=8)
    for axes in panels:
        axes.set_xlabel("step")


def height_of(signals: list[Signal]) -> float:
    """In inches."""
    if len(signals) > MOST_PANELS:
        return 1 + 0.12 * min(len(signals), MOST_NAMES)
    return 1.8 * math.ceil(len(signals) / COLUMNS)


def draw_episodes(
    path: Path,
    task: Task,
    episodes: list[Episode],
    values: list[np.ndarray] | None,
    gamma: float,
    metadata: dict[str, Any],
) -> None:
    """`values` are the critics' for each episode. The env's `metadata` may name its numbers."""
    import matplotlib
    from matplotlib.figure import Figure

    seen = [list(map(task.layout.raw, episode.observations)) for episode in episodes]
    taken = [list(map(task.actions.to_env, episode.actions)) for episode in episodes]
    skipped = [part.path for part in task.layout.images] + [("last_actions",)]
    observations = signals_of("observation", task.observation_space, seen, skipped)
    observations = named(observations, metadata.get("observation_names"))
    actions = named(signals_of("action", task.action_space, taken), metadata.get("action_names"))
    groups = [(observations, False), (actions, True)] if observations else [(actions, True)]

    heights = [height_of(signals) for signals, _ in groups] + [2.6]
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type,unused-ignore]
        figure = Figure(figsize=(12, sum(heights) + 0.3), layout="constrained")
        figure.suptitle(task.name.removesuffix(FROM_PYTHON), fontweight="bold")
        *upper, lowest = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for section, (signals, are_actions) in zip(upper, groups, strict=True):
            draw = draw_image if len(signals) > MOST_PANELS else draw_lines
            draw(section, signals, are_actions)
        draw_returns(lowest, episodes, values, gamma)
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
