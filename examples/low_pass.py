"""Filters a noisy sine with low_pass.mlir and plots it."""

import argparse
from pathlib import Path

import numpy as np
import tile_dialect
from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutoff", type=int, default=8, help="the highest frequency to keep")
    parser.add_argument("--output", default="low_pass.png")
    options = parser.parse_args()

    clean = np.sin(2 * np.pi * 4 * np.arange(512) / 512)
    noisy = clean + np.random.default_rng(0).normal(0, 0.4, 512)
    module = tile_dialect.compile(Path(__file__).resolve().with_name("low_pass.mlir"))
    filtered = np.empty_like(noisy)
    module.main(noisy, options.cutoff, filtered)

    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(noisy, color="0.75", linewidth=0.8, label="noisy")
    axes.plot(clean, color="black", linestyle="dashed", linewidth=1, label="sine")
    axes.plot(filtered, linewidth=2, label="filtered")
    axes.set(xlabel="sample", title=f"Frequencies up to {options.cutoff}")
    axes.legend(loc="upper right")
    figure.savefig(options.output)
    before, after = (np.sqrt(np.mean((x - clean) ** 2)) for x in (noisy, filtered))
    print(f"The noise fell from {before:.3f} to {after:.3f} RMS. See {options.output}.")


if __name__ == "__main__":
    main()
