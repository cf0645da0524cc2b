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

from bench import c_api, workloads
from bench.case import ROOT, Array, Case, Group, Step, make_arrays
from bench.measure import Ours, list_cases, median_ms

ROUNDS = 3


def time_quick_ms(step: Step) -> float:
    """For a step that takes little longer than reading the clock."""
    return statistics.median(timeit.repeat(step, number=1000, repeat=100))


def time_load_in_tool(source: Path) -> float:
    command = [f"{ROOT}/build/bin/tile-run", str(source), *["--arg=8x8xf32=random"] * 3, "--bench"]
    return float(json.loads(subprocess.check_output(command))["compile_ms"])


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
    a, b, y = arrays = [np.arange(8, dtype=np.float32) for _ in range(3)]
    p, q, r = map(torch.from_numpy, arrays)
    module.main(a, b, y)
    assert np.array_equal(y, a + b)
    recorded = record_in_warp(arrays)
    c, warp, numpy, tensors = in_turns(
        lambda: 1000 * c_api.time_ms(folder / "add.tile", "add", arrays, batch=1000),
        lambda: 1000 * time_quick_ms(recorded),
        lambda: 1000 * time_quick_ms(lambda: module.main(a, b, y)),
        lambda: 1000 * time_quick_ms(lambda: module.main(p, q, r)),
    )
    print_row("Launch of a one-block kernel, C API", f"{c:.3f} µs")
    print_row("The same as a recorded launch in Warp", f"{warp:.2f} µs")
    print_row("Ratio", f"{warp / c:.1f}", "8", warp / c >= 8)
    print_row("Call from Python, three NumPy arrays", f"{numpy:.2f} µs", "under 3", numpy < 3)
    print_row("Call from Python, three PyTorch tensors", f"{tensors:.2f} µs")


def measure_loads() -> None:
    source = ROOT / "examples/matmul.mlir"
    tile_dialect.compile(source, gradients=True)
    time_load_in_tool(source)
    script = f"""import time, tile_dialect
start = time.perf_counter()
tile_dialect.compile({str(source)!r}, gradients=True)
print(1000 * (time.perf_counter() - start))"""
    python, tool, first = in_turns(
        lambda: median_ms(lambda: tile_dialect.compile(source, gradients=True)),
        lambda: time_load_in_tool(source),
        lambda: float(subprocess.check_output([sys.executable, "-c", script])),
    )
    label = "Warm-cache load, matmul"
    print_row(f"{label} with gradients, Python", f"{python:.2f} ms", "under 10", python < 10)
    print_row("The same as a process's first, which loads LLVM", f"{first:.1f} ms")
    print_row(f"{label}, tile-run", f"{tool:.2f} ms", "under 10", tool < 10)


def pick_cases(workload: str) -> list[Case]:
    """Its first row, and its least widened one. Of the layers, each forward row."""
    cases = [
        case
        for case in list_cases(workload, 1)
        if not (case.gradients or case.times_compile or case.layouts)
    ]
    widened = [case for case in cases if case.group is Group.WIDENED and not case.arguments]
    least = sorted(widened, key=lambda case: np.prod(case.output) * np.prod(case.inputs[0]))[:1]
    return cases if cases[0].group is Group.LAYERS else cases[:1] + least


def measure_case(case: Case, folder: Path) -> None:
    ours = Ours(case, folder, sorted(os.sched_getaffinity(0)))
    module = tile_dialect.compile(case.program, entry=case.entry)
    module.save(folder / "kernel.tile")
    arrays, entry = make_arrays(case), module[case.entry]
    times = in_turns(
        ours.time,
        lambda: c_api.time_ms(folder / "kernel.tile", case.entry, arrays),
        lambda: median_ms(lambda: entry(*arrays)),
    )
    figures = ", ".join(f"{time:.3g}" for time in times) + " ms"
    is_close = max(times) < 1.1 * min(times) + 0.001
    print_row(f"{case.name}: tile-run, C, Python", figures, "10% + 1 µs", is_close)


def main() -> None:
    print_row("Interface", "Measured", "Goal")
    print("| :--- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        os.environ["TILE_CACHE_DIR"] = f"{name}/cache"
        os.environ["WARP_CACHE_PATH"] = f"{name}/warp"
        measure_loads()
        for workload in workloads.NAMES:
            for case in pick_cases(workload):
                measure_case(case, Path(name))
        measure_launches(Path(name))
