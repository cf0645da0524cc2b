"""How much a second thread gains on rows that arithmetic limits.

A virtual machine's processors differ in speed, and may share one core for minutes. So one thread is
timed on each in turn, and a row's rounds are spread over the whole run. Each round also times two
calls of one thread side by side, which share nothing: what they gain is all that the machine has.
"""

import argparse
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import tile_dialect

from bench import workloads
from bench.case import ROOT, Array, Case, Group, aligned_zeros, is_float, make_arrays
from bench.measure import list_cases

ROWS = "^(matmul f|attention|MLP|gated|3x3|FFT 1000 .* 4 MiB|16384 Cholesky)"
ROUNDS = 25
SECONDS = 0.03
# A processor that has been idle can take 10 ms to reach its speed.
WARMING_SECONDS = 0.015
CORES = sorted(os.sched_getaffinity(0))[:2]


def compile_case(case: Case) -> tile_dialect.EntryPoint:
    program, entry = case.program, case.entry
    if case.gradients:
        command = [f"{ROOT}/build/bin/tile-opt", f"--tile-autodiff=function={entry} forward"]
        program, entry = subprocess.check_output(command, input=program, text=True), f"{entry}_vjp"
    return tile_dialect.compile(program, entry=entry, cache=False)[entry]


def make_arguments(case: Case) -> list[Array]:
    arrays = make_arrays(case)
    inputs = arrays[: len(case.inputs) * case.gradients]
    return arrays + [aligned_zeros(x.shape, x.dtype) for x in inputs if is_float(x)]


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def get_rate(call: Callable[[], object], cores: list[int]) -> float:
    """Calls in a second, from the median time."""
    os.sched_setaffinity(0, cores)
    time_calls(call, WARMING_SECONDS)
    return 1 / statistics.median(time_calls(call, SECONDS))


def prepare(case: Case, pool: ThreadPoolExecutor) -> Callable[[], tuple[float, float, float]]:
    """A round gives the gains of two threads and of two calls, and the first over the second."""
    entry = compile_case(case)
    arguments = [make_arguments(case) for _ in CORES]

    def time_one(i: int) -> float:
        return get_rate(lambda: entry(*arguments[i], threads=1), [CORES[i]])

    def run_round() -> tuple[float, float, float]:
        before = time_one(0)
        two = get_rate(lambda: entry(*arguments[0], threads=2), CORES)
        one = (before + time_one(1)) / 2
        beside = pool.submit(time_one, 1)
        both = time_one(0) + beside.result()
        return two / one, both / one, two / both

    # The runtime counts its cores and starts its threads before any pinning.
    entry(*arguments[0], threads=2)
    return run_round


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.threads", description=__doc__)
    parser.add_argument("rows", nargs="?", default=ROWS, help="a pattern for the rows to run")
    pattern = parser.parse_args().rows
    with ThreadPoolExecutor(1) as pool:
        rows = {
            case.name: prepare(case, pool)
            for workload in workloads.NAMES
            for case in list_cases(workload, 1)
            if case.group is not Group.WIDENED and re.search(pattern, case.name)
        }
        rounds = [[run_round() for run_round in rows.values()] for _ in range(ROUNDS)]
    print("| Workload | Two threads | Two calls | Share |\n| :--- | ---: | ---: | ---: |")
    for name, results in zip(rows, zip(*rounds, strict=True), strict=True):
        threads, calls, share = map(statistics.median, zip(*results, strict=True))
        print(f"| {name} | {threads:.2f} | {calls:.2f} | {share:.0%} |")


if __name__ == "__main__":
    main()
