"""Launches a saved module from C, through c_api.cpp."""

import ctypes
import functools
import math
from pathlib import Path

from bench.case import ROOT, Array

# DLPack's numbers, by NumPy's kinds.
CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
ON_HOST = 1


class TileArray(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int32) for name in ("place", "ordinal", "rank")),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byteOffset", ctypes.c_uint64),
    )


@functools.cache
def library() -> ctypes.CDLL:
    timer = ctypes.CDLL(str(ROOT / "build/bench/c_api.so"))
    timer.timeLaunches.restype = ctypes.c_double
    timer.tileGetMessage.restype = ctypes.c_char_p
    return timer


def describe(array: Array) -> TileArray:
    assert array.flags.c_contiguous
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    code, bits = CODES[array.dtype.kind], 8 * array.itemsize
    return TileArray(array.ctypes.data, ON_HOST, 0, array.ndim, code, bits, 1, shape)


def time_ms(module: Path, entry: str, arrays: list[Array], batch: int = 1) -> float:
    described = (TileArray * len(arrays))(*map(describe, arrays))
    time = library().timeLaunches(bytes(module), entry.encode(), described, len(arrays), batch)
    if math.isnan(time):
        raise RuntimeError(library().tileGetMessage().decode())
    return float(time)
