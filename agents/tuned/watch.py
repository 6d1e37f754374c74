"""Notices any change in the Python objects that a recorded function can reach.

It follows attributes, containers, closures, and the classes and globals that code names, but stays
out of the code of torch, numpy and the standard library. The check runs before every call, so it
is a few calls into C over flat lists. A class may list, as the tuple `unwatched`, attributes that
no recorded function reads. What they hold is then free to change.
"""

import array
import gc
import io
import random
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from operator import attrgetter, is_, itemgetter
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import private
from .adam import ParameterGroup
from .blame import OWN_CODE
from .recording import NotRecordable

LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names}
MOST_OBJECTS = 100_000
# A numpy array of more bytes than this is watched for being replaced, but not for its values.
LARGEST_ARRAY = 2**20
PLAIN = (int, float, complex, str, bytes, type(None), np.generic, torch.dtype, torch.device)
ABSENT = object()


class Watch:
    def __init__(self, *roots: object) -> None:
        self.containers: list[Any] = []  # watched whole
        self.instances: list[Any] = []
        self.holders: list[dict[str, Any]] = []  # watched for one name each
        self.names: list[str] = []
        self.tensors: list[Tensor] = []
        self.arrays: list[np.ndarray] = []
        self.buffers: list[Any] = []
        self.groups: list[ParameterGroup] = []
        self.generators: list[torch.Generator] = []
        self.streams: list[Any] = [random, np.random]  # random generators outside torch
        self.is_own = True  # no code but sackit's and the libraries' is within reach
        self.seen: dict[object, object] = {}
        waiting = [*roots, *private.GLOBAL_HOOKS]
        while waiting:
            value = waiting.pop()
            if not isinstance(value, PLAIN) and id(value) not in self.seen:
                self.seen[id(value)] = value
                waiting += self.visit(value)
            if len(self.seen) + len(waiting) > MOST_OBJECTS:
                raise NotRecordable(f"it can reach over {MOST_OBJECTS} Python objects")
        self.learnable = [
            t for t in self.tensors if isinstance(t, torch.nn.Parameter) or t.requires_grad
        ]
        self.shaped = [t for t in self.tensors if t.ndim]
        self.empty = [container for container in self.containers if not container]  # most hooks
        self.whole = (*filter(None, self.containers), *self.instances)
        self.items = self.current_items()
        self.facts = self.current_facts()
        # A tensor or array of one element compares equal to another with the same value, so these
        # are also checked by identity. Comparing larger ones raises, which `unchanged` catches.
        single = []
        for index, item in enumerate(self.items):
            if isinstance(item, Tensor | np.ndarray) and np.prod(item.shape) == 1:
                single.append(index)
        # The first index is repeated so that `itemgetter` returns a tuple even for one item.
        self.pick = itemgetter(single[0], *single) if single else lambda items: ()
        self.picked = self.pick(self.items)

    def visit(self, value: Any) -> list[object]:
        """Notes what to watch in `value`, and returns what it leads to."""
        match value:
            case Tensor():
                if value.layout != torch.strided or value.is_nested:
                    raise NotRecordable("it can reach a tensor that is not a plain one")
                self.tensors.append(value)
                return [vars(value), *(getattr(value, name) for name in private.TENSOR_HOOKS)]
            case np.ndarray():
                if value.nbytes <= LARGEST_ARRAY:
                    self.arrays.append(value)
                return []
            case array.array() | bytearray() | memoryview():
                if memoryview(value).nbytes <= LARGEST_ARRAY:
                    self.buffers.append(value)
                return []
            case torch.Generator():
                self.generators.append(value)
                return []
            case np.random.Generator() | np.random.RandomState() | random.Random():
                self.streams.append(value)
                return []
            case ParameterGroup():  # its learning rate reaches the operations in a tensor
                self.groups.append(value)
                options = [self.named(value, key) for key in value if key != "lr"]
                return [self.named(vars(value), "rate"), *options]
            case dict() | list() | set() | deque() | CellType():
                self.containers.append(value)
                return gc.get_referents(value)
            case (
                tuple()
                | frozenset()
                | MethodType()
                | partial()
                | property()
                | staticmethod()
                | classmethod()
            ):
                return [item for item in gc.get_referents(value) if item is not type(value)]
            case FunctionType():
                return self.visit_function(value)
            case type():
                if _in_library(value.__module__):
                    return []
                [members] = gc.get_referents(vars(value))
                self.containers.append(members)
                special = ("__annotations__", "__dataclass_fields__", "__dict__")
                return [*value.__bases__, *(members[key] for key in members if key not in special)]
            case ModuleType() | io.IOBase():
                return []
            case Iterator():
                raise NotRecordable(f"it can reach an iterator ({type(value).__name__})")
        return self.visit_instance(value)

    def visit_instance(self, value: object) -> list[object]:
        attributes = getattr(value, "__dict__", None)
        if not isinstance(attributes, dict):
            if not hasattr(value, "__slots__"):
                return []
            self.instances.append(value)
            return gc.get_referents(value)
        if sys.version_info >= (3, 13):  # an instance then stores its attributes inline
            self.instances.append(value)
        self.containers.append(attributes)
        self.seen[id(attributes)] = attributes
        unwatched = getattr(type(value), "unwatched", ())
        reached: list[object] = [type(value)]
        for name, attribute in attributes.items():
            if not name.endswith(private.IDLE_ATTRIBUTES) and name not in unwatched:
                reached.append(attribute)
        return reached

    def visit_function(self, function: FunctionType) -> list[object]:
        cells = function.__closure__ or ()
        if _in_library(function.__globals__.get("__name__", "")):  # such as a decorator's wrapper
            return [item for item in gc.get_referents(*cells) if isinstance(item, FunctionType)]
        if not function.__code__.co_filename.startswith(OWN_CODE):
            self.is_own = False
        names = set(_names_in(function.__code__))
        found = []
        spaces = [function.__globals__]
        for name in _imports_in(function):
            module = sys.modules.get(name)
            if module is not None and not _in_library(module.__name__):
                spaces.append(vars(module))
        for space in spaces:  # the list grows as more modules are found
            for name in sorted(names & space.keys()):
                value = self.named(space, name)
                found.append(value)
                is_own_module = isinstance(value, ModuleType) and not _in_library(value.__name__)
                if is_own_module and all(vars(value) is not other for other in spaces):
                    spaces.append(vars(value))
        found.extend(cells)
        if vars(function):
            found.append(vars(function))
        return [*found, function.__defaults__, function.__kwdefaults__]

    def named(self, holder: dict[str, Any], name: str) -> object:
        if (id(holder), name) not in self.seen:
            self.seen[id(holder), name] = holder
            self.holders.append(holder)
            self.names.append(name)
        return dict.get(holder, name)

    def current_items(self) -> list[object]:
        items = gc.get_referents(*self.whole)
        items += map(dict.get, self.holders, self.names)
        return items

    def current_facts(self) -> list[object]:
        facts: list[object] = [torch.is_grad_enabled(), torch.get_default_dtype()]
        facts += map(Tensor.data_ptr, self.tensors)
        facts += map(_about_gradients, self.learnable)
        facts += map(_shape, self.shaped)
        facts += map(Tensor.stride, self.shaped)
        if self.arrays or self.buffers:
            facts += map(np.ndarray.tobytes, self.arrays)
            facts += map(bytes, self.buffers)
        return facts

    def unchanged(self) -> bool:
        items = self.current_items()
        try:
            if items != self.items or any(self.empty):
                return False
        except (RuntimeError, ValueError, TypeError):  # two different tensors or arrays
            return False
        if self.picked and not all(map(is_, self.pick(items), self.picked)):
            return False
        return self.current_facts() == self.facts

    def checkpoint(self) -> "Snapshot":
        return Snapshot(self)


