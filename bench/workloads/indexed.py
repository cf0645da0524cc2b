"""Gathers, scatters, atomics and masks. Warp's are written one thread to an element, its best."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Array, Case
from bench.operations import Argument, integers, operation


def gathers(count: int) -> Iterator[Case]:
    def elements(wp: Any) -> Any:
        def kernel(i: wp.array[wp.int64], x: wp.array[float], y: wp.array[float]) -> None:
            n = wp.tid()
            y[n] = x[i[n]]

        return kernel

    def rows(wp: Any) -> Any:
        def kernel(i: wp.array2d[wp.int64], x: wp.array2d[float], y: wp.array2d[float]) -> None:
            n = wp.tid()
            wp.tile_store(y[n], wp.tile_load(x[int(i[n, 0])], shape=(64,)))

        return kernel

    def along(wp: Any) -> Any:
        def kernel(i: wp.array2d[wp.int64], x: wp.array2d[float], y: wp.array2d[float]) -> None:
            n = wp.tid()
            for j in range(250):
                y[n, j] = x[n, int(i[n, j])]

        return kernel

    yield operation(
        f"gather {count} of 65536",
        {"i": integers((count,), 65536), "x": Argument((65536,)), "y": Argument((count,))},
        ("%y = tile.gather %X[%i] : !X[!i] -> !y", 1024, "x"),
        lambda i, x, y: np.take(x, i, out=y, mode="clip"),
        lambda torch, i, x, y: torch.index_select(x, 0, i, out=y),
        (elements, (count,)),
    )
    n = count // 16
    yield operation(
        f"gather {n} rows of 32000x64",
        {"i": integers((n, 1), 32000), "x": Argument((32000, 64)), "y": Argument((n, 64))},
        ("%y = tile.gather %X[%i, %c0] : !X[!i, index] -> !y", 32, "x"),
        lambda i, x, y: np.take(x, i[:, 0], 0, out=y, mode="clip"),
        lambda torch, i, x, y: torch.index_select(x, 0, i[:, 0], out=y),
        (rows, (n,)),
    )
    shape = (count // 256, 250)
    yield operation(
        f"gather in tiles, {shape[0]}x250",
        {"i": integers(shape, 250), "x": Argument(shape), "y": Argument(shape)},
        ("%y = tile.gather %x[%c0, %i] : !x[index, !i] -> !y", 4),
        lambda i, x, y: np.take_along_axis(x, i, 1),
        lambda torch, i, x, y: torch.gather(x, 1, i, out=y),
        (along, shape[:1]),
    )


def scatters(count: int) -> Iterator[Case]:
    def in_warp(kind: str) -> Any:
        def make(wp: Any) -> Any:
            def kernel(i: wp.array[wp.int64], v: wp.array[float], y: wp.array[float]) -> None:
                n = wp.tid()
                if wp.static(kind == "add"):
                    wp.atomic_add(y, int(i[n]), v[n])
                elif wp.static(kind == "max"):
                    wp.atomic_max(y, int(i[n]), v[n])
                else:
                    y[int(i[n])] = v[n]

            return kernel

        return make, (count,)

    def exchange(wp: Any) -> Any:
        def kernel(
            i: wp.array[wp.int64], v: wp.array[float], y: wp.array[float], old: wp.array[float]
        ) -> None:
            n = wp.tid()
            old[n] = wp.atomic_exch(y, int(i[n]), v[n])

        return kernel

    def put(i: Array, v: Array, y: Array) -> Array:
        np.put(y, i, v, mode="clip")
        return y

    def swap(i: Array, v: Array, y: Array, old: Array) -> tuple[Array, Array]:
        np.take(y, i, out=old, mode="clip")
        y[i] = v
        return y, old

    def swap_in_torch(torch: Any, i: Any, v: Any, y: Any, old: Any) -> Any:
        torch.index_select(y, 0, i, out=old)
        return y.index_copy_(0, i, v), old

    shuffled = Argument((count,), np.int64, lambda generator, size: generator.permutation(*size))
    moved = {"i": shuffled, "v": Argument((count,)), "y": Argument((count,))}
    yield operation(
        f"scatter {count}",
        moved,
        ("tile.scatter %v, %Y[%i] : !v, !Y[!i]", 1024, "y"),
        put,
        lambda torch, i, v, y: y.index_copy_(0, i, v),
        in_warp(""),
    )
    yield operation(
        f"atomic exchange {count}, old values",
        moved | {"old": Argument((count,))},
        ("%old = tile.atomic exchange %v, %Y[%i] : !v, !Y[!i]", 1024, "y"),
        swap,
        swap_in_torch,
        (exchange, (count,)),
        outputs=2,
    )
    binned = {"i": integers((count,), 4096), "v": Argument((count,)), "y": Argument((4096,))}
    for kind, ufunc, method in (("add", np.add, "sum"), ("max", np.maximum, "amax")):
        yield operation(
            f"scatter {kind} {count} to 4096",
            binned,
            (f"tile.scatter {kind} %v, %Y[%i] : !v, !Y[!i]", 1024, "y"),
            lambda i, v, y, ufunc=ufunc: (ufunc.at(y, i, v), y)[1],
            lambda torch, i, v, y, method=method: y.scatter_reduce_(0, i, v, method),
            in_warp(kind),
        )


def masks(count: int) -> Iterator[Case]:
    def in_warp(stores: bool) -> Any:
        def make(wp: Any) -> Any:
            def kernel(m: wp.array[wp.bool], x: wp.array[float], y: wp.array[float]) -> None:
                n = wp.tid()
                y[n] = wp.where(m[n], x[n], y[n] if wp.static(stores) else 0.0)

            return kernel

        return make, (count,)

    arguments = {"m": integers((count,), 2, bool), "x": Argument((count,)), "y": Argument((count,))}
    yield operation(
        f"masked load {count}",
        arguments,
        ("%y = tile.gather %X[%first] mask %m : !X[index] -> !y", 4096, "x"),
        lambda m, x, y: np.multiply(x, m, out=y),
        lambda torch, m, x, y: torch.where(m, x, torch.zeros(()), out=y),
        in_warp(False),
    )
    yield operation(
        f"masked store {count}",
        arguments,
        ("tile.scatter %x, %Y[%first] mask %m : !x, !Y[index]", 4096, "y"),
        lambda m, x, y: np.where(m, x, y),
        lambda torch, m, x, y: torch.where(m, x, y, out=y),
        in_warp(True),
    )


def cases(scale: int) -> Iterator[Case]:
    for rows in (gathers, scatters, masks):
        yield from rows(scale << 20)
