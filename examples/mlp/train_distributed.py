"""Trains network.mlir as a PyTorch op, on as many processes and machines as torchrun starts.

torchrun --nproc-per-node 2 examples/mlp/train_distributed.py
"""

import argparse
import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np
import tile_dialect
import torch
from tile_dialect.torch import custom_op
from torch.nn.parallel import DistributedDataParallel
from train import BATCH, load_picture, make_batches, make_parameters, read_program


class Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, parameters: torch.Tensor, target: tile_dialect.Target) -> None:
        super().__init__()
        module = tile_dialect.compile(
            read_program("f32"),
            target,
            entry="evaluate",
            gradients=True,
            device=parameters.device.index or 0,
        )
        # It writes the loss, and no prediction if that array is empty.
        self.evaluate = custom_op("mlp::evaluate", module.evaluate, lambda *_: [(), (0, 0, 3)])
        self.weights = torch.nn.Parameter(parameters)

    def forward(self, picture: torch.Tensor, pixels: torch.Tensor) -> Any:
        return self.evaluate(self.weights, picture, pixels)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--output", type=Path, default=Path("weights.npy"))
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun")
    if BATCH % int(os.environ["WORLD_SIZE"]) != 0:
        parser.error(f"the number of processes must divide the batch of {BATCH}")
    on_gpu = options.target == "cuda"
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
    rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()

    # All processes draw the same batches, and each takes its share.
    generator = np.random.default_rng(0)
    picture = torch.from_numpy(load_picture(None)).to(device)
    parameters = torch.tensor(make_parameters(generator), dtype=torch.float32, device=device)
    network = DistributedDataParallel(Network(parameters, options.target))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for step, batch in enumerate(itertools.islice(make_batches(generator), options.steps), 1):
        optimiser.zero_grad()
        loss = network(picture, torch.from_numpy(batch).chunk(ranks)[rank].to(device))
        loss.backward()
        optimiser.step()
        if step % 200 == 0 or step == options.steps:
            total = loss.detach().clone()
            torch.distributed.all_reduce(total)
            if rank == 0:
                print(f"step {step}: loss {total / ranks:.5f}", flush=True)
    if rank == 0:
        np.save(options.output, network.module.weights.detach().cpu().numpy())
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
