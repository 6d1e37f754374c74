"""LLVM IR to machine code in this process, by way of a cache on disk.

The cache has a file for each kernel, named by a hash of all that went into it. A file is code that
will be run, so the folder must belong to the user and be closed to others. Files appear in one
step and carry a checksum. Whatever goes wrong, the kernel is compiled again.
"""

import hashlib
import os
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from ..recording import NotRecordable

FOLDER_VARIABLE = "SACKIT_CACHE"
MOST_FILES = 20_000  # of about 3 KB each; beyond that, the older half goes


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = None
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            about = folder.stat()
            if os.name != "posix" or (about.st_uid == os.getuid() and not about.st_mode & 0o022):
                self.folder = folder.resolve()
        self.is_trimmed = False

    @classmethod
    def of_user(cls) -> "Cache":
        return cls(Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("sackit"), "kernels"))

    def get(self, name: str) -> bytes | None:
        with suppress(OSError):
            content = (self.folder / name).read_bytes() if self.folder else b""
            if content[:32] == _checksum(name, content[32:]):
                return content[32:]
        return None

    def put(self, name: str, code: bytes) -> None:
        if self.folder is None:
            return
        with suppress(OSError):
            self.trim(self.folder)
            with tempfile.NamedTemporaryFile(dir=self.folder, prefix="k", delete=False) as file:
                file.write(_checksum(name, code) + code)
            os.replace(file.name, self.folder / name)

    def trim(self, folder: Path) -> None:
        files, self.is_trimmed = [] if self.is_trimmed else list(folder.glob("k*")), True
        if len(files) > MOST_FILES:
            for file in sorted(files, key=os.path.getmtime)[: len(files) // 2]:
                file.unlink(missing_ok=True)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


CPU_VARIABLE = "SACKIT_CPU"  # avx2 or sse, to use less than the CPU has
OPTIMISATION = 2


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    lanes: int  # float32 numbers in a vector
    registers: int

    @property
    def has_bf16(self) -> bool:
        return self.lanes == 16 and "+avx512bf16" in self.features.split(",")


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


def has_bf16() -> bool:
    """Whether compiled products can use bfloat16 on this machine."""
    try:
        return host_compiler().target.has_bf16
    except NotRecordable:
        return False
