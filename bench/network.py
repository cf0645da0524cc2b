"""The image network and its optimiser, for PyTorch and JAX."""

import math
from typing import Any

LAYERS = ((0, 32), (32, 32), (64, 32), (96, 3))


def get_loss(lib: Any, parameters: Any, image: Any, pixels: Any, device: Any = None) -> Any:
    """`lib` is torch or jax.numpy."""
    side = len(image)
    scales = math.pi * 2 ** lib.arange(8, dtype=image.dtype, device=device)[:, None]
    places = (lib.asarray(p, dtype=image.dtype) for p in (pixels // side, pixels % side))
    x, y = (scales * (place / (side - 1) * 2 - 1) for place in places)
    z = lib.stack([lib.sin(x), lib.cos(x), lib.sin(y), lib.cos(y)], 1).reshape(32, -1)
    for i, (row, size) in enumerate(LAYERS):
        z = parameters[row : row + size] @ z + parameters[99 + i, :size, None]
        z = lib.maximum(z, lib.zeros_like(z))
    return ((z - image.reshape(-1, 3)[pixels].T) ** 2).mean()


def apply_adam(lib: Any, parameters: Any, gradient: Any, m: Any, v: Any, t: Any) -> Any:
    m = 0.9 * m + 0.1 * gradient
    v = 0.999 * v + 0.001 * gradient * gradient
    return parameters - 0.01 * (m / (1 - 0.9**t)) / (lib.sqrt(v / (1 - 0.999**t)) + 1e-8), m, v


def make_torch_step(torch: Any) -> Any:
    def step(parameters: Any, m: Any, v: Any, t: Any, image: Any, pixels: Any) -> Any:
        wide = parameters.to(image.dtype)
        gradient, loss = torch.func.grad_and_value(
            lambda p: get_loss(torch, p, image, pixels, image.device)
        )(wide)
        wide, m, v = apply_adam(torch, wide, gradient, m, v, t)
        return wide.to(parameters.dtype), m, v, loss

    return step
