"""Scans, searches, sorts, reductions of several tiles, joins and random numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.case import Array, Case
from bench.operations import Argument, operation

EXTREMES = """%low, %high = tile.reduce %x, %x axes [1] : !x, !x -> !low, !high (%a, %b, %c, %d) {
  %least = arith.minimumf %a, %c : f32
  %most = arith.maximumf %b, %d : f32
  tile.yield %least, %most : f32, f32
}"""


def along_rows(rows: int, n: int) -> Iterator[Case]:
    def scan(wp: Any) -> Any:
        def kernel(x: wp.array2d[float], y: wp.array2d[float]) -> None:
            i = wp.tid()
            wp.tile_store(y[i], wp.tile_scan_inclusive(wp.tile_load(x[i], shape=(n,))))

        return kernel

    def argmax(wp: Any) -> Any:
        def kernel(x: wp.array2d[float], y: wp.array2d[int]) -> None:
            i = wp.tid()
            wp.tile_store(y[i], wp.tile_argmax(wp.tile_load(x[i], shape=(n,))))

        return kernel

    def extremes(wp: Any) -> Any:
        def kernel(x: wp.array2d[float], low: wp.array2d[float], high: wp.array2d[float]) -> None:
            i = wp.tid()
            row = wp.tile_load(x[i], shape=(n,))
            wp.tile_store(low[i], wp.tile_min(row))
            wp.tile_store(high[i], wp.tile_max(row))

        return kernel

    x, column = Argument((rows, n)), Argument((rows, 1))
    height = max(4096 // n, 1)
    yield operation(
        f"scan {rows}x{n}",
        {"x": x, "y": x},
        ("%y = tile.scan add %x axis 1 : !x", height),
        lambda x, y: np.cumsum(x, 1, out=y),
        lambda torch, x, y: torch.cumsum(x, 1, out=y),
        (scan, (rows,)),
    )
    yield operation(
        f"argmax {rows}x{n}",
        {"x": x, "y": Argument((rows, 1), np.int32)},
        ("%y = tile.argmax %x axis 1 : !x -> !y", height),
        lambda x, y: x.argmax(1, keepdims=True),
        lambda torch, x, y: x.argmax(1, keepdim=True),
        (argmax, (rows,)),
    )
    yield operation(
        f"min and max in one reduction, {rows}x{n}",
        {"x": x, "low": column, "high": column},
        (EXTREMES, height),
        lambda x, *_: (x.min(1, keepdims=True), x.max(1, keepdims=True)),
        lambda torch, x, *_: tuple(torch.aminmax(x, dim=1, keepdim=True)),
        (extremes, (rows,)),
        outputs=2,
    )


def sort(rows: int, n: int) -> Case:
    def in_warp(wp: Any) -> Any:
        def kernel(
            k: wp.array2d[float], v: wp.array2d[float], a: wp.array2d[float], b: wp.array2d[float]
        ) -> None:
            i = wp.tid()
            keys = wp.tile_load(k[i], shape=(n,), storage="shared")
            values = wp.tile_load(v[i], shape=(n,), storage="shared")
            wp.tile_sort(keys, values)
            wp.tile_store(a[i], keys)
            wp.tile_store(b[i], values)

        return kernel

    def in_numpy(keys: Array, values: Array, *_: Array) -> tuple[Array, ...]:
        order = keys.argsort(1)
        return np.take_along_axis(keys, order, 1), np.take_along_axis(values, order, 1)

    def in_torch(torch: Any, keys: Any, values: Any, *_: Any) -> Any:
        ranked, order = keys.sort(1)
        return ranked, values.gather(1, order)

    # The keys are distinct, so the peers need not be stable.
    keys = Argument((rows, n), fill=lambda g, size: g.permuted(np.indices(size)[1], axis=1) / 7)
    x = Argument((rows, n))
    return operation(
        f"sort {rows}x{n}, with values",
        {"k": keys, "v": x, "a": x, "b": x},
        ("%a, %b = tile.sort %k, %v : !k, !v", max(1024 // n, 1)),
        in_numpy,
        in_torch,
        (in_warp, (rows,)),
        outputs=2,
    )


def concat(rows: int) -> Case:
    def in_warp(wp: Any) -> Any:
        def kernel(a: wp.array2d[float], b: wp.array2d[float], y: wp.array2d[float]) -> None:
            i = wp.tid()
            wp.tile_store(y[i], wp.tile_load(a[i], shape=(256,)))
            wp.tile_store(y[i], wp.tile_load(b[i], shape=(100,)), offset=(256,))

        return kernel

    return operation(
        f"concat {rows}x(256 + 100)",
        {"a": Argument((rows, 256)), "b": Argument((rows, 100)), "y": Argument((rows, 356))},
        ("%y = tile.concat %a, %b axis 1 : !a, !b -> !y", 8),
        lambda a, b, y: np.concatenate((a, b), 1, out=y),
        lambda torch, a, b, y: torch.cat((a, b), 1, out=y),
        (in_warp, (rows,)),
    )


def random(count: int, kind: str) -> Case:
    def in_warp(wp: Any) -> Any:
        def kernel(y: wp.array[float]) -> None:
            i = wp.tid()
            state = wp.rand_init(7, i)
            y[i] = wp.randn(state) if wp.static(kind == "normal") else wp.randf(state)

        return kernel

    def get_moments(y: Array) -> Array:
        """The mean, and the variance over that of the distribution."""
        return np.round([y.mean(), y.var() * (1 if kind == "normal" else 12)], 1)

    generator = np.random.Generator(np.random.SFC64(7))
    draw = generator.standard_normal if kind == "normal" else generator.random
    body = f"%seed = arith.constant 7 : i64\n%y = tile.random {kind} %seed, %first : index -> !y"
    return operation(
        f"random {kind} {count}",
        {"y": Argument((count,), fill=lambda *_: 0)},
        (body, 1024),
        lambda y: draw(out=y, dtype=y.dtype),
        lambda torch, y: y.normal_() if kind == "normal" else y.uniform_(),
        (in_warp, (count,)),
        summarise=get_moments,
    )


def cases(scale: int) -> Iterator[Case]:
    yield from along_rows(4096 * scale, 1024)
    yield from along_rows(65536 * scale, 50)
    yield sort(1024 * scale, 1024)
    yield sort(32768 * scale, 30)
    yield concat(4096 * scale)
    yield random(scale << 20, "uniform")
    yield random(scale << 20, "normal")
