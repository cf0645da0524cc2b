"""FFTW as a peer, and the hardware's limits, through native.cpp."""

import ctypes
import functools
import os
from typing import Any

from bench.case import ROOT, Array, Step, aligned_zeros

FORWARD, BACKWARD = -1, 1


@functools.cache
def library() -> ctypes.CDLL:
    native = ctypes.CDLL(str(ROOT / "build" / "bench" / "native.so"))
    native.runPeak.restype = ctypes.c_int64
    native.planRows.restype = ctypes.c_void_p
    return native


def address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def count_threads() -> int:
    return int(os.environ["OMP_NUM_THREADS"])


def peak() -> tuple[Step, int]:
    """A loop of multiply-adds, and the f32 operations that it does."""

    def step() -> Any:
        return library().runPeak(ctypes.c_float(0.5))

    return step, step()


def traffic(arrays: list[Array], streams: bool) -> Step:
    """A loop that reads and writes as many bytes as the large arrays hold, and does no more."""
    *inputs, output = arrays
    size = max(array.nbytes for array in inputs)
    large = [array for array in inputs if array.nbytes == size]
    sources = [address(array) for array in large]
    if output.nbytes == 2 * size:
        # The loop writes what it reads, so the second half of the output takes a second run.
        target = output.reshape(2, -1)
        halves = [traffic([a, half], streams) for a, half in zip(large, target, strict=True)]
        return lambda: [half() for half in halves]
    arguments = (
        (ctypes.c_void_p * len(sources))(*sources),
        len(sources),
        address(output) if output.nbytes == size else None,
        ctypes.c_int64(size),
        streams,
    )
    return lambda: library().runTraffic(*arguments)


def plan(x: Array, y: Array, sign: int, threads: int) -> ctypes.c_void_p:
    saved = x.copy()
    rows, length = x.shape
    made = library().planRows(length, rows, address(x), address(y), sign, x.itemsize == 16, threads)
    x[...] = saved
    return ctypes.c_void_p(made)


def fftw(x: Array, y: Array) -> Step:
    forward = plan(x, y, FORWARD, count_threads())

    def step() -> Array:
        library().runPlan(forward, x.itemsize == 16)
        return y

    return step


def fftw_filter(x: Array, h: Array, y: Array) -> Step:
    rows, length = x.shape
    one, other = (aligned_zeros((1, length), x.dtype) for _ in range(2))
    plans = [plan(one, other, sign, 1) for sign in (FORWARD, BACKWARD)]
    arguments = (*plans, *map(address, (x, h, y)), *map(ctypes.c_int64, (rows, length)))

    def step() -> Array:
        library().filterRows(*arguments, x.itemsize == 16)
        return y

    return step
