"""Rows that compute an output and the gradients of all inputs, for a random cotangent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bench.case import Array, Case, Group, Peer, Step
from bench.peers import jax_peer, make_warp_views, start_warp, to_torch

# Takes a library's module and the inputs, and returns the output.
Function = Callable[..., Any]


def in_torch(function: Function, compiles: bool) -> Peer:
    def prepare(*arrays: Array) -> Step:
        import torch

        *inputs, _, cotangent = map(to_torch, arrays)
        active = [x.requires_grad_() for x in inputs if x.is_floating_point()]
        torch.compiler.reset()

        def forward(*values: Any) -> Any:
            return function(torch, *values)

        run = torch.compile(forward, dynamic=False) if compiles else forward

        def step() -> Any:
            output = run(*inputs)
            return output.detach(), *torch.autograd.grad(output, active, cotangent)

        return step

    return prepare


def in_jax(function: Function) -> Peer:
    def both(jax: Any, *values: Any) -> Any:
        output, pull_back = jax.vjp(lambda *inputs: function(jax, *inputs), *values[:-1])
        return output, *(g for g in pull_back(values[-1]) if g.dtype != jax.dtypes.float0)

    return lambda *arrays: jax_peer(both)(*arrays[:-2], arrays[-1], arrays[-2])


def in_warp(make_kernel: Callable[[Any], Any], grid: tuple[int, ...]) -> Peer:
    def prepare(*arrays: Array) -> Step:
        warp = start_warp()
        kernel = warp.kernel(make_kernel(warp), module="unique")
        *views, cotangent = make_warp_views(warp, arrays)
        for view in views:
            view.requires_grad = True

        def step() -> Any:
            with warp.Tape() as tape:
                warp.launch_tiled(kernel, dim=grid, inputs=views, block_dim=1, device="cpu")
            for view in views[:-1]:
                view.grad.zero_()
            tape.backward(grads={views[-1]: cotangent})
            return arrays[-2], *(view.grad.numpy() for view in views[:-1])

        return step

    return prepare


def with_gradients(
    case: Case,
    goal: float,
    torch_function: Function,
    jax_function: Function,
    warp: Peer | None = None,
    flops: int | None = None,
) -> Case:
    """`goal` is for a core row."""

    def reference(*arrays: Array) -> Any:
        *inputs, cotangent = arrays
        return in_torch(torch_function, False)(*inputs, np.empty(0), cotangent)()

    peers = {"PyTorch": in_torch(torch_function, False), "JAX": in_jax(jax_function)}
    if "torch.compile" in case.peers:
        peers["torch.compile"] = in_torch(torch_function, True)
    return replace(
        case,
        name=f"{case.name}, gradients",
        reference=reference,
        peers=peers | ({"Warp": warp} if warp and "Warp" in case.peers else {}),
        goal=goal if case.group is Group.CORE else case.goal,
        flops=flops,
        gradients=True,
    )
