"""LLVM IR to machine code in this process, by way of the cache."""

import hashlib
import os
import threading
from functools import cache
from typing import Any, NamedTuple

from ..recording import NotRecordable
from .cache import Cache

CPU_VARIABLE = "SACKIT_CPU"  # avx2 or sse, to use less than the CPU has
OPTIMISATION = 2


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    lanes: int  # float32 numbers in a vector
    registers: int


def _llvm() -> Any:
    try:
        from llvmlite import binding
    except (ImportError, OSError) as error:
        raise NotRecordable(
            f"llvmlite cannot be loaded ({error}). Run: pip install llvmlite"
        ) from None
    if binding.llvm_version_info < (20,):
        raise NotRecordable("llvmlite is too old. Run: pip install --upgrade llvmlite")
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def host_target(most: str | None = None) -> Target:
    """`most` is "avx2" or "sse", to leave the wider instructions of an x86 CPU unused."""
    llvm = _llvm()
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # on some ARM systems, where the CPU's name implies them
        features = llvm.FeatureMap()
    if triple.startswith(("aarch64", "arm64")):
        return Target(triple, cpu, features.flatten(), 4, 32)
    if not triple.startswith("x86_64"):
        raise NotRecordable(f"there is no native back end for {triple}")
    if features.get("avx512f") and features.get("avx512bw") and not most:
        return Target(triple, cpu, features.flatten(), 16, 32)
    if features.get("avx2") and features.get("fma") and most != "sse":
        return (
            Target(triple, "haswell", "", 8, 16)
            if most
            else Target(triple, cpu, features.flatten(), 8, 16)
        )
    return Target(triple, "x86-64", "", 4, 16)


class Compiler:
    def __init__(self, target: Target, cache: Cache) -> None:
        self.llvm, self.target, self.cache = _llvm(), target, cache
        self.machine = self.new_machine()
        try:
            self.llvm.check_jit_execution()
        except OSError as error:
            raise NotRecordable(f"this system does not let it run new code ({error})") from None
        self.engine = self.llvm.create_mcjit_compiler(
            self.llvm.parse_assembly(""), self.new_machine()
        )
        self.about = repr((target, self.llvm.llvm_version_info, OPTIMISATION))
        self.addresses: dict[str, int] = {}
        self.lock = threading.Lock()

    def new_machine(self) -> Any:
        target = self.llvm.Target.from_triple(self.target.triple)
        return target.create_target_machine(
            self.target.cpu, self.target.features, OPTIMISATION, jit=True
        )

    def functions(self, texts: list[str]) -> list[int]:
        """The address of the function `@kernel` of each text."""
        names = ["k" + hashlib.sha256((self.about + text).encode()).hexdigest() for text in texts]
        with self.lock:
            new = {n: text for n, text in zip(names, texts, strict=True) if n not in self.addresses}
            for name, text in new.items():
                code = self.cache.get(name)
                if code is None:
                    module = self.llvm.parse_assembly(text.replace("@kernel(", f"@{name}("))
                    module.triple = self.target.triple
                    self.cache.put(name, code := self.machine.emit_object(module))
                self.engine.add_object_file(self.llvm.ObjectFileRef.from_data(code))
            self.engine.finalize_object()
            self.addresses |= {name: self.engine.get_function_address(name) for name in new}
        return [self.addresses[name] for name in names]


@cache
def compiler_for(most: str | None) -> Compiler:
    return Compiler(host_target(most), Cache.of_user())


def host_compiler() -> Compiler:
    most = os.environ.get(CPU_VARIABLE, "").lower() or None
    if most not in (None, "avx2", "sse"):
        raise NotRecordable(f"{CPU_VARIABLE} is {most!r}. Make it avx2 or sse, or unset it")
    return compiler_for(most)
