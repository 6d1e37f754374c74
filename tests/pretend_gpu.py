"""CPU tensors that call themselves `cuda:0`, keep to its rules, and count copies and reads."""

from collections import Counter

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA, Generator = torch.device("cuda", 0), torch.Generator
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero", "numpy"}
UNCHECKED = {"__set__", "_parse_to", "device", "_has_compatible_shallow_copy_type", "backward"}


def names_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_there", False)


def put_there(result):
    with torch._C.DisableTorchFunction():
        for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
            assert tensor.dtype != torch.float64, "Apple's GPUs have no float64"
            tensor.untyped_storage().is_there = True
    return result


class CudaGenerator(Generator):
    pass


class AnyGenerator(type):
    def __call__(cls, device="cpu"):
        return CudaGenerator() if names_cuda(device) else Generator()

    def __instancecheck__(cls, instance):
        return isinstance(instance, Generator)


class PretendGPU(TorchFunctionMode):
    def __init__(self, monkeypatch):
        super().__init__()
        self.crossings = Counter()
        monkeypatch.setattr(torch, "Generator", AnyGenerator("Generator", (), {}))

    def __torch_function__(self, function, types, args=(), options=None):
        name, options = getattr(function, "__name__", ""), dict(options or {})
        if name == "__get__":
            return self.attribute(function.__self__.__name__, args[0], function(*args))
        if name in UNCHECKED or name == "untyped_storage":
            return function(*args, **options)
        tensors = [leaf for leaf in tree_leaves([args, options]) if isinstance(leaf, Tensor)]
        there = any(map(is_there, tensors))
        places = [
            x for x in (options.get("device"), *args[1:]) if isinstance(x, str | torch.device)
        ]
        if name == "cpu" or (name == "to" and places):
            return self.moved(args[0], name == "to" and names_cuda(places[0]))
        if makes := names_cuda(options.get("device")):
            options["device"] = "cpu"
        if name.startswith("rand") and options.get("generator"):
            assert isinstance(options.get("generator"), CudaGenerator) == makes, "its generator"
        if not there and not makes:
            return function(*args, **options)
        assert name != "__array__", "numpy cannot read a GPU"
        assert name != "numpy" or options.get("force"), "numpy cannot read a GPU"
        if name in READS or (name == "copy_" and not is_there(args[0])):
            self.crossings["out"] += 1
            return function(args[0].clone() if name == "numpy" else args[0], *args[1:], **options)
        if name == "new_tensor" or (name in ("tensor", "as_tensor") and not there):
            self.crossings["in"] += 1
            return put_there(function(*args, **options).clone())
        if any(not is_there(tensor) and tensor.dim() and tensor.numel() for tensor in tensors):
            assert name in ("copy_", "__getitem__", "__setitem__"), f"{name} mixes devices"
            self.crossings["in"] += 1
        return put_there(function(*args, **options))

    def attribute(self, name, tensor, value):
        if not is_there(tensor):
            return value
        return (
            {"device": CUDA, "is_cpu": False}.get(name)
            if name in ("device", "is_cpu")
            else put_there(value)
        )

    def moved(self, tensor, there):
        if is_there(tensor) == there:
            return tensor
        self.crossings["in" if there else "out"] += 1
        return put_there(tensor.clone()) if there else tensor.clone()
