"""The learner and its add-ons, and what runs them: envs, training loops and records.

Import from the files themselves, as in `from sackit.agents.sac import SAC`. This one imports none,
so that `-h`, env workers and the env server start without loading torch. It only lets modules be
imported by the paths that they had in earlier releases.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# `old>new` within a folder's line; a name alone has kept it.
_MOVED = {
    ("collectors", "envs"): """actions checks given guard hindsight layout make masks names recipe
        task wrappers old_api>checks pixels>screens rendering>screens seeds>recipe
        space_json>task""",
    ("collectors", "collect"): """group placement process remote server tally worker
        probe>placement vector>collector""",
    ("runners", "train"): """evaluation isolation launch machine rollout supervisor sync trainer
        warm_start contracts>checks hints>checks envs>opening randomness>isolation schedule>sync
        stretch>sync""",
    ("runners", "scale"): """actor_count apex apex_actor cluster hogwild hogwild_worker
        builders>processes process_returns>processes shared>hogwild_worker""",
    ("runners", "deploy"): "export playback trained video",
    ("runners", "envs"): "recipes>recipe",
    ("runners", "ipc"): "stop leftovers>stop",
    ("ipc", "ipc"): "forks>child trees>wire",
    ("config", "config"): "declaration>values formats>files",
    ("records", "records"): "archive>checkpoint run_config>folder",
    ("", ""): "collectors>collect runners>train recorded>observers limits>config.capacity",
}
_NOW = {
    ".".join(filter(None, [__name__, old, name.partition(">")[0]])): (new, name.rpartition(">")[2])
    for (old, new), names in _MOVED.items()
    for name in names.split()
}


class _Moved:
    def find_spec(self, name: str, *search: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NOW else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = ".".join(filter(None, [__name__, *_NOW[module.__name__]]))
        sys.modules[module.__name__] = import_module(path)


sys.meta_path.insert(0, _Moved())
