#!/usr/bin/env python3
"""Checks tile on this machine's GPU, and prints a table. It runs as `check`, in the GPU bundle."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
RUN = [str(HERE / "bin/tile-run"), "--target=cuda"]
# Ragged sizes and gradients, so that edges, tapes and atomics are all met.
SANITIZED = {
    "matmul": ["150x70xf32", "70x131xf32", "150x131xf32"],
    "attention": ["2x150x64xf32"] * 4,
    "fft_filter": ["3x512xcomplex<f64>", "512xcomplex<f64>", "3x512xcomplex<f64>"],
    "lanes": ["101xf32", "3x2xf32", "1xf32"],
}
TOOLS = ["memcheck", "racecheck", "synccheck"]
PYTEST = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]


class Checker:
    def __init__(self, logs: Path, seconds: float) -> None:
        self.logs = logs
        self.deadline = time.monotonic() + seconds

    def get_time_left(self) -> float:
        return max(self.deadline - time.monotonic(), 1)

    def run(self, name: str, command: list[str], seconds: float) -> tuple[bool, str]:
        """Whether the command succeeded, and its last line."""
        path = self.logs / f"{name}.log"
        with path.open("w") as log:
            limited = ["timeout", "--verbose", "--kill-after=5", f"{seconds:.0f}", *command]
            done = subprocess.run(limited, cwd=HERE, stdout=log, stderr=subprocess.STDOUT)
        lines = path.read_text(errors="replace").strip().splitlines()
        return done.returncode == 0, lines[-1] if lines else ""

    def sanitize(self, tool: str) -> tuple[bool, str]:
        for name, arrays in SANITIZED.items():
            command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *RUN]
            command += [f"examples/{name}.mlir", *(f"--arg={a}=random" for a in arrays)]
            command += [f"--cotangent={len(arrays) - 1}=1", "--print-grad=0"]
            passed, last = self.run(f"{tool}-{name}", command, self.get_time_left() / 12)
            if not passed:
                return False, f"{name}: {last}"
        return True, f"clean on {', '.join(SANITIZED)}, with gradients"

    def build_binding(self) -> tuple[bool, str]:
        command = ["c++", "-std=c++23", "-O1", "-shared", "-fPIC"]
        command += ["-fno-strict-aliasing", "-fvisibility=hidden"]
        command += [f"-I{sysconfig.get_path('include')}", "-Ipython/native"]
        command += ["-Ipython/nanobind/include", "-Ipython/nanobind/ext/robin_map/include"]
        command += ["python/nanobind/src/nb_combined.cpp"]
        command += map(str, HERE.glob("python/native/*.cpp"))
        command += ["-Llib", "-lTileRuntime", "-Wl,-rpath,$ORIGIN/lib"]
        passed, last = self.run("binding", [*command, "-o", "python/tile_dialect/_native.so"], 120)
        return passed, last or f"built for Python {sysconfig.get_python_version()}"

    def check_all(self, emulated: bool) -> Iterator[tuple[str, bool | None, str]]:
        """Each row's name, outcome and detail. None stands for a check that did not run."""
        command = [*RUN, "examples/vector_add.mlir", *["--arg=1xf32=1"] * 3, "--print=2"]
        passed, last = self.run("launch", command, 30)
        yield "first launch", passed and last == "[2]", f"1 + 1 = {last}" if passed else last
        if not passed:
            return
        yield "runtime", *self.run("runtime", ["bin/tile-cuda-tests", "--gtest_brief=1"], 30)
        with ThreadPoolExecutor() as pool:
            binding = pool.submit(self.build_binding)
            if emulated or not shutil.which("compute-sanitizer"):
                yield "sanitizer", None, "needs a GPU, and compute-sanitizer on the PATH"
            else:
                for tool, outcome in zip(TOOLS, pool.map(self.sanitize, TOOLS), strict=True):
                    yield tool, *outcome
            yield "binding", *binding.result()
        if emulated or not find_spec("torch"):
            yield "PyTorch", None, "needs a GPU, and PyTorch"
        else:
            yield "PyTorch", *self.run("torch", [*PYTEST, "test/Embedding"], 90)
        seconds = self.get_time_left() / 8
        command = [sys.executable, "-B", "test/Fuzz/fuzz.py", "--target=cuda", "--no-shrink"]
        command += [f"--seconds={seconds}", f"--out={self.logs}"]
        yield "random", *self.run("random", command, seconds + 30)
        left = self.get_time_left()
        command = [*PYTEST, "-n=auto", "test/Execution", "--target=cuda", f"--seconds={0.8 * left}"]
        # The emulator has no clock.
        command += ["-k=not bench"] * emulated
        passed, last = self.run("execution", command, left)
        yield "execution", passed and bool(re.search(r"\d+ passed", last)), last


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, default=HERE / "logs", help="a folder for the details")
    parser.add_argument("--seconds", type=float, default=285, help="tests past this are skipped")
    parser.add_argument("--emulator", action="store_true", help="let it stand in for libcuda")
    options = parser.parse_args()
    logs = options.logs.resolve()
    logs.mkdir(parents=True, exist_ok=True)
    os.environ.update(
        CUDA_HOME=str(HERE / "cuda"),
        # PyTorch would otherwise load the machine's C++ library first.
        LD_PRELOAD=str(HERE / "lib/libstdc++.so.6"),
        PYTHONPATH=str(HERE / "python"),
        TILE_BIN=str(HERE / "bin"),
        TILE_TEST_ON_GPU="1",
    )
    if options.emulator:
        driver = HERE / "stand-in/libcuda.so.1"
        driver.parent.mkdir(exist_ok=True)
        shutil.copy(HERE / "lib/libTileEmulator.so", driver)
        os.environ["LD_LIBRARY_PATH"] = str(driver.parent)
        print("In the emulator: none of this is a GPU's result.")
    elif shutil.which("nvidia-smi"):
        subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])

    failed = False
    for name, passed, detail in Checker(logs, options.seconds).check_all(options.emulator):
        verdict = {True: "passed", False: "FAILED", None: "not run"}[passed]
        print(f"{name:<14}{verdict:<9}{detail}", flush=True)
        failed |= passed is False
    sys.exit(f"The logs are in {logs}." if failed else 0)


if __name__ == "__main__":
    main()
