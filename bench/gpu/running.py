"""Runs a row through tile-run, and checks the values against f64."""

import json
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.case import ROOT
from bench.gpu.rows import Row, Tensor

TILE_RUN = Path(os.environ.get("TILE_BIN", ROOT / "build/bin")) / "tile-run"


def widen(value: Any) -> Any:
    if not torch.is_tensor(value) or not (value.is_floating_point() or value.is_complex()):
        return value
    return value.detach().to(torch.complex128 if value.is_complex() else torch.float64)


def save(path: Path, tensor: Tensor) -> None:
    """NumPy has no bf16, so tile-run takes and gives its bits as uint16."""
    bits = tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor
    np.save(path, bits.cpu().numpy())


def load(path: Path, device: str) -> Tensor:
    tensor = torch.from_numpy(np.load(path))
    return (tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor).to(device)


class Trial:
    """A row with its arrays, on `device` and as files in `folder`."""

    def __init__(self, row: Row, device: str, folder: Path) -> None:
        self.row, self.device, self.folder = row, device, folder
        torch.manual_seed(0)
        with torch.device(device):
            self.inputs = [torch.randn(shape, dtype=row.dtype) for shape in row.inputs]
            self.inputs += row.arguments() if row.arguments else []
        reference = next(iter(row.peers.values()))
        output = reference(*self.inputs)
        self.cotangent = torch.randn_like(output)
        self.expected = self.make_step(reference, list(map(widen, self.inputs)))()
        self.arguments = self.inputs if row.arguments else [*self.inputs, torch.zeros_like(output)]
        self.options = self.write_files()

    def make_step(self, peer: Callable[..., Tensor], inputs: Sequence[Any]) -> Callable[[], Any]:
        """The step gives the output, and then any gradients."""
        if not self.row.gradients:
            return lambda: [peer(*inputs)]
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        cotangent = self.cotangent.to(leaves[0].dtype)

        def step() -> list[Tensor]:
            output = peer(*leaves)
            return [output.detach(), *torch.autograd.grad(output, leaves, cotangent)]

        return step

    def write_files(self) -> list[str]:
        (self.folder / "program.mlir").write_text(self.row.program)
        options = ["program.mlir", f"--entry={self.row.entry}", *self.row.options]
        for i, value in enumerate(self.arguments):
            if torch.is_tensor(value):
                save(self.folder / f"in{i}.npy", value)
                last = i
            options.append(f"--arg=in{i}.npy" if torch.is_tensor(value) else f"--arg={value}")
        options.append(f"--save={last}=out0.npy")
        if self.row.gradients:
            save(self.folder / "seed.npy", self.cotangent)
            options.append(f"--cotangent={last}=seed.npy")
            options += [f"--save-grad={i}=out{i + 1}.npy" for i in range(last)]
        return options

    def count_least_bytes(self) -> int:
        """Each array moves once: the inputs, the output, any cotangent and any gradients."""
        return sum(int(a.nbytes) for a in self.arguments) * (1 + self.row.gradients)

    def check(self, results: Sequence[Tensor]) -> None:
        allowed = self.row.roundings * torch.finfo(self.row.dtype).eps
        for actual, expected in zip(results, self.expected, strict=True):
            difference = widen(actual[: len(expected)]) - expected
            error = float(difference.abs().max() / expected.abs().max())
            if not error <= allowed:
                raise ValueError(f"an error of {error:.2g}, where {allowed:.2g} is allowed")

    def run(self, *options: str) -> Any:
        """Checks the results, and gives the JSON that tile-run prints, if any."""
        command = [str(TILE_RUN), *self.options, *options]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip())
        self.check(
            [load(self.folder / f"out{i}.npy", self.device) for i in range(len(self.expected))]
        )
        return json.loads(done.stdout or "{}")
