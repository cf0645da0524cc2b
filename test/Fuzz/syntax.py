"""Programs as trees, in which each statement knows its text and its meaning."""

import itertools
import re
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from harness import tile
from tracing import BITS, PARTS, Number


@dataclass(eq=False)
class Value:
    name: str
    element: str
    # None for a scalar.
    shape: tuple | None = None

    def __str__(self):
        """Its type."""
        return get_type(self.element, self.shape)


def get_type(element, shape):
    return element if shape is None else tile(shape, element)


def list_types(values):
    return ", ".join(map(str, values))


@dataclass(eq=False)
class Statement:
    """In `text`, $0 is an operand, ^0 a region, and %_x a name of its own. The results belong to
    the op after `=>`, or else to the only one. `meaning` takes a State and the operands' Numbers.
    """

    text: str
    operands: list
    results: list
    meaning: object
    regions: list = field(default_factory=list)
    # Whether the program must keep it.
    is_needed: bool = False

    def render(self, serial):
        names = ", ".join(result.name for result in self.results)
        text = self.text if "=>" in self.text else f"=> {self.text}"
        text = text.replace("=> ", f"{names} = " if names else "").replace(
            "%_", f"%s{next(serial)}_"
        )
        text = re.sub(r"\$(\d+)", lambda m: self.operands[int(m[1])].name, text)
        return re.sub(r"\^(\d)", lambda m: self.regions[int(m[1])].render(serial), text)


@dataclass(eq=False)
class Block:
    arguments: list
    statements: list = field(default_factory=list)

    def render(self, serial):
        lines = "\n".join(s.render(serial) for s in self.statements)
        return "\n" + re.sub(r"(?m)^", "  ", lines) + "\n"

    def run(self, state, *arguments):
        """Returns what the last statement gives."""
        state.values.update(zip(self.arguments, arguments, strict=True))
        results = ()
        for statement in self.statements:
            results = statement.meaning(state, *(state.values[x] for x in statement.operands))
            results = [results] if isinstance(results, Number) else results or ()
            state.values.update(zip(statement.results, results, strict=False))
        return results

    def walk(self):
        """Pairs of a block and a statement in it, outer ones first."""
        for statement in list(self.statements):
            yield self, statement
            for region in statement.regions:
                yield from region.walk()


def make_constant(result, number):
    """A statement that gives each element of `result` the same number."""
    element = result.element
    if element in BITS:
        number = -(number & 1) if element == "i1" else number
        literal = ["false", "true"][number] if element == "i1" else str(number)
    else:
        number = complex(number) if element in PARTS else float(number)
        literal = f"({number.real}, {number.imag})" if element in PARTS else str(number)
    if result.shape is not None:
        text = f"arith.constant dense<{literal}> : {result}"
    elif element in PARTS:
        parts = f"{number.real} : {PARTS[element]}, {number.imag} : {PARTS[element]}"
        text = f"complex.constant [{parts}] : {element}"
    else:
        text = f"arith.constant {literal}" + f" : {element}" * (element != "i1")
    return Statement(text, [], [result], lambda _: Number(np.full(result.shape or (), number)))


class Builder:
    """Appends statements to the innermost open block, and knows the values in scope."""

    def __init__(self, random):
        self.random = random
        self.serial = itertools.count()
        self.block = None
        self.scope = []
        self.depth = 0
        # In the region of a map, or of lanes, each scalar stands for a whole array.
        self.region = None

    def chance(self, share):
        return self.random.random() < share

    def new(self, element, shape=None):
        return Value(f"%v{next(self.serial)}", element, shape)

    def emit(self, text, operands, results, meaning, regions=(), is_needed=False):
        results = [results] if isinstance(results, Value) else list(results)
        statement = Statement(text, list(operands), results, meaning, list(regions), is_needed)
        self.block.statements.append(statement)
        self.scope += results
        return results[0] if results else None

    def constant(self, element, number, shape=None):
        statement = make_constant(self.new(element, shape), number)
        self.block.statements.append(statement)
        return statement.results[0]

    def finish(self, terminator, values):
        names = ", ".join(f"${i}" for i in range(len(values)))
        text = f"{terminator} {names} : {list_types(values)}" if values else terminator
        self.emit(text, values, [], lambda _, *numbers: numbers, is_needed=True)

    @contextmanager
    def open(self, arguments, region=None, is_isolated=False):
        saved = self.block, self.scope, self.region
        self.block = Block(list(arguments))
        self.region = region or self.region
        visible = [
            v for v in self.scope if not is_isolated and not (region and v.shape is not None)
        ]
        self.scope = [*visible, *arguments]
        self.depth += 1
        yield self.block
        self.depth -= 1
        self.block, self.scope, self.region = saved

    def find(self, matches):
        """A value in scope, most often a recent one; None if none matches."""
        found = [value for value in self.scope if matches(value)]
        if not found:
            return None
        return found[-1] if self.chance(0.55) else self.random.choice(found[-6:] + found)
