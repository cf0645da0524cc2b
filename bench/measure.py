"""Checks and times one implementation of one row."""

import ctypes
import importlib
import json
import multiprocessing
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import native
from bench.case import ROOT, Array, Case, Step, make_arrays

LIMIT = "limit"


@dataclass(frozen=True)
class Row:
    """Names a case in a form that can be sent to another process."""

    workload: str
    index: int
    scale: int

    def load(self) -> Case:
        return list_cases(self.workload, self.scale)[self.index]


def list_cases(workload: str, scale: int) -> list[Case]:
    return list(importlib.import_module(f"bench.workloads.{workload}").cases(scale))


def check(who: str, result: Any, expected: Array, epsilons: int) -> None:
    result = np.asarray(result)
    error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    if result.shape != expected.shape or not error < epsilons * np.finfo(result.dtype).eps:
        raise RuntimeError(f"{who} is wrong: its relative error is {error:.2g}")


def median_ms(step: Step) -> float:
    """The same method as `tile-run --bench`."""
    for seconds, least in ((0.1, 1), (0.4, 5)):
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
        *inputs, output = make_arrays(case)
        (folder / "program.mlir").write_text(case.program)
        self.command = ["taskset", "-c", ",".join(map(str, cores))]
        self.command += [str(ROOT / "build/bin/tile-run"), str(folder / "program.mlir")]
        for i, array in enumerate((*inputs, output)):
            np.save(folder / f"{i}.npy", array)
            self.command += ["--arg", str(folder / f"{i}.npy")]
        expected = case.reference(*(x.astype(np.result_type(x, np.float64)) for x in inputs))
        np.save(folder / "expected.npy", expected)
        subprocess.run([*self.command, "--save", f"{len(inputs)}={folder}/y.npy"], check=True)
        check("tile", np.load(folder / "y.npy"), expected, epsilons=50)
        self.compile_ms = self.peak_mib = 0.0

    def time(self) -> float:
        # GNU time reports the peak memory of the run alone, not of the process that started it.
        command = ["time", "--format=%M", *self.command, "--bench"]
        done = subprocess.run(command, capture_output=True, check=True)
        report = json.loads(done.stdout)
        self.compile_ms, self.peak_mib = report["compile_ms"], int(done.stderr) / 1024
        return float(report["median_ms"])


# In a peer's process: how to time the row that it has prepared, and the arrays that it uses.
_timer: Callable[[], float]
_arrays: list[Array]


def _set_up(cores: list[int]) -> None:
    os.sched_setaffinity(0, cores)
    # Keep freed memory, or each new result pays for its page faults again.
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)


def _prepare(row: Row, name: str, folder: Path) -> None:
    global _timer, _arrays
    case = row.load()
    _arrays = make_arrays(case)
    if name != LIMIT:
        step = case.peers[name](*_arrays)
        # A peer may be less accurate than we have to be.
        check(name, step(), np.load(folder / "expected.npy"), epsilons=5000)
        _timer = lambda: median_ms(step)  # noqa: E731
    elif case.flops:
        peak, operations = native.peak()
        share = case.flops * _arrays[0].itemsize / 4 / operations
        _timer = lambda: median_ms(peak) * share  # noqa: E731
    else:
        loops = [native.traffic(_arrays, streams) for streams in (False, True)]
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
        if name not in self.processes:
            context = multiprocessing.get_context("spawn")
            self.processes[name] = ProcessPoolExecutor(1, context, _set_up, (self.cores,))
        self.processes[name].submit(_prepare, row, name, folder).result()

    def time(self, name: str) -> float:
        milliseconds = self.processes[name].submit(_time).result()
        time.sleep(0.2)  # OpenMP's and OpenBLAS's threads spin for a while before they sleep.
        return milliseconds

    def close(self) -> None:
        for process in self.processes.values():
            process.shutdown()
