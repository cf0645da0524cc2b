"""Compiles tile programs, and runs them on the arrays of NumPy, PyTorch or any user of DLPack."""

import os
import sys
from pathlib import Path
from typing import Any, Literal

from tile_dialect import _native
from tile_dialect._native import DeviceArray, EntryPoint, Parameter
from tile_dialect.errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    FileError,
    ModuleError,
    OutOfMemoryError,
    ProgramError,
)

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceArray",
    "DeviceError",
    "EntryPoint",
    "Error",
    "FileError",
    "Module",
    "ModuleError",
    "OutOfMemoryError",
    "Parameter",
    "ProgramError",
    "Target",
    "compile",
    "load",
]

Target = Literal["cpu", "cuda", "cuda-emulator"]


class Module:
    """Its entry points are attributes. `module[name]` also reaches those whose names are taken."""

    def __init__(self, native: _native.Module, target: Target) -> None:
        if native.is_for_gpu == (target == "cpu"):
            raise ModuleError(f"the module is for {native.arch}, but the target is {target!r}")
        self._native = native
        self.arch = native.arch
        self.entries = {name: native.find(name) for name in native.names}
        vars(self).update({n: e for n, e in self.entries.items() if not hasattr(self, n)})

    def __getitem__(self, name: str) -> EntryPoint:
        return self.entries.get(name) or self._native.find(name)

    def __getattr__(self, name: str) -> EntryPoint:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            self._native.find(name)
        except ArgumentError as error:
            raise AttributeError(str(error)) from None
        raise AttributeError(name)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._native.save(path)

    def upload(self, array: Any) -> DeviceArray:
        """Copies a host array to the module's GPU."""
        return self._native.upload(array)


def _choose_gpu(target: Target, device: int) -> int | None:
    gpus = {"cpu": None, "cuda": device, "cuda-emulator": _native.EMULATOR}
    if target not in gpus:
        raise ArgumentError(f"the target must be one of {', '.join(gpus)}, but is {target!r}")
    if device < 0:
        raise ArgumentError("GPUs are counted from 0")
    return gpus[target]


def _find_libdevice() -> bytes:
    """That of NVIDIA's Python package, if it is installed and CUDA_HOME names no other."""
    paths = (Path(folder, "nvidia/cu13/nvvm/libdevice/libdevice.10.bc") for folder in sys.path)
    found = None if "CUDA_HOME" in os.environ else next(filter(Path.exists, paths), None)
    return os.fsencode(found or "")


def compile(
    source: str | bytes | os.PathLike[str],
    target: Target = "cpu",
    *,
    entry: str = "",
    gradients: bool = False,
    device: int = 0,
    arch: str | None = None,
    fast_math: bool = False,
    threads: int = 0,
    cache: bool = True,
) -> Module:
    """Compiles text, bytecode or a file. A string with no brace or line end is a file's path.

    With `entry`, only that function gets entry points. With `gradients`, each also gets a
    NAME_backward. `threads` is the hint for the threads of a GPU's block.
    """
    gpu = _choose_gpu(target, device)
    name = b"<source>"
    if isinstance(source, str) and {"{", "\n"} & set(source):
        source = source.encode()
    elif not isinstance(source, bytes):
        name, source = os.fsencode(source), Path(source).read_bytes()
    library = Path(__file__).with_name("lib") / "libTileCompilerC.so"
    libdevice = b"" if gpu is None else _find_libdevice()
    options = arch, entry, gradients, fast_math, threads, libdevice, cache
    return Module(_native.compile(library, source, name, gpu, *options), target)


def load(path: str | os.PathLike[str], target: Target = "cpu", *, device: int = 0) -> Module:
    """Loads a saved module, with no compiler. It is machine code, so it must be one you trust."""
    return Module(_native.load(path, _choose_gpu(target, device) or 0), target)
