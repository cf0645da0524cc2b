"""Entry points as PyTorch ops, for autograd and torch.compile."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tile_dialect import ArgumentError, EntryPoint, Parameter

__all__ = ["custom_op"]

Shape = Sequence[int]
_SCALARS = {"bool": "bool", "int": "SymInt", "float": "float", "bfloat": "float"}


def note_write(tensor: torch.Tensor) -> bool:
    """Tells autograd that a tensor is about to change. Returns False if it must not."""
    if tensor.requires_grad and torch.is_grad_enabled():
        return False
    torch.autograd.graph.increment_version(tensor)
    return True


def _spell(parameters: Sequence[Parameter]) -> list[str]:
    return [
        "Tensor" if p.is_array else _SCALARS.get(p.dtype.rstrip("0123456789"), "Scalar")
        for p in parameters
    ]


def _make_schema(inputs: list[str], outputs: int) -> str:
    results = "Tensor" if outputs == 1 else f"({', '.join(['Tensor'] * outputs)})"
    return f"({', '.join(f'{kind} x{i}' for i, kind in enumerate(inputs))}) -> {results}"


def _arrange(value: Any, parameter: Parameter) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    value = value.resolve_conj().resolve_neg()
    return value if parameter.takes_any_view else value.contiguous()


def _unwrap(tensors: Sequence[torch.Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


class _Op:
    """Numbers here are positions among the entry point's parameters."""

    def __init__(
        self,
        entry: EntryPoint,
        shapes: Callable[..., Sequence[Shape]],
        grid: Callable[..., Shape] | None,
    ) -> None:
        self.entry, self.shapes, self.grid = entry, shapes, grid
        self.parameters = entry.parameters
        self.inputs = [i for i, p in enumerate(self.parameters) if not p.writes]
        self.outputs = [i for i, p in enumerate(self.parameters) if p.writes]
        arrays = [i for i in self.inputs if self.parameters[i].is_array]
        if entry.results or not self.outputs or not arrays:
            raise ArgumentError(
                f"@{entry.name} cannot be an op: it must only read an array, write another, and "
                "return nothing"
            )
        if entry.is_kernel != (grid is not None):
            raise ArgumentError("a kernel needs `grid`, and a host function takes none")
        try:
            self.adjoint = entry.module.find(f"{entry.name}_backward")
        except ArgumentError as error:
            raise ArgumentError(f"an op needs a module with gradients=True, but {error}") from None
        if self.adjoint.primal != entry.name:
            raise ArgumentError(f"@{self.adjoint.name} is the program's own, not the generated one")
        self.differentiated = [i for i in arrays if i in self.adjoint.wanted]

    def make_outputs(self, *inputs: Any, fill: Any = torch.zeros) -> dict[int, torch.Tensor]:
        device = next(x.device for x in inputs if isinstance(x, torch.Tensor))
        shapes = self.shapes(*inputs)
        if len(shapes) != len(self.outputs) or not all(isinstance(s, Sequence) for s in shapes):
            raise ArgumentError(f"`shapes` must give a list of {len(self.outputs)} shapes")
        return {
            i: fill(shape, dtype=getattr(torch, self.parameters[i].dtype), device=device)
            for i, shape in zip(self.outputs, shapes, strict=True)
        }

    def gather(self, inputs: Sequence[Any]) -> list[Any]:
        given = dict(zip(self.inputs, inputs, strict=True)) | self.make_outputs(*inputs)
        return [_arrange(given[i], parameter) for i, parameter in enumerate(self.parameters)]

    def forward(self, *inputs: Any) -> Any:
        arguments = self.gather(inputs)
        self.entry(*arguments, grid=self.grid(*inputs) if self.grid else None)
        return _unwrap([arguments[i] for i in self.outputs])

    def describe_forward(self, *inputs: Any) -> Any:
        return _unwrap(list(self.make_outputs(*inputs, fill=torch.empty).values()))

    def backward(self, *values: Any) -> Any:
        """Takes the inputs, and then a cotangent for each float output."""
        inputs, cotangents = values[: len(self.inputs)], values[len(self.inputs) :]
        arguments, adjoint = self.gather(inputs), self.adjoint
        grid = [*(self.grid(*inputs) if self.grid else ()), 1, 1, 1]
        if any(extent != 1 for extent in grid[adjoint.grid_axes :]):
            raise ArgumentError(f"the grid has an axis that @{self.entry.name} does not use")
        seeds = map(_arrange, cotangents, (self.parameters[i] for i in adjoint.seeded))
        gradients = {
            i: cotangents[0].new_empty(
                getattr(arguments[i], "shape", ()), dtype=getattr(torch, self.parameters[i].dtype)
            )
            for i in adjoint.wanted
        }
        adjoint(*grid[: adjoint.grid_axes], *arguments, *seeds, *gradients.values())
        return _unwrap([gradients[i] for i in self.differentiated])

    def describe_backward(self, *values: Any) -> Any:
        primals = (values[self.inputs.index(i)] for i in self.differentiated)
        return _unwrap([x.new_empty(x.shape) for x in primals])


def custom_op(
    name: str,
    entry: EntryPoint,
    shapes: Callable[..., Sequence[Shape]],
    grid: Callable[..., Shape] | None = None,
) -> Callable[..., Any]:
    """Registers an entry point, and its generated adjoint, as the op "namespace::name".

    The op takes the parameters that the entry point only reads, and returns the arrays that it
    writes, which start as zeros. From the op's inputs, `shapes` gives the shape of each of those
    arrays, and `grid` the grid of a kernel.
    """
    op = _Op(entry, shapes, grid)
    inputs = _spell([op.parameters[i] for i in op.inputs])

    def register(label: str, run: Any, describe: Any, kinds: list[str], outputs: int) -> Any:
        schema = _make_schema(kinds, outputs)
        defined = torch.library.custom_op(label, run, mutates_args=(), schema=schema)
        defined.register_fake(describe)
        return defined

    forward = register(name, op.forward, op.describe_forward, inputs, len(op.outputs))
    kinds = inputs + ["Tensor"] * len(op.adjoint.seeded)
    backward = op.differentiated and register(
        f"{name}_backward", op.backward, op.describe_backward, kinds, len(op.differentiated)
    )

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in inputs))
        ctx.scalars = [None if isinstance(x, torch.Tensor) else x for x in inputs]

    def differentiate(ctx: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        given = [s if t is None else t for t, s in zip(ctx.saved_tensors, ctx.scalars, strict=True)]
        seeds = [cotangents[op.outputs.index(i)] for i in op.adjoint.seeded]
        found = backward(*given, *seeds) if backward else ()
        found = found if isinstance(found, tuple) else (found,)
        gradients = dict(zip(op.differentiated, found, strict=True))
        return tuple(gradients.get(i) for i in op.inputs)

    forward.register_autograd(differentiate, setup_context=save)
    return forward  # type: ignore[no-any-return]
