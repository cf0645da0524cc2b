"""Solves Poisson's equation on a square with each solver of solvers.mlir."""

import argparse
import time
from pathlib import Path

import numpy as np
import scipy.sparse
import tile_dialect


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=64, help="the grid's points on each axis")
    parser.add_argument("--target", default="cpu")
    options = parser.parse_args()

    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=[options.side] * 2)
    matrix = scipy.sparse.kronsum(line, line, format="csr")
    source = Path(__file__).with_name("solvers.mlir").read_text()
    module = tile_dialect.compile(source.replace("!real = f32", "!real = f64"), options.target)
    b = np.ones(options.side**2)
    for name, extra in (("cg", []), ("bicgstab", []), ("gmres", [30])):
        arrays = [matrix.indptr, matrix.indices, matrix.data, b, np.zeros_like(b)]
        if options.target != "cpu":
            arrays = [module.upload(array) for array in arrays]
        start = time.perf_counter()
        iterations, residual = module[f"{name}_csr"](*arrays, 0.0, 0, True, *extra)
        seconds = time.perf_counter() - start
        print(f"{name}: {iterations} iterations, residual {residual:.1e}, {seconds:.3f} s")


if __name__ == "__main__":
    main()
