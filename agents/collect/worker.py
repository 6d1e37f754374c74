"""Implements both ends of a group in another process. Pipes and sockets carry the same messages.

    a recipe, and {"count"}        -> the task        (first message)
    {"seed", "purpose", "starts"}  -> observations and returns
    {"actions"}                    -> the outcomes, as arrays

A reply is `{"result": ...}`, or `{"error": text, "kind": name}` and the end of the conversation.
A result comes with the envs' own `"states"` whenever one of those is new.
"""

import operator
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from ..envs.recipe import Recipe
from ..envs.task import Task
from ..errors import RunError, UserError
from ..ipc.watchdog import FORCE, Call
from ..ipc.wire import BadMessage, Channel, error_message, raise_if_error
from .group import Group, Outcomes, Start

LARGEST_REPLY = 8 * 2**20  # bytes of JSON, which holds the bounds of the env's spaces


def serve(channel: Channel, open_group: Callable[[dict[str, Any]], Group]) -> None:
    """Answers requests until the channel closes, which raises `ConnectionError`."""
    with ExitStack() as stack:
        try:
            group = stack.enter_context(closing(open_group(channel.receive())))
            channel.send({"result": group.task.to_json()})
            sent = [None] * group.count
            while True:
                reply = {"result": _answer(group, channel.receive())}
                if any(map(operator.is_not, group.states(), sent)):
                    sent = reply["states"] = list(group.states())
                channel.send(reply)
        except (UserError, RunError) as error:
            channel.send(error_message(error))


def _answer(group: Group, request: dict[str, Any]) -> Any:
    if "actions" in request:
        group.send(_valid_actions(group.task, request["actions"], group.count))
        return _packed(group.receive())
    starts = [Start(*start) for start in request["starts"]]
    if len(starts) != group.count:
        raise BadMessage("there is not one start for each env")
    for start in starts:
        _valid_actions(group.task, start.actions, len(start.actions))
    return group.begin(request["seed"], request["purpose"], starts)


def _packed(step: Outcomes) -> dict[str, Any]:
    """Packs a step into few arrays, since the overhead of an array costs more than its bytes."""
    numbers = np.array([step.rewards, step.terminated, step.truncated])
    message = {"next": step.next_observations, "numbers": numbers, "info": step.info}
    if step.observations is not step.next_observations:
        message["first"] = step.observations[step.terminated | step.truncated]
    return message


def _unpacked(message: dict[str, Any]) -> Outcomes:
    observations = following = message["next"].copy()
    rewards = message["numbers"][0]
    terminated, truncated = message["numbers"][1:] != 0
    if "first" in message:
        observations = following.copy()
        observations[terminated | truncated] = message["first"]
    valid = np.ones(len(rewards), bool)
    return Outcomes(rewards, following, terminated, truncated, valid, message["info"], observations)


def _valid_actions(task: Task, actions: np.ndarray, count: int) -> np.ndarray:
    """Returns the actions if they lie in the action space, and raises `BadMessage` if not.

    A simulator may crash on any other action, and take a shared server with it.
    """
    low, high = (0, task.choices - 1) if task.choices else (-1, 1)
    has_shape = actions.shape == (count, task.action_size)
    if not has_shape or not ((low <= actions) & (actions <= high)).all():
        raise BadMessage("the actions are not in the env's action space")
    return actions


class DistantGroup:
    """Acts as the trainer's end. A subclass supplies the channel and says what losing it means."""

    task: Task
    batched = False

    def __init__(self, channel: Channel, recipe: Recipe, count: int, **more: Any) -> None:
        self.channel = channel
        self.recipe = recipe
        self.count = count
        self.label = "an env"
        self.own_states: list[Any] = [None] * count
        self.waiting = Call("an env to be made", interrupt=self.interrupt)
        self.request(recipe.to_json() | {"count": count} | more)

    def connect(self) -> None:
        """Waits for the envs. This is not in `__init__`, so that many groups can start at once."""
        self.task = Task.from_json(self.reply())

    def begin(self, seed: int, purpose: str, starts: list[Start]) -> list[tuple[np.ndarray, float]]:
        self.label = f"{purpose} env {', '.join(str(start.env) for start in starts)}"
        self.request({"seed": seed, "purpose": purpose, "starts": starts})
        self.expect(sum(1 + len(start.actions) for start in starts))
        places = [(observation, total) for observation, total in self.reply()]
        self.expect(2 * self.count)  # each may step and reset
        return places

    def expect(self, calls: int) -> None:
        """Limits the wait for a reply to the time that `calls` calls into the envs may take.

        The other end times its envs itself if it can. This limit is for when it cannot.
        """
        limit = self.recipe.timeout
        if limit:
            limit = calls * limit + FORCE + 1
        self.waiting = Call(self.label, limit, interrupt=self.interrupt)

    def send(self, actions: np.ndarray) -> None:
        self.request({"actions": actions})

    def receive(self) -> Outcomes:
        return _unpacked(self.reply())

    def request(self, message: dict[str, Any]) -> None:
        self.failure: OSError | None = None
        try:
            self.channel.send(message)
        except OSError as error:
            self.failure = error  # raised by `reply`, so a step fails at one point only

    def reply(self) -> Any:
        try:
            if self.failure is not None:
                raise self.failure
            message = self.waiting(self.channel.receive, text_limit=LARGEST_REPLY)
        except OSError as error:
            raise self.lost(error) from None
        raise_if_error(message)
        self.own_states = message.get("states", self.own_states)
        return message["result"]

    def states(self) -> list[Any]:
        return self.own_states

    def interrupt(self, late: float) -> None:
        """Ends the wait for a reply. The watchdog's thread calls this repeatedly."""
        raise NotImplementedError

    def lost(self, error: OSError) -> RunError:
        raise NotImplementedError

    def close(self) -> None:
        self.channel.close()
