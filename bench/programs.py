"""Writes the small programs that time one op each."""

import re
from collections.abc import Mapping

import numpy as np

from bench.case import Array, example

ELEMENTS = {"?": "i1", "b": "i8", "i": "i32", "l": "i64", "e": "f16", "f": "f32", "d": "f64"}
ELEMENTS |= {"F": "complex<f32>", "D": "complex<f64>"}


def by_rows(body: str, rows: int, arrays: Mapping[str, Array], whole: str = "") -> str:
    """Each block takes `rows` rows of the arrays, the first of which sets the grid.

    Array `x` is %X of type !X. Its rows are the tile %x of type !x: loaded, or stored if `body`
    defines it. The body itself reaches the arrays that are named in `whole`.
    """
    aliases, loads, stores = [], [], []
    for name, array in arrays.items():
        element = ELEMENTS[np.dtype(array.dtype).char]
        rest = "".join(f"{n}x" for n in array.shape[1:])
        aliases += [f"!{name.upper()} = memref<?x{rest}{element}>"]
        aliases += [f"!{name} = tensor<{rows}x{rest}{element}>"]
        place = f"%{name.upper()}[%first{', %c0' * (array.ndim - 1)}]"
        if re.search(rf"%{name}(, %\w+)* =", body):
            stores.append(f"tile.store %{name}, {place} : !{name}, !{name.upper()}")
        elif name not in whole:
            loads.append(f"%{name} = tile.load {place} : !{name.upper()} -> !{name}")
    names = [name.upper() for name in arrays]
    parameters = ", ".join(f"%{n}: !{n}" for n in names)
    constants = ["%c0 = arith.constant 0 : index", f"%rows = arith.constant {rows} : index"]
    lines = [*aliases, f"tile.kernel @op({parameters}) {{", *constants, "%block = tile.block_id 0"]
    lines += ["%first = arith.muli %block, %rows : index", *loads, body, *stores, "tile.return }"]
    lines += [f"func.func @main({parameters}) {{", *constants]
    lines += [f"%count = memref.dim %{names[0]}, %c0 : !{names[0]}"]
    lines += ["%blocks = arith.ceildivsi %count, %rows : index"]
    operands = ", ".join(f"%{n}" for n in names)
    lines += [f"tile.launch @op[%blocks]({operands}) : {operands.replace('%', '!')}", "return }"]
    return "\n".join(lines)


def typed_matmul(operand: str, result: str, replacements: Mapping[str, str] | None = None) -> str:
    """examples/matmul.mlir with other element types."""
    text = example("matmul", replacements).replace("f32", result)
    zero = {"i": "0", "c": "(0.0, 0.0)"}.get(result[0], "0.0")
    array = f"memref<?x?x{result}>"
    text = text.replace("dense<0.0>", f"dense<{zero}>").replace(f"{array}, {array},", "!in, !in,")
    text = re.sub(rf"(%[AB]\b[^:\n]*: ){re.escape(array)}", r"\1!in", text)
    for line in re.findall(r"!in -> tensor<\w+x", text):
        tile = line.removeprefix("!in -> ")
        text = text.replace(f"{line}{result}>", f"{line}{operand}>")
        text = re.sub(
            rf"(tile\.matmul.*){tile}{re.escape(result)}>(.*->)", rf"\1{tile}{operand}>\2", text
        )
    return f"!in = memref<?x?x{operand}>\n{text}"
