"""How the time and memory of a compilation grow with ten times the ops, or ten times the tile."""

import argparse
import os
import re
import subprocess
import tempfile
from collections.abc import Callable

TILE_RUN = "build/bin/tile-run"
# Each makes the tile %y from %x. The number of the step replaces #.
STEPS = {
    "maps": "%p# = arith.mulf %x, %first : !t\n%y = math.sin %p# : !t",
    "reductions": """%m# = tile.reduce add %x axes [1] : !t -> tensor<ROWSx1xf32>
        %b# = tile.broadcast %m# : tensor<ROWSx1xf32> -> !t
        %y = arith.divf %x, %b# : !t""",
    "matmuls": "%y = tile.matmul %x, %square : !t, !square -> !t",
    "loads and stores": """%k# = arith.constant # : index
        tile.store %x, %b[%k#, %c0] : !t, !array
        %l# = tile.load %a[%k#, %c0] : !array -> !t
        %y = arith.addf %x, %l# : !t""",
    "loops": """%y = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x) -> !t {
          %w = arith.mulf %v, %first : !t
          scf.yield %w : !t
        }""",
    "scans": "%y = tile.scan add %x axis 1 : !t",
    "sorts": "%y = tile.sort %x axis 1 : !t",
    "FFTs": """%z# = tile.rfft %x axis 1 : !t -> tensor<ROWSx17xcomplex<f32>>
        %y = tile.irfft %z# axis 1 : tensor<ROWSx17xcomplex<f32>> -> !t""",
}


def write_kernel(step: str, count: int, rows: int) -> str:
    steps = (
        step.replace("%x", f"%t{i}").replace("%y", f"%t{i + 1}").replace("#", str(i))
        for i in range(count)
    )
    body = "\n".join(steps).replace("ROWS", str(rows))
    return f"""!t = tensor<{rows}x32xf32>
        !square = tensor<32x32xf32>
        !array = memref<?x?xf32>
        tile.kernel @main(%a: !array, %b: !array, %n: index) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %first = tile.load %a[%c1, %c0] : !array -> !t
          %square = tile.load %a[%c0, %c1] : !array -> !square
          %t0 = tile.load %a[%c0, %c0] : !array -> !t
          {body}
          tile.store %t{count}, %b[%c0, %c0] : !t, !array
          tile.return
        }}"""


def measure(program: str, options: list[str]) -> tuple[float, float]:
    """Seconds of processor time, and MiB at the peak."""
    with tempfile.NamedTemporaryFile("w") as source:
        print(program, file=source, flush=True)
        command = [TILE_RUN, source.name, "--emit=module", "-o", os.devnull, *options]
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status != 0:
        raise SystemExit(f"tile-run failed with {options}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="for the names of rows")
    parser.add_argument("--steps", type=int, default=10, help="in the smaller kernel")
    arguments = parser.parse_args()
    sizes: dict[str, Callable[[int], tuple[int, int]]] = {
        "ops": lambda factor: (arguments.steps * factor, 16),
        "tile": lambda factor: (2, 16 * factor),
    }
    modes = {
        "CPU": ["--no-gradients"],
        "CPU gradients": ["--cotangent=1=1"],
        "GPU": ["--no-gradients", "--arch=sm_80"],
        "GPU gradients": ["--cotangent=1=1", "--arch=sm_80"],
    }
    print("| Kernel | Seconds | At 10 times | Time grows | Memory grows |")
    print("| :--- | ---: | ---: | ---: | ---: |")
    for name, step in STEPS.items():
        for what, size in sizes.items():
            for mode, options in modes.items():
                if re.search(arguments.pattern, row := f"{name}, {what}, {mode}"):
                    small, large = (measure(write_kernel(step, *size(f)), options) for f in (1, 10))
                    cells = [small[0], large[0], large[0] / small[0], large[1] / small[1]]
                    print("|", row, *(f"| {x:.2f}" for x in cells), "|", flush=True)


if __name__ == "__main__":
    main()
