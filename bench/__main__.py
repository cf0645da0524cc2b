"""Prints one table: our time, each peer's, the ratio to the fastest, and the share of the limit."""

import argparse
import contextlib
import math
import os
import re
import statistics
import tempfile
from pathlib import Path

from bench import interfaces, workloads
from bench.case import Group
from bench.measure import LIMIT, Ours, Peers, Row, list_cases

PEERS = ("NumPy", "PyTorch", "torch.compile", "JAX", "FFTW", "Warp")
LAYER_MEAN = "layers, geometric mean"
HEADINGS = (
    *("Workload", "Threads", "tile", *PEERS),
    *("Ratio", "Goal", "Of limit", "Met", "Compile", "Peak MiB"),
)


def print_line(cells: tuple[str, ...]) -> None:
    rest = (c.rjust(max(len(h), 6)) for c, h in zip(cells[1:], HEADINGS[1:], strict=True))
    print("|", " | ".join((cells[0].ljust(49), *rest)), "|", flush=True)


def format_time(milliseconds: float) -> str:
    return f"{milliseconds:.3g}" if milliseconds < 999 else f"{milliseconds:.0f}"


def measure(row: Row, peers: Peers, options: argparse.Namespace) -> float:
    """Prints the row, and returns its ratio."""
    case = row.load()
    names = [name for name in case.peers if name not in options.skip]
    with tempfile.TemporaryDirectory() as folder:
        ours = Ours(case, Path(folder), peers.cores)
        # In turns, so that a slow spell of the machine falls on all alike.
        rounds: dict[str, list[float]] = {name: [] for name in ("tile", *names, LIMIT)}
        for turn in range(options.rounds):
            # A peer that took twice as long as another will not be the fastest.
            best = min(rounds[name][0] for name in names) if turn and names else 0
            timed = [name for name in names if not turn or rounds[name][0] < 2 * best] + [LIMIT]
            for name in timed if case.times_compile or not turn else ():
                peers.prepare(name, row, Path(folder))
            rounds["tile"].append(ours.time())
            for name in timed:
                rounds[name].append(peers.time(name))
    times = {name: statistics.median(figures) for name, figures in rounds.items()}
    ratio = min((times[name] for name in names), default=float("nan")) / times["tile"]
    share = times[LIMIT] / times["tile"]
    at_memory_speed = case.flops is None and share >= 1 / 1.1
    print_line(
        (
            case.name,
            str(len(peers.cores)),
            *(format_time(times[name]) if name in times else "" for name in ("tile", *PEERS)),
            f"{ratio:.2f}",
            f"{case.goal:g}",
            "" if math.isnan(share) else f"{share:.0%}",
            "yes" if ratio >= case.goal else "memory" if at_memory_speed else "NO",
            f"{ours.compile_ms:.0f}",
            f"{ours.peak_mib:.0f}",
        )
    )
    return ratio


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("rows", nargs="?", default="", help="a pattern for the rows to run")
    parser.add_argument(
        "--threads",
        type=int,
        nargs="+",
        choices=range(1, len(cores) + 1),
        default=sorted({1, len(cores)}),
    )
    parser.add_argument("--rounds", type=int, default=3, help="each time is a median over these")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of rows")
    parser.add_argument("--skip", nargs="+", choices=PEERS, default=[], help="peers to leave out")
    parser.add_argument(
        "--tables", nargs="+", type=Group, default=list(Group), help="core, widened, layers or ops"
    )
    options = parser.parse_args()

    if re.search(options.rows, "interfaces"):
        interfaces.main()
        print()
    print("Times are in milliseconds. A ratio above 1 means that tile is the fastest.\n")
    print_line(HEADINGS)
    print_line((":---", *["---:"] * (len(HEADINGS) - 1)))
    for threads in options.threads:
        with contextlib.closing(Peers(cores[:threads])) as peers:
            for group in options.tables:
                ratios = [
                    measure(Row(workload, index, options.scale), peers, options)
                    for workload in workloads.NAMES
                    for index, case in enumerate(list_cases(workload, options.scale))
                    if case.group is group and re.search(options.rows, case.name)
                ]
                if ratios and group is Group.LAYERS:
                    mean = f"{statistics.geometric_mean(ratios):.2f}"
                    blanks = [""] * (len(PEERS) + 1)
                    print_line((LAYER_MEAN, str(threads), *blanks, mean, "1.5", *[""] * 4))


if __name__ == "__main__":
    main()
