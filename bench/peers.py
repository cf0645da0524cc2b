"""Turns a function of each library into a peer. A library is imported only where it is used."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from bench.case import Array, Peer, Step


def to_torch(array: Array) -> Any:
    import torch

    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def numpy_peer(function: Callable[..., Any]) -> Peer:
    """`function` takes the inputs and the output."""
    return lambda *arrays: lambda: function(*arrays)


def torch_peer(function: Callable[..., Any]) -> Peer:
    """`function` takes the torch module, the inputs and the output, which it may ignore."""

    def prepare(*arrays: Array) -> Step:
        import torch

        tensors = [to_torch(array) for array in arrays]
        return lambda: function(torch, *tensors)

    return prepare


def compiled_torch_peer(function: Callable[..., Any]) -> Peer:
    """`function` takes the torch module and the inputs."""

    def prepare(*arrays: Array) -> Step:
        import torch
        from torch._inductor.utils import run_and_get_code

        torch.compiler.reset()
        tensors = [to_torch(array) for array in arrays[:-1]]
        compiled = torch.compile(lambda *inputs: function(torch, *inputs), dynamic=False)
        _, sources = run_and_get_code(compiled, *tensors)
        # It may choose scalar code for short rows and for views.
        is_plain = arrays[0].flags.c_contiguous and arrays[0].shape[-1] >= 100
        if is_plain and not any("at::vec::" in source for source in sources):
            raise RuntimeError("torch.compile fell back to scalar code")
        return lambda: compiled(*tensors)

    return prepare


def jax_peer(function: Callable[..., Any]) -> Peer:
    """`function` takes the jax module and the inputs."""

    def split_view(array: Array) -> tuple[Array, Callable[[Any], Any]]:
        """JAX has no strides, so it gets the memory under a view, and takes the view itself."""
        if array.ndim == 0 or array.flags.c_contiguous:
            return array, lambda x: x
        if array.strides[-1] != 2 * array.itemsize:
            return array.swapaxes(-1, -2), lambda x: x.swapaxes(-1, -2)
        return np.repeat(array, 2, axis=-1), lambda x: x[..., ::2]

    def prepare(*arrays: Array) -> Step:
        import jax

        jax.config.update("jax_enable_x64", True)
        stored, views = zip(*map(split_view, arrays[:-1]), strict=True)
        inputs = [jax.device_put(array) for array in stored]

        def apply(*values: Any) -> Any:
            return function(jax, *(view(x) for view, x in zip(views, values, strict=True)))

        compiled = jax.jit(apply).lower(*inputs).compile()
        return lambda: jax.block_until_ready(compiled(*inputs))

    return prepare


def start_warp() -> Any:
    import warp

    warp.config.log_level = warp.LOG_ERROR
    warp.config.optimization_level = 3
    warp.init()
    return warp


def make_warp_views(warp: Any, arrays: tuple[Array, ...]) -> list[Any]:
    views = []
    for array in arrays:
        dtype = {"F": warp.vec2f, "D": warp.vec2d}.get(array.dtype.char)
        dtype = dtype or warp.dtype_from_numpy(array.dtype)
        views.append(
            warp.array(ptr=array.ctypes.data, dtype=dtype, shape=array.shape, device="cpu")
        )
    return views


def warp_peer(make_kernel: Callable[[Any], Any], grid: tuple[int, ...]) -> Peer:
    """`make_kernel` takes the warp module. Its kernel takes the inputs and the output."""

    def prepare(*arrays: Array) -> Step:
        warp = start_warp()
        kernel = warp.kernel(make_kernel(warp), enable_backward=False, module="unique")
        views = make_warp_views(warp, arrays)
        launch = warp.launch_tiled(
            kernel, dim=grid, inputs=views, block_dim=1, device="cpu", record_cmd=True
        )

        def step() -> Array:
            launch.launch()
            return arrays[-1]

        return step

    return prepare
