"""Checks and times one implementation of one row."""

import ctypes
import functools
import importlib
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from bench import native
from bench.case import ROOT, Array, Case, Step, aligned_zeros, is_float, make_arrays

LIMIT = "limit"


@dataclass(frozen=True)
class Row:
    """Names a case in a form that can be sent to another process."""

    workload: str
    index: int
    scale: int

    def load(self) -> Case:
        return list_cases(self.workload, self.scale)[self.index]


@functools.cache
def list_cases(workload: str, scale: int) -> list[Case]:
    return list(importlib.import_module(f"bench.workloads.{workload}").cases(scale))


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def widen(result: Any) -> Array:
    """Any library's array, in double precision if it holds floats."""
    if str(getattr(result, "dtype", "")) == "torch.bfloat16":
        result = result.float()
    array = np.asarray(result)
    return array.astype(np.result_type(array, np.float64) if is_float(array) else array.dtype)


def check(who: str, results: Any, case: Case, folder: Path, epsilons: int) -> None:
    references = np.load(folder / "expected.npz").values()
    precision = ml_dtypes.finfo(case.dtype)  # type: ignore[no-untyped-call]
    # Sums are not in half precision, so such a result is rounded only a few times.
    allowed = float(precision.eps) * (epsilons if precision.bits > 16 else min(epsilons / 50, 8))
    for result, expected in zip(map(widen, as_tuple(results)), references, strict=True):
        result, expected = case.summarise(result), case.summarise(expected)
        error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
        if result.shape != expected.shape or not error < allowed:
            raise RuntimeError(f"{who} is wrong: its relative error is {error:.2g}")


def median_ms(step: Step) -> float:
    """As `tile-run --bench` does it, in half the time."""
    for seconds, least in ((0.05, 1), (0.2, 3)):
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < least or time.perf_counter() < end:
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


class Ours:
    """Runs tile-run, as a user would."""

    def __init__(self, case: Case, folder: Path, cores: list[int]) -> None:
        """Also leaves the reference in `folder`, for the peers."""
        arrays = make_arrays(case)
        wide = [widen(x) for x in arrays]
        if not case.arguments:
            del wide[len(case.inputs)]
        np.savez(folder / "expected.npz", *map(np.asarray, as_tuple(case.reference(*wide))))

        (folder / "program.mlir").write_text(case.program)
        self.command = ["taskset", "-c", ",".join(map(str, cores))]
        self.command += [str(ROOT / "build/bin/tile-run"), str(folder / "program.mlir")]
        self.command += ["--entry", case.entry, "--no-cache"]
        count = len(arrays) - case.gradients
        for i, array in enumerate(arrays):
            np.save(folder / f"{i}.npy", array)
            given = f"--arg={folder}/{i}.npy"
            self.command.append(given if i < count else f"--cotangent={i - 1}={folder}/{i}.npy")
        wanted = [i for i in range(len(case.inputs) * case.gradients) if is_float(arrays[i])]
        saves = [f"--save={i}={folder}/after{i}.npy" for i in range(count)]
        saves += [f"--save-grad={i}={folder}/gradient{i}.npy" for i in wanted]
        subprocess.run([*self.command, *saves], check=True)

        def load(kind: str, i: int) -> Array:
            saved: Array = np.load(folder / f"{kind}{i}.npy")
            return saved.view(arrays[i].dtype)

        results = case.results([load("after", i) for i in range(count)])
        results += tuple(load("gradient", i) for i in wanted)
        check("tile", results, case, folder, epsilons=50)
        self.measure = "compile_ms" if case.times_compile else "median_ms"
        self.compile_ms = self.peak_mib = 0.0

    def time(self) -> float:
        # GNU time reports the peak memory of the run alone, not of the process that started it.
        command = ["time", "--format=%M", *self.command, "--bench"]
        done = subprocess.run(command, capture_output=True, check=True)
        report = json.loads(done.stdout)
        self.compile_ms, self.peak_mib = report["compile_ms"], int(done.stderr) / 1024
        return float(report[self.measure])


# In a peer's process: how to time the row that it has prepared, and the arrays that it uses.
_timer: Callable[[], float]
_arrays: list[Array]


