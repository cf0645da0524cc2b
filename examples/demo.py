"""Multiplies two matrices with matmul.mlir, checks the product and shows its speed.

tile-run has to be on the PATH.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

M, N, K = 1000, 777, 1333


def main() -> None:
    generator = np.random.default_rng(0)
    a = generator.standard_normal((M, K), np.float32)
    b = generator.standard_normal((K, N), np.float32)
    command = ["tile-run", str(Path(__file__).resolve().with_name("matmul.mlir"))]
    command += ["--arg", "a.npy", "--arg", "b.npy", "--arg", f"{M}x{N}xf32=0"]
    command += ["--save", "2=c.npy", "--bench"]
    print("$", *command, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/a.npy", a)
        np.save(f"{folder}/b.npy", b)
        times = json.loads(subprocess.check_output(command, cwd=folder))
        c = np.load(f"{folder}/c.npy")

    expected = a.astype(np.float64) @ b
    error = np.linalg.norm(c - expected) / np.linalg.norm(expected)
    if not error < 1e-6:
        raise SystemExit(f"The product is wrong: its relative error is {error:.1e}.")
    print(f"The {M}x{K} by {K}x{N} product agrees with NumPy in float64 to {error:.1e}.")
    speed = 2 * M * N * K / times["median_ms"] / 1e6
    print(f"It compiled in {times['compile_ms']:.0f} ms", end=" ")
    print(f"and ran in {times['median_ms']:.2f} ms, at {speed:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
