"""What each way of calling tile costs."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tile_dialect

from bench.case import ROOT, Array, Step, aligned_zeros
from bench.measure import median_ms

ROUNDS = 5


def time_quick_ms(step: Step) -> float:
    """For a step that takes little longer than reading the clock."""
    return statistics.median(timeit.repeat(step, number=1000, repeat=100))


def make_arrays(shape: tuple[int, ...]) -> list[Array]:
    arrays = [aligned_zeros(shape, np.float32) for _ in range(3)]
    for array in arrays:
        array[...] = np.random.default_rng(0).uniform(-1, 1, shape)
    return arrays


def time_c_ms(module: Path, entry: str, shape: tuple[int, ...]) -> float:
    command = [f"{ROOT}/build/bin/bench-c-api", str(module), entry, "1", *map(str, shape)]
    return float(subprocess.check_output(command))


def time_tool(source: Path, shape: tuple[int, ...], figure: str) -> float:
    arguments = [f"--arg={'x'.join(map(str, shape))}xf32=random"] * 3
    command = [f"{ROOT}/build/bin/tile-run", str(source), *arguments, "--bench"]
    return float(json.loads(subprocess.check_output(command))[figure])


def record_in_warp(arrays: list[Array]) -> Step:
    import warp as wp

    wp.config.log_level = wp.LOG_WARNING

    def add(a: wp.array[float], b: wp.array[float], y: wp.array[float]) -> None:
        i = wp.tid()
        y[i] = a[i] + b[i]

    inputs = [wp.from_numpy(array, device="cpu") for array in arrays]
    launch = wp.launch(wp.kernel(add), len(arrays[0]), inputs, device="cpu", record_cmd=True)
    launch.launch()
    assert np.array_equal(inputs[2].numpy(), arrays[0] + arrays[1])
    return launch.launch  # type: ignore[no-any-return]


def in_turns(*timers: Callable[[], float]) -> list[float]:
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def print_row(name: str, figure: str, goal: str = "", met: bool | None = None) -> None:
    verdict = {None: "", True: "yes", False: "NO"}[met]
    print(f"| {name:<58} | {figure:>26} | {goal:>12} | {verdict:>3} |", flush=True)


def measure_launches(folder: Path) -> None:
    import torch

    module = tile_dialect.compile(ROOT / "examples/vector_add.mlir")
    module.save(folder / "add.tile")
    a, b, y = arrays = make_arrays((8,))
    p, q, r = map(torch.from_numpy, arrays)
    module.main(a, b, y)
    assert np.array_equal(y, a + b)
    recorded = record_in_warp(arrays)
    c, warp, numpy, tensors = in_turns(
        lambda: 1000 * time_c_ms(folder / "add.tile", "add", (8,)),
        lambda: 1000 * time_quick_ms(recorded),
        lambda: 1000 * time_quick_ms(lambda: module.main(a, b, y)),
        lambda: 1000 * time_quick_ms(lambda: module.main(p, q, r)),
    )
    print_row("Launch of a one-block kernel, C API", f"{c:.3f} µs")
    print_row("The same as a recorded launch in Warp", f"{warp:.2f} µs")
    print_row("Ratio", f"{warp / c:.1f}", "2", warp / c >= 2)
    print_row("Call from Python, three NumPy arrays", f"{numpy:.2f} µs", "under 3", numpy < 3)
    print_row("Call from Python, three PyTorch tensors", f"{tensors:.2f} µs")


def measure_loads() -> None:
    source = ROOT / "examples/matmul.mlir"
    tile_dialect.compile(source, gradients=True)
    time_tool(source, (8, 8), "compile_ms")
    script = f"""import time, tile_dialect
start = time.perf_counter()
tile_dialect.compile({str(source)!r}, gradients=True)
print(1000 * (time.perf_counter() - start))"""
    python, tool, first = in_turns(
        lambda: median_ms(lambda: tile_dialect.compile(source, gradients=True)),
        lambda: time_tool(source, (8, 8), "compile_ms"),
        lambda: float(subprocess.check_output([sys.executable, "-c", script])),
    )
    label = "Warm-cache load, matmul"
    print_row(f"{label} with gradients, Python", f"{python:.2f} ms", "under 10", python < 10)
    print_row("The same as a process's first, which loads LLVM", f"{first:.1f} ms")
    print_row(f"{label}, tile-run", f"{tool:.2f} ms", "under 10", tool < 10)


def measure_kernel(name: str, shape: tuple[int, ...], folder: Path) -> None:
    source = ROOT / f"examples/{name}.mlir"
    module = tile_dialect.compile(source, entry="main")
    module.save(folder / "kernel.tile")
    arrays = make_arrays(shape)
    times = in_turns(
        lambda: time_tool(source, shape, "median_ms"),
        lambda: time_c_ms(folder / "kernel.tile", "main", shape),
        lambda: median_ms(lambda: module.main(*arrays)),
    )
    label = f"{name} {'x'.join(map(str, shape))}: tile-run, C, Python"
    figures = ", ".join(f"{time:.3g}" for time in times) + " ms"
    print_row(label, figures, "within 10%", max(times) < 1.1 * min(times))


def main() -> None:
    print_row("Interface", "Measured", "Goal")
    print("| :--- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        os.environ["TILE_CACHE_DIR"] = f"{name}/cache"
        os.environ["WARP_CACHE_PATH"] = f"{name}/warp"
        measure_loads()
        for shape in ((200, 200), (1000, 1000)):
            measure_kernel("matmul", shape, Path(name))
        measure_kernel("sin_add", (1 << 22,), Path(name))
        measure_launches(Path(name))
