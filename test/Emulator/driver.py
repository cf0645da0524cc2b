"""Runs PTX on NumPy arrays, through the Driver API of the emulator."""

import ctypes
import os
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = Path(os.environ.get("TILE_EMULATOR", ROOT / "build/lib/libTileEmulator.so"))
CLASSES = "arithmetic matrix shuffle global shared local synchronisation control bulk".split()
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


class DriverError(Exception):
    pass


class Driver:
    def __init__(self):
        self.library = ctypes.CDLL(LIBRARY)
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", 0))
        self.configure()

    def close(self):
        self.call("cuDevicePrimaryCtxRelease", 0)

    def configure(self, architecture=80, seed=0, copies_late=False):
        self.library.tileEmulatorConfigure((ctypes.c_int32 * 3)(architecture, seed, copies_late))

    def take_counters(self):
        counts = (ctypes.c_uint64 * (len(CLASSES) + 5))()
        self.library.tileEmulatorTakeCounters(counts)
        return dict(
            zip(
                [*CLASSES, "sectors", "conflicts", "narrow", "distinct", "loop"],
                counts,
                strict=True,
            )
        )

    def find(self, name, version=12000):
        address = ctypes.c_void_p()
        arguments = name.encode(), ctypes.byref(address), version, ctypes.c_uint64(0), None
        assert self.library.cuGetProcAddress_v2(*arguments) == 0
        return address.value and ctypes.CFUNCTYPE(ctypes.c_int)(address.value)

    def call(self, name, *arguments):
        if status := self.find(name)(*arguments):
            text = ctypes.c_char_p()
            self.find("cuGetErrorString")(status, ctypes.byref(text))
            raise DriverError(f"{name} gave {status}: {text.value.decode()}")

    def get(self, name, *arguments):
        """For a function whose first parameter receives a handle or a device address."""
        result = ctypes.c_uint64()
        self.call(name, ctypes.byref(result), *arguments)
        return result

    def load(self, ptx, name):
        return self.get(
            "cuModuleGetFunction", self.get("cuModuleLoadData", ptx.encode()), name.encode()
        )

    def map_tensor(self, array, box, swizzle):
        """A CUtensorMap of a copy of a matrix, as a scalar to pass by value."""
        address = self.upload(array)
        room = np.zeros(192, np.uint8)
        room = room[-room.ctypes.data % 64 :][:128]
        lists = [(array.shape[::-1], np.uint64), (array.strides[:1], np.uint64)]
        lists += [(box[::-1], np.uint32), ((1, 1), np.uint32)]
        lists = [np.array(*entry).ctypes for entry in lists]
        kind = array.itemsize.bit_length() - 1
        self.call("cuTensorMapEncodeTiled", room.ctypes, kind, 2, address, *lists, 0, swizzle, 0, 0)
        return np.void(room.tobytes())

    def upload(self, array):
        address = self.get("cuMemAlloc", ctypes.c_size_t(array.nbytes))
        self.call("cuMemcpyHtoD", address, array.ctypes, ctypes.c_size_t(array.nbytes))
        return address

    def run(self, ptx, *arguments, name="main", grid=(1,), threads=(32,), shared=0):
        """Returns the arrays after the run. A NumPy scalar is passed by value."""
        kernel = self.load(ptx, name)
        arrays = {i: a.copy() for i, a in enumerate(arguments) if isinstance(a, np.ndarray)}
        values = [np.array(a) for a in arguments]
        for i, array in arrays.items():
            values[i] = np.array(self.upload(array).value, np.uint64)
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        extents = [*(*grid, 1, 1)[:3], *(*threads, 1, 1)[:3]]
        self.call("cuLaunchKernel", kernel, *extents, shared, None, pointers, None)
        self.call("cuCtxSynchronize")
        for i, array in arrays.items():
            address = ctypes.c_uint64(int(values[i]))
            self.call("cuMemcpyDtoH", array.ctypes, address, ctypes.c_size_t(array.nbytes))
        return list(arrays.values())


def kernel(body, declarations=""):
    """A kernel of two arrays, whose addresses are %x and %y. %t is the thread's number, and %xt,
    %yt and %st the addresses of its word in the arrays and in the 4 KiB of shared memory at %s."""
    return f"""
        .version 8.6
        .target sm_80
        .address_size 64
        {declarations}
        .visible .entry main(.param .u64 x, .param .u64 y) {{
          .reg .pred %p<4>;
          .reg .b16 %h<4>;
          .reg .b32 %t, %s, %st, %r<16>;
          .reg .b64 %x, %y, %xt, %yt, %d<4>;
          .shared .align 16 .b8 tile[4096];
          ld.param.u64 %x, [x];
          ld.param.u64 %y, [y];
          mov.u32 %t, %tid.x;
          mov.u32 %s, tile;
          mad.wide.u32 %xt, %t, 4, %x;
          mad.wide.u32 %yt, %t, 4, %y;
          mad.lo.u32 %st, %t, 4, %s;
          {body}
          ret;
        }}"""
