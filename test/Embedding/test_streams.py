"""A launch whose arrays are on two streams, in the emulator, which runs nothing before it must.

A stand-in plays a PyTorch tensor, so the test takes a process of its own.
"""

import ctypes
import subprocess
import sys
import types
from ctypes import CFUNCTYPE, POINTER, c_int, c_void_p
from pathlib import Path

import numpy as np
import tile_dialect

COPY = """func.func @f(%x: memref<4xi32>, %y: memref<4xi32>) {
            memref.copy %x, %y : memref<4xi32> to memref<4xi32>
            return
          }"""


def create(name, *arguments):
    """Calls a function of the driver that makes an object."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    driver = ctypes.CDLL(next(m[m.index("/") :] for m in maps if "libTileEmulator" in m))
    address, result = c_void_p(), c_void_p()
    driver.cuGetProcAddress_v2(name.encode(), ctypes.byref(address), 12000, ctypes.c_long(0), None)
    if name == "cuCtxSetCurrent":
        return CFUNCTYPE(c_int, c_void_p)(address.value)(*arguments)
    assert CFUNCTYPE(c_int)(address.value)(ctypes.byref(result), *arguments) == 0
    return result.value


def make_tensor():
    """Four i32 on a stream of their own, through DLPack's table of functions."""
    create("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", 0))
    memory, stream = create("cuMemAlloc", ctypes.c_size_t(16)), create("cuStreamCreate", 1)
    layout = np.array([4, 1])
    on_gpu, rank_and_type = 2, 1 | 32 << 40 | 1 << 48
    words = np.array([memory, on_gpu, rank_and_type, layout.ctypes.data, layout[1:].ctypes.data, 0])

    @CFUNCTYPE(c_int, c_void_p, c_void_p)
    def describe(_, array):
        ctypes.memmove(array, words.ctypes.data, words.nbytes)
        return 0

    @CFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))
    def get_stream(_place, _ordinal, result):
        result[0] = stream
        return 0

    table = (c_void_p * 7)(1, *[0] * 4, *(ctypes.cast(f, c_void_p) for f in (describe, get_stream)))
    wrap = ctypes.pythonapi.PyCapsule_New
    wrap.restype = ctypes.py_object

    class Tensor:
        __dlpack_c_exchange_api__ = wrap(table, b"dlpack_exchange_api", None)
        _version = 0
        kept = layout, describe, get_stream, table

        def is_neg(self):
            return False

        def storage_offset(self):
            return 0

    sys.modules["tile_dialect.torch"] = types.SimpleNamespace(note_write=lambda _: True)
    return Tensor()


def test_work_follows_its_arrays_from_stream_to_stream():
    subprocess.run([sys.executable, "-B", __file__], check=True)


if __name__ == "__main__":
    module = tile_dialect.compile(COPY, "cuda-emulator")
    x = np.arange(4, dtype=np.int32)
    first, second, last = (module.upload(array) for array in (x, -x, -x))
    tensor = make_tensor()
    module.f(first, second)
    module.f(second, tensor)
    module.f(tensor, last)
    assert (last.download(np.zeros_like(x)) == x).all()
