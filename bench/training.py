"""Trains the image network beside PyTorch in f32, from the same weights and batches."""

import itertools
import statistics
import sys

import numpy as np

from bench.case import Array
from bench.network import get_loss
from examples.mlp.train import SIDE, Network, load_picture, make_batches, make_parameters

STEPS = 20000
SEEDS = (0, 1, 2)


def train_in_torch(initial: Array, picture: Array, batches: Array) -> tuple[Array, float]:
    """The first gradient, and the last loss over the whole picture."""
    import torch

    torch.set_num_threads(1)
    parameters = torch.tensor(initial, dtype=torch.float32, requires_grad=True)
    image = torch.from_numpy(picture)
    optimiser = torch.optim.Adam([parameters], lr=0.01)
    first = None
    for pixels in torch.from_numpy(batches):
        optimiser.zero_grad()
        get_loss(torch, parameters, image, pixels).backward()
        first = parameters.grad.clone() if first is None else first
        optimiser.step()
    whole = get_loss(torch, parameters.detach(), image, torch.arange(SIDE * SIDE))
    return np.asarray(first), float(whole)


def train_in_tile(real: str, initial: Array, picture: Array, batches: Array) -> tuple[Array, float]:
    network = Network(real, initial, picture)
    network.train(batches[:1])
    # After one step, Adam's first moment is a tenth of the gradient.
    first = 10 * network.moments[0]
    network.train(batches[1:])
    return first, network.predict()[0]


def main() -> None:
    picture = load_picture(None)
    print(f"The picture's variance is {picture.var():.5f}.\n")
    print("| Seed | PyTorch f32 | tile f32 | tile f16 | First gradient, f32 | f16 |")
    print("|---|---:|---:|---:|---:|---:|")
    rows = []
    for seed in SEEDS:
        generator = np.random.default_rng(seed)
        # All three start from weights that f16 can hold.
        initial = make_parameters(generator).astype(np.float16)
        batches = np.array(list(itertools.islice(make_batches(generator), STEPS)))
        expected, loss = train_in_torch(initial, picture, batches)
        ours = [train_in_tile(real, initial, picture, batches) for real in ("f32", "f16")]
        errors = [np.linalg.norm(g - expected) / np.linalg.norm(expected) for g, _ in ours]
        rows.append([loss, *(final for _, final in ours)])
        cells = [*(f"{x:.5f}" for x in rows[-1]), *(f"{error:.1e}" for error in errors)]
        print(f"| {seed} | {' | '.join(cells)} |", flush=True)
        if errors[0] > 1e-4 or errors[1] > 1e-3 or max(rows[-1]) > picture.var() / 5:
            sys.exit("the first gradient or the final loss is off")
    means = [statistics.mean(column) for column in zip(*rows, strict=True)]
    print(f"| Mean | {' | '.join(f'{x:.5f}' for x in means)} | | |")
    if any(abs(mean / means[0] - 1) > 0.15 for mean in means):
        sys.exit("a mean loss is more than 15% from PyTorch's")


if __name__ == "__main__":
    main()
