"""How much a second thread gains on rows that arithmetic limits.

A virtual machine's two processors may share one core at any time. So each round also times two
calls of one thread side by side, which share nothing: what they gain is all that the machine has.
"""

import argparse
import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import tile_dialect

from bench import workloads
from bench.case import ROOT, Array, Case, Group, aligned_zeros, is_float, make_arrays
from bench.measure import list_cases

ROWS = "^(matmul f|attention|MLP step f32|gated|3x3|FFT 1000 .* 4 MiB|16384 Cholesky)"
ROUNDS = 25
SECONDS = 0.03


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


def measure(case: Case, pool: ThreadPoolExecutor) -> list[float]:
    """The gains of two threads and of two calls, and the first as a share of the second."""
    entry, mine, other = compile_case(case), make_arguments(case), make_arguments(case)

    def get_rate(arrays: list[Array], threads: int, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            entry(*arrays, threads=threads)
        return calls / (time.perf_counter() - start)

    get_rate(other, 2, 1)
    calls = 1 + int(SECONDS * get_rate(mine, 1, 2))
    rounds = []
    for _ in range(ROUNDS):
        one, two = get_rate(mine, 1, calls), get_rate(mine, 2, 2 * calls)
        beside = pool.submit(get_rate, other, 1, calls)
        both = get_rate(mine, 1, calls) + beside.result()
        rounds.append((two / one, both / one, two / both))
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.threads", description=__doc__)
    parser.add_argument("rows", nargs="?", default=ROWS, help="a pattern for the rows to run")
    pattern = parser.parse_args().rows
    print("| Workload | Two threads | Two calls | Share |\n| :--- | ---: | ---: | ---: |")
    with ThreadPoolExecutor(1) as pool:
        for workload in workloads.NAMES:
            for case in list_cases(workload, 1):
                if case.group is not Group.WIDENED and re.search(pattern, case.name):
                    threads, calls, share = measure(case, pool)
                    print(
                        f"| {case.name} | {threads:.2f} | {calls:.2f} | {share:.0%} |", flush=True
                    )


if __name__ == "__main__":
    main()
