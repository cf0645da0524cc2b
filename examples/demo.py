"""Multiplies two matrices with matmul.mlir, checks the product and shows its speed."""

import statistics
import time
import timeit
from pathlib import Path

import numpy as np
import tile_dialect

M, N, K = 1000, 777, 1333


def main() -> None:
    start = time.perf_counter()
    module = tile_dialect.compile(Path(__file__).resolve().with_name("matmul.mlir"), entry="main")
    ready = time.perf_counter() - start

    generator = np.random.default_rng(0)
    a = generator.standard_normal((M, K), np.float32)
    b = generator.standard_normal((K, N), np.float32)
    c = np.empty((M, N), np.float32)
    seconds = statistics.median(timeit.repeat(lambda: module.main(a, b, c), number=1, repeat=30))

    expected = a.astype(np.float64) @ b
    error = np.linalg.norm(c - expected) / np.linalg.norm(expected)
    if not error < 1e-6:
        raise SystemExit(f"The product is wrong: its relative error is {error:.1e}.")
    print(f"The {M}x{K} by {K}x{N} product agrees with NumPy in float64 to {error:.1e}.")
    print(f"It was ready in {1000 * ready:.0f} ms and ran in {1000 * seconds:.2f} ms,", end=" ")
    print(f"at {2 * M * N * K / seconds / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
