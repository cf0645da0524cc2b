"""Writes docs/benchmarks.md and its chart from what the benchmark has printed.

A row that comes again replaces the earlier one.
"""

import argparse
import fileinput
from collections.abc import Iterable, Iterator
from pathlib import Path

import matplotlib.pyplot as plt

from bench import workloads
from bench.__main__ import HEADINGS, LAYER_MEAN, PEERS
from bench.case import ROOT, Case, Group
from bench.measure import list_cases

Cells = dict[str, str]
# By name, the rows for each number of threads.
Results = dict[str, dict[int, Cells]]

TITLES = {
    Group.CORE: "Core workloads",
    Group.WIDENED: "Other sizes, tiles, types and layouts",
    Group.LAYERS: "Layers",
    Group.OPS: "Single ops",
}
INTRODUCTION = """# Benchmark results

`make bench-report` writes this page. [The method, the machine and the columns](performance.md) have
their own. Times are in milliseconds, and a ratio in bold misses its goal.

![Each row's ratio to its fastest peer](benchmarks.svg)
"""


def read_results(lines: Iterable[str]) -> Results:
    results: Results = {}
    for line in lines:
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) == len(HEADINGS) and cells[1].isdigit():
            row = dict(zip(HEADINGS, cells, strict=True))
            results.setdefault(cells[0], {})[int(cells[1])] = row
    return results


def format_times(row: Cells) -> list[str]:
    timed = [name for name in PEERS if row[name]]
    fastest = min(timed, key=lambda name: float(row[name]), default="")
    ratio = f"**{row['Ratio']}**" if row["Met"] == "NO" else row["Ratio"]
    return [row["tile"], f"{fastest} {row.get(fastest, '')}".strip(), ratio, row["Of limit"]]


def format_table(names: list[str], results: Results, counts: list[int]) -> Iterator[str]:
    headings = ["Workload", "Goal"]
    for count in counts:
        headings += [
            f"tile, {count} thread{'s' * (count > 1)}",
            "Fastest peer",
            "Ratio",
            "Of limit",
        ]
    table = [[*headings, "Compile", "Peak MiB"], [":---"] + ["---:"] * (len(headings) + 1)]
    for name in names:
        first = results[name][counts[0]]
        times = [cell for count in counts for cell in format_times(results[name][count])]
        table.append([name, first["Goal"], *times, first["Compile"], first["Peak MiB"]])
    return (f"| {' | '.join(cells)} |" for cells in table)


def draw(cases: dict[str, list[Case]], results: Results, counts: list[int], path: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tile"}
    figure, panels = plt.subplots(1, len(counts), figsize=(10, 5), sharey=True, squeeze=False)
    for panel, count in zip(panels[0], counts, strict=True):
        for group, title in TITLES.items():
            points = [
                (float(results[case.name][count]["Ratio"]), y + 0.3 * (group is Group.WIDENED))
                for y, rows in enumerate(cases.values())
                for case in rows
                if case.group is group
            ]
            panel.plot(*zip(*points, strict=True), "o", markersize=4, alpha=0.7, label=title)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_xscale("log")
        ticks = [0.5, 1, 2, 4, 8, 16, 32]
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.set_xlabel(f"Times the fastest peer's speed, {count} thread{'s' * (count > 1)}")
    first = panels[0][0]
    first.set_yticks(range(len(cases)), [name.replace("_", " ") for name in cases])
    first.invert_yaxis()
    figure.legend(*first.get_legend_handles_labels(), loc="upper center", ncols=4, frameon=False)
    figure.tight_layout(rect=(0, 0, 1, 0.94))
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.report", description=__doc__)
    parser.add_argument("files", nargs="+", help="the output of whole runs, or of parts")
    results = read_results(fileinput.input(parser.parse_args().files))
    counts = sorted({count for rows in results.values() for count in rows})
    cases = {name: list_cases(name, 1) for name in workloads.NAMES}
    everything = [case for rows in cases.values() for case in rows]
    for case in everything:
        if sorted(results.get(case.name, ())) != counts:
            parser.error(f"the files lack a result for {case.name!r}")
    lines = [INTRODUCTION]
    for group, title in TITLES.items():
        names = [case.name for case in everything if case.group is group]
        names += [LAYER_MEAN] * (group is Group.LAYERS)
        lines += [f"## {title}", "", *format_table(names, results, counts), ""]
    (ROOT / "docs/benchmarks.md").write_text("\n".join(lines))
    draw(cases, results, counts, ROOT / "docs/benchmarks.svg")


if __name__ == "__main__":
    main()