def _set_up(cores: list[int]) -> None:
    os.sched_setaffinity(0, cores)
    # Keep freed memory, or each new result pays for its page faults again.
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)


def _grow_heap(step: Step) -> None:
    """Runs until the page faults stop. Fragmentation can make the heap grow for many steps."""
    start = last_fault = time.perf_counter()
    quiet = 0
    while quiet < 30 and time.perf_counter() < min(start + 3, last_fault + 0.3):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        step()
        quiet += 1
        # Python's own allocator faults now and then.
        if resource.getrusage(resource.RUSAGE_SELF).ru_minflt > before + 8:
            quiet, last_fault = 0, time.perf_counter()


def _in_turn(steps: list[Step]) -> Step:
    return lambda: [step() for step in steps]


def _prepare(row: Row, name: str, folder: Path) -> None:
    global _timer, _arrays
    case = row.load()
    _arrays = make_arrays(case)
    if name != LIMIT:
        if case.times_compile:
            os.environ["WARP_CACHE_PATH"] = tempfile.mkdtemp(dir=folder)
        step = case.peers[name](*_arrays)
        start = time.perf_counter()
        results = step()
        first_ms = 1000 * (time.perf_counter() - start)
        # A peer may be less accurate than we have to be.
        check(name, results, case, folder, epsilons=5000)
        if name != "Warp" and not case.times_compile:
            _grow_heap(step)
        _timer = lambda: first_ms if case.times_compile else median_ms(step)  # noqa: E731
    elif case.times_compile or not case.has_limit:
        _timer = lambda: float("nan")  # noqa: E731
    elif case.flops:
        peak, operations = native.peak()
        share = case.flops * max(_arrays[0].itemsize / 4, 1) / operations
        _timer = lambda: median_ms(peak) * share  # noqa: E731
    else:
        groups = [_arrays]
        if case.gradients:
            # Each large input is read and has its gradient written. So it is for the output too,
            # with the cotangent.
            large = [x for x in _arrays[:-2] if x.size == _arrays[-1].size]
            groups = [[x, aligned_zeros(x.shape, x.dtype)] for x in large] + [_arrays[:-3:-1]]
            _arrays = [x for group in groups for x in group]
        loops = [
            _in_turn([native.traffic(g, streams) for g in groups]) for streams in (False, True)
        ]
        _timer = lambda: min(map(median_ms, loops))  # noqa: E731


def _time() -> float:
    return _timer()


class Peers:
    """Gives each peer a process, so that no library's threads or settings touch another's."""

    def __init__(self, cores: list[int]) -> None:
        self.cores = cores
        self.processes: dict[str, ProcessPoolExecutor] = {}
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            os.environ.pop(name, None)
        for name in ("OMP", "OPENBLAS", "MKL"):
            os.environ[f"{name}_NUM_THREADS"] = str(len(cores))
        os.environ |= {
            "OMP_PROC_BIND": "true",
            "JAX_PLATFORMS": "cpu",
            "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
            "TORCHINDUCTOR_CACHE_DIR": str(ROOT / "build/bench/torch"),
            "WARP_CACHE_PATH": str(ROOT / "build/bench/warp"),
        }

    def prepare(self, name: str, row: Row, folder: Path) -> None:
        # A peer compiles in its first step, and a cold compile needs a new process.
        if row.load().times_compile and name in self.processes:
            self.processes.pop(name).shutdown()
        if name not in self.processes:
            # OpenBLAS counts the cores that it inherits, and a reference that loads OpenMP pins
            # this process to one.
            os.sched_setaffinity(0, self.cores)
            context = multiprocessing.get_context("spawn")
            self.processes[name] = ProcessPoolExecutor(1, context, _set_up, (self.cores,))
        self.processes[name].submit(_prepare, row, name, folder).result()

    def time(self, name: str) -> float:
        milliseconds = self.processes[name].submit(_time).result()
        # OpenMP's and OpenBLAS's threads spin for a while before they sleep.
        time.sleep(0.15 if len(self.cores) > 1 else 0)
        return milliseconds

    def close(self) -> None:
        for process in self.processes.values():
            process.shutdown()