class Snapshot:
    """Holds what is needed to undo a recording's changes to Python objects."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.contents = [_contents(container) for container in watch.containers]
        self.values = list(map(dict.get, watch.holders, watch.names))
        self.data = [(tensor.data, tensor.requires_grad) for tensor in watch.tensors]
        self.arrays = [live.copy() for live in self.live_arrays()]
        self.rates = [(dict.get(group, "lr"), group.looks) for group in watch.groups]
        self.streams = list(map(_stream_state, watch.streams))

    def live_arrays(self) -> list[np.ndarray]:
        return self.watch.arrays + [np.asarray(memoryview(b)) for b in self.watch.buffers]

    def has_changed(self) -> bool:
        watch = self.watch
        looks = [group.looks for group in watch.groups]
        return (
            not watch.unchanged()
            or looks != [before for _, before in self.rates]
            or repr(list(map(_stream_state, watch.streams))) != repr(self.streams)
        )

    def undo(self) -> str | None:
        """Puts everything back, and says what had changed, if anything."""
        watch = self.watch
        changes = []
        for stream, state in zip(watch.streams, self.streams, strict=True):
            if repr(_stream_state(stream)) != repr(state):
                changes.append("draws random numbers outside torch")
                _set_stream_state(stream, state)
        for group, (rate, looks) in zip(watch.groups, self.rates, strict=True):
            if group.looks != looks:
                changes.append("reads or sets a learning rate")
                group["lr"] = rate
        if not watch.unchanged():
            changes += [*self.undo_objects(), "changes a Python object"]
        return changes[0] if changes else None

    def undo_objects(self) -> Iterator[str]:
        watch = self.watch
        for holder, name, value in zip(watch.holders, watch.names, self.values, strict=True):
            if dict.get(holder, name) is not value:
                holder[name] = value
                yield f"changes the variable {name!r}"
        for container, before in zip(watch.containers, self.contents, strict=True):
            if isinstance(container, dict):
                for key in [*container, *before]:
                    if container.get(key, ABSENT) is not before.get(key, ABSENT):
                        _put(watch, container, key, before.get(key, ABSENT))
                        if isinstance(key, str):
                            yield f"changes the Python attribute {key!r}"
                        else:
                            yield "changes a dict"
            elif list(map(id, _contents(container))) != list(map(id, before)):
                _refill(container, before)
                kind = type(container).__name__.replace("cell", "variable in a closure")
                yield f"changes a {kind}"
        for tensor, (data, needs_gradient) in zip(watch.tensors, self.data, strict=True):
            if not tensor.is_set_to(data) or tensor.requires_grad != needs_gradient:
                tensor.requires_grad_(needs_gradient).data = data
                yield "assigns to a tensor's .data or .requires_grad"
        for live, values in zip(self.live_arrays(), self.arrays, strict=True):
            if live.tobytes() != values.tobytes():
                live[...] = values
                yield "changes a numpy array"


_about_gradients = attrgetter("requires_grad", *private.TENSOR_HOOKS)
_shape = attrgetter("shape")


def _in_library(module: object) -> bool:
    return str(module).partition(".")[0] in LIBRARIES or str(module).startswith("namedtuple_")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _imports_in(function: FunctionType) -> Iterator[str]:
    """Yields the name of every module that the function's body might import.

    A code object lists imported modules among its other names, so each name is tried as an absolute
    import and as one relative to each enclosing package.
    """
    package = str(function.__globals__.get("__package__")).split(".")
    for name in _names_in(function.__code__):
        for depth in range(len(package) + 1):
            yield ".".join([*package[:depth], name])


def _contents(container: Any) -> Any:
    if isinstance(container, CellType):
        return gc.get_referents(container)
    return dict(container) if isinstance(container, dict) else list(container)


def _put(watch: Watch, container: dict[Any, Any], key: Any, value: object) -> None:
    """Sets `container[key]` to `value`, or removes the key if `value` is `ABSENT`."""
    for owner in watch.seen.values():
        if isinstance(owner, type) and gc.get_referents(vars(owner))[0] is container:
            # A class caches its attributes, so its dict must be changed through the class.
            if value is ABSENT:
                delattr(owner, key)
            else:
                setattr(owner, key, value)
            return
    if value is ABSENT:
        container.pop(key)
    else:
        container.update({key: value})


def _refill(container: Any, items: list[object]) -> None:
    if not isinstance(container, CellType):
        container.clear()
        if isinstance(container, set):
            container.update(items)
        else:
            container.extend(items)
    elif items:
        container.cell_contents = items[0]


def _stream_state(stream: Any) -> Any:
    if isinstance(stream, np.random.Generator):
        return stream.bit_generator.state
    if hasattr(stream, "getstate"):
        return stream.getstate()
    kind, keys, *rest = stream.get_state()
    return kind, keys.tolist(), *rest


def _set_stream_state(stream: Any, state: Any) -> None:
    if isinstance(stream, np.random.Generator):
        stream.bit_generator.state = state
    elif hasattr(stream, "setstate"):
        stream.setstate(state)
    else:
        stream.set_state(state)
