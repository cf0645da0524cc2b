"""The largest error of each math function, in ULP, against NumPy's and libm's long double."""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parent.parent / "Execution"))

import harness  # noqa: E402
from test_math import BINARY, UNARY, apply, measure_ulp, precise  # noqa: E402

CHUNK = 1 << 20


def draw(generator, name):
    """Half are any bits. The rest have the moderate exponents at which the methods change."""
    dtype = np.dtype(harness.TYPES[name])
    values = np.frombuffer(generator.bytes(CHUNK * dtype.itemsize), dtype).copy()
    values[::2] = np.ldexp(
        generator.uniform(-1, 1, CHUNK // 2), generator.integers(-3, 11, CHUNK // 2)
    )
    return np.where(np.isnan(values), dtype.type(np.nan), values)


@np.errstate(all="ignore")
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--millions", type=int, default=1, help="of operands, for each function and type"
    )
    parser.add_argument("options", nargs="*", help="for tile-run, after --")
    arguments = parser.parse_args()
    harness.OPTIONS += arguments.options
    generator, worst = np.random.default_rng(), 0
    for op, reference in (UNARY | BINARY).items():
        errors = {"f32": 0, "f64": 0}
        for name in [*errors] * arguments.millions:
            operands = [draw(generator, name) for _ in range(1 + (op in BINARY))]
            error = measure_ulp(apply(op, name, *operands), reference(*map(precise, operands)))
            errors[name] = np.maximum(errors[name], error)
        print(f"{op:6}", *(f"{name} {error:.2f}" for name, error in errors.items()), flush=True)
        worst = np.max([worst, *errors.values()])
    sys.exit(not worst <= 4)


if __name__ == "__main__":
    main()
