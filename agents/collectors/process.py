"""A group of envs in a subprocess, which steps while the learner updates."""

from ..errors import EnvError, RunError
from ..ipc.child import Child
from ..ipc.wire import Channel
from .group import LocalGroup
from .recipe import Recipe
from .worker import DistantGroup, serve


def work(channel: Channel) -> None:
    serve(channel, lambda first: LocalGroup(Recipe.from_json(first), first["count"]))


class ProcessGroup(DistantGroup):
    kind = "in subprocesses"

    def __init__(self, recipe: Recipe, count: int = 1) -> None:
        self.child = Child(work)
        super().__init__(self.child.channel, recipe, count)

    def lost(self, error: OSError) -> RunError:
        return EnvError(f"the process of {self.label} died ({self.child.ending()})")

    def close(self) -> None:
        self.child.close()
