"""Trains network.mlir on a photograph, and draws the result."""

import argparse
import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tile_dialect
from matplotlib import cbook
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageOps

Array = NDArray[Any]
SIDE = 512
BATCH = 1024
# The steps of one call, after which the script reports.
ROUND = 2000


def load_picture(path: Path | None) -> Array:
    """The middle square of a photograph, as colours from 0 to 1."""
    source = path or cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    with Image.open(str(source)) as file:
        picture = ImageOps.exif_transpose(file)
        if picture.mode.startswith("I;16"):
            picture = picture.point(lambda level: level / 257)
        return np.asarray(ImageOps.fit(picture.convert("RGB"), (SIDE, SIDE)), np.float32) / 255


def make_parameters(generator: np.random.Generator) -> Array:
    """Each layer has 32 inputs. Without a higher bias, the last ReLU often starts dead."""
    parameters: Array = generator.uniform(-1, 1, (103, 32)) / np.sqrt(32)
    parameters[102] += 0.5
    return parameters


def make_batches(generator: np.random.Generator) -> Iterator[Array]:
    """All pixels, over and over, in a new order each time."""
    while True:
        yield from generator.permutation(SIDE * SIDE).astype(np.int32).reshape(-1, BATCH)


def read_program(real: str) -> str:
    text = Path(__file__).resolve().with_name("network.mlir").read_text()
    return text.replace("!real = f16", f"!real = {real}")


class Network:
    def __init__(self, real: str, parameters: Array, picture: Array) -> None:
        self.module = tile_dialect.compile(read_program(real))
        self.parameters = parameters.astype({"f16": np.float16, "f32": np.float32}[real])
        self.moments = np.zeros((2, *parameters.shape), np.float32)
        self.picture = picture
        self.steps = 0

    def train(self, batches: Array) -> Array:
        """Takes a step for each row of pixel numbers, and returns their losses."""
        losses = np.zeros(len(batches), np.float32)
        self.module.train(self.parameters, self.moments, self.picture, batches, losses, self.steps)
        self.steps += len(batches)
        return losses

    def predict(self) -> tuple[float, Array]:
        """The loss over the whole picture, and the learned colours."""
        pixels = np.arange(SIDE * SIDE, dtype=np.int32)
        loss, colours = np.zeros((), np.float32), np.zeros_like(self.picture)
        self.module.evaluate(self.parameters, self.picture, pixels, loss, colours)
        return float(loss), colours


def draw(picture: Array, learned: Array, losses: Array, path: Path) -> None:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    for axes, colours, title in ((left, picture, "Photograph"), (middle, learned, "Learned")):
        axes.imshow(colours.clip(0, 1))
        axes.set(title=title, xticks=[], yticks=[])
    right.semilogy(losses, linewidth=0.5)
    right.set(title="Mean squared error of each batch", xlabel="step")
    right.locator_params(axis="x", nbins=5)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", type=Path, help="default: matplotlib's sample")
    parser.add_argument("--real", choices=("f16", "f32"), default="f16", help="the weights' type")
    parser.add_argument("--steps", type=int, default=20000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("mlp.png"))
    options = parser.parse_args()
    if options.steps < 1 or options.seed < 0:
        parser.error("--steps must be at least 1, and --seed at least 0")
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")
    try:
        picture = load_picture(options.photograph)
    except OSError as error:
        parser.error(f"cannot read the photograph: {error}")

    generator = np.random.default_rng(options.seed)
    network = Network(options.real, make_parameters(generator), picture)
    batches = make_batches(generator)
    losses = []
    start = time.perf_counter()
    while left := options.steps - network.steps:
        losses.append(network.train(np.array(list(itertools.islice(batches, min(left, ROUND))))))
        seconds = time.perf_counter() - start
        print(
            f"step {network.steps}: loss {losses[-1][-100:].mean():.5f}, {seconds:.1f} s",
            flush=True,
        )
    loss, learned = network.predict()
    draw(picture, learned, np.concatenate(losses), options.output)
    print(
        f"The loss is {loss:.5f}, against a variance of {picture.var():.5f}. See {options.output}."
    )


if __name__ == "__main__":
    main()
