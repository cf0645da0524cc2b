"""Checks random programs until told to stop, and shrinks those that fail."""

import argparse
import collections
import functools
import itertools
import multiprocessing
import random
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "Execution"))

import checking  # noqa: E402
import shrinking  # noqa: E402


def try_seed(seed, options):
    expectation = checking.draw(seed)
    outcome = checking.check(expectation, options.target)
    if outcome.is_fault():
        if not options.no_shrink:
            expectation, outcome = shrinking.shrink(expectation, outcome, options.target)
        shrinking.save(expectation, outcome, options.out / str(seed))
    return seed, outcome, expectation.program.form is not None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu", help="as tile-run takes it")
    parser.add_argument("--first", type=int, default=random.randrange(10**9), help="the first seed")
    parser.add_argument("--count", type=int, help="how many programs")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="for the failures")
    options = parser.parse_args()

    end, counts, faults = time.monotonic() + options.seconds, collections.Counter(), 0
    seeds = range(options.first, options.first + (options.count or 10**7))
    print(f"From seed {options.first}", flush=True)
    with multiprocessing.Pool(options.jobs) as pool:
        results = pool.imap_unordered(functools.partial(try_seed, options=options), seeds)
        for seed, outcome, has_gradients in itertools.takewhile(
            lambda _: time.monotonic() < end, results
        ):
            counts.update([outcome.kind] + ["with gradients"] * has_gradients)
            faults += outcome.is_fault()
            if outcome.kind != "agrees":
                place = options.out / str(seed) if outcome.is_fault() else seed
                print(
                    f"{place}: {outcome.kind}: {outcome.detail[:300].partition(chr(10))[0]}",
                    flush=True,
                )
    print(", ".join(f"{kind}: {count}" for kind, count in counts.most_common()))
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
