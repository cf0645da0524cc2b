"""Random reads and writes, of tiles and of arrays.

In each launch an array has a role, which keeps the blocks from racing:

  read      No block writes it.
  slab      Block n keeps to position n of the first axis.
  band      Block n keeps to BAND rows from row n * BAND.
  free      There is only one block.
  add, max  Blocks only combine into it, in that one way.
"""

from dataclasses import dataclass

import elementwise as ew
import numpy as np
from syntax import list_types
from tiles import combine_all, iota
from tracing import BITS, PARTS, Number, move, where

BAND = 8
OWNED = ("slab", "band", "free")


@dataclass(eq=False)
class Array:
    """An argument of a kernel."""

    name: str
    element: str
    type: str
    role: str

    def __str__(self):
        return self.type


class View:
    """Some elements of a buffer, which is a list that holds its current Number."""

    def __init__(self, buffer, places=None):
        self.buffer = buffer
        whole = buffer[0].value
        self.places = np.arange(whole.size).reshape(whole.shape) if places is None else places

    def locate(self, indices, are_tiles, shape, active=True):
        """The place in the buffer of each element of a tile, or -1."""
        grid, inside, coordinates = np.indices(shape), np.broadcast_to(active, shape), []
        for axis, (index, is_tile) in enumerate(zip(indices, are_tiles, strict=True)):
            walked = axis + len(shape) - len(indices)
            at = np.broadcast_to(index if is_tile or walked < 0 else index + grid[walked], shape)
            inside = inside & (at >= 0) & (at < self.places.shape[axis])
            coordinates.append(at)
        places = np.full(shape, -1)
        places[inside] = self.places[tuple(at[inside] for at in coordinates)]
        return places

    def read(self, places, pad):
        return move(lambda all, one: np.append(all, one)[places], self.buffer[0], pad)

    def write(self, places, values):
        def arrange(old, new):
            old = old.copy()
            for place, source in zip(
                places.flat, np.broadcast_to(new, places.shape).flat, strict=True
            ):
                if place >= 0:
                    old.flat[place] = source
            return old

        self.buffer[0] = move(arrange, self.buffer[0], values)

    def combine(self, state, kind, places, values, element):
        """All that meet in one place count as one op."""
        targets, counts = np.unique(places[places >= 0], return_counts=True)
        if not len(targets):
            return
        order = np.argsort(places, axis=None, stable=True)[-counts.sum() :]
        member = np.arange(-1, counts.max()) < counts[:, None]

        def arrange(old, new):
            rows = np.repeat(old.flat[targets][:, None], member.shape[1], 1)
            rows[:, 1:][member[:, 1:]] = np.broadcast_to(new, places.shape).flat[order]
            return rows

        # They are added one at a time. Each addition may be half a rounding off, and for equal
        # terms all in one direction. The check allows eight times the noise.
        roundings = max(1, counts.max() / 16)
        rows = move(arrange, self.buffer[0], values)
        self.write(targets, combine_all(state, kind, rows, member, element, roundings=roundings))


def zero(element):
    return Number(0 if element in BITS else 0j if element in PARTS else 0.0)


def get_offset(b, most):
    """Most often inside, but on either side too."""
    if b.chance(0.75):
        return b.constant("index", b.random.choice([0, 0, 0, 0, 0, 1, 2, -1, -3, most // 2]))
    position = b.find(lambda v: v in b.positions)
    return ew.binary(b, "mul", position, b.constant("index", b.random.choice([1, 1, most, -1])))


def get_indices(b, shape):
    own = tuple(1 if b.chance(0.3) else n for n in shape)
    element = b.random.choice(["i32", "i32", "index", "i8"])
    if b.chance(0.3):
        return iota(b, element, own)
    return ew.binary(
        b, "remsi" if b.chance(0.3) else "remui", b.get(element, own), b.constant(element, 11, own)
    )


class Address:
    """Where a tile goes in an array or in another tile. Owned coordinates are part of the text."""

    def __init__(self, b, whole, shape, is_indexed=False):
        self.whole, self.shape, self.lines = whole, shape, ""
        self.role = getattr(whole, "role", None)
        rank = 3 if self.role else len(whole.shape)
        self.operands = [get_offset(b, (shape or (1,))[-1]) for _ in range(rank)]
        if self.role and b.chance(0.7):
            self.operands[0] = b.constant("index", 0) if self.role == "free" else b.own
        for axis in range(rank if is_indexed else 0):
            if b.chance(0.45) and not (axis == 0 and self.role == "slab"):
                self.operands[axis] = get_indices(b, shape)
        self.names = [f"${i}" for i in range(rank)]
        self.types = list_types(self.operands)
        if self.role == "slab":
            self.names[0] = b.own.name
        elif self.role == "band":
            self.lead = b.random.randint(0, BAND - (1, 1, *shape)[-2])
            self.names[1] = "%_row"
            self.lines = f"%_band = arith.constant {BAND} : index\n"
            self.lines += f"%_lead = arith.constant {self.lead} : index\n"
            self.lines += f"%_top = arith.muli {b.own.name}, %_band : index\n"
            self.lines += "%_row = arith.addi %_top, %_lead : index\n"
        self.text = f"{whole.name if self.role else f'${rank}'}[{', '.join(self.names)}]"
        self.rank, self.own = rank, b.own
        self.operands += [] if self.role else [whole]
        self.has_mask = is_indexed and b.chance(0.4)
        if self.has_mask:
            self.text += f" mask ${len(self.operands)}"
            self.operands.append(b.get("i1", shape))

    def resolve(self, state, numbers):
        """The view and the places. `numbers` starts with those of the operands."""
        indices = [n.value for n in numbers[: self.rank]]
        if self.role == "slab":
            indices[0] = state.values[self.own].value
        elif self.role == "band":
            indices[1] = state.values[self.own].value * BAND + self.lead
        view = state.arrays[self.whole] if self.role else View([numbers[self.rank]])
        active = numbers[len(self.operands) - 1].value != 0 if self.has_mask else True
        are_tiles = [x.shape is not None for x in self.operands[: self.rank]]
        return view, view.locate(indices, are_tiles, self.shape, active)


def fits(array, shape, is_indexed=False):
    if array.role == "band":
        return not is_indexed and (1, 1, *shape)[-2] <= BAND
    return array.role != "slab" or (1, 1, 1, *shape)[-3] == 1


def pick_array(b, roles, shape, element=None, is_indexed=False):
    found = [a for a in b.arrays if a.role in roles and fits(a, shape, is_indexed)]
    found = [a for a in found if element in (None, a.element)]
    return b.random.choice(found) if found else None


def read(b, whole, shape, is_indexed=False):
    """A load, a slice or a gather; with no shape, an extract."""
    at = Address(b, whole, shape or (), is_indexed)
    result = b.new(whole.element, shape)
    pads = [b.get(whole.element, None)] if b.chance(0.25) else []
    op = "gather" if is_indexed else "load" if at.role else "extract" if shape is None else "slice"
    text = f"{at.lines}=> tile.{op} {at.text} {f'pad ${len(at.operands)}' * len(pads)}"
    text += f" : {whole}{f'[{at.types}]' * is_indexed} -> {result}"

    def meaning(state, *numbers):
        view, places = at.resolve(state, numbers)
        return view.read(places, numbers[-1] if pads else zero(whole.element))

    return b.emit(text, at.operands + pads, result, meaning)


def write(b, x, whole, is_indexed=False):
    """A store, an update, a scatter or an atomic addition."""
    at = Address(b, whole, x.shape, is_indexed)
    kind = "add" if b.chance(0.3) and (at.role or is_indexed) else ""
    if at.role in ("add", "max") or (
        not at.role and is_indexed and x.element not in PARTS and b.chance(0.3)
    ):
        kind = at.role or "max"
    if is_indexed or kind == "max":
        op, types = f"scatter {kind}", f"[{at.types}]" + f" -> {whole}" * (not at.role)
    else:
        op, types = "atomic_add" if kind else "store" if at.role else "update", ""

    def meaning(state, *numbers):
        view, places = at.resolve(state, numbers)
        if at.role == "max":
            state.extremes.append((view, places, numbers[-1], x.element))
        elif kind:
            view.combine(state, kind, places, numbers[-1], x.element)
        else:
            view.write(places, numbers[-1])
        return view.buffer[0]

    text = f"{at.lines}=> tile.{op} ${len(at.operands)}, {at.text} : {x}, {whole}{types}"
    b.emit(text, [*at.operands, x], [] if at.role else b.new(x.element, whole.shape), meaning)


def exchange(b, x):
    """Old values, where they do not depend on the order."""
    array = pick_array(b, OWNED, x.shape, x.element)
    if not array or x.element in PARTS or b.has_gradients:
        return
    at, kind = Address(b, array, x.shape), b.random.choice(["exchange", "add", "max", "min"])

    def meaning(state, *numbers):
        view, places = at.resolve(state, numbers)
        old = view.read(places, zero(x.element))
        if kind == "exchange":
            view.write(places, numbers[-1])
        else:
            view.combine(state, kind, places, numbers[-1], x.element)
        return old

    text = f"{at.lines}=> tile.atomic {kind} $3, {at.text} : {x}, {array}[{at.types}]"
    b.emit(text, [*at.operands, x], b.new(x.element, x.shape), meaning)


def store(b, x):
    is_indexed = b.chance(0.2)
    roles = (*OWNED, "add", "max")
    array = pick_array(b, roles, x.shape, x.element, is_indexed) or pick_array(
        b, roles, x.shape, None, is_indexed
    )
    if array:
        write(b, b.convert(x, array.element), array, is_indexed)
    return array


def load(b, x):
    is_indexed = b.chance(0.3)
    if array := pick_array(b, ("read", *OWNED), x.shape, None, is_indexed):
        read(b, array, x.shape, is_indexed)


def take(b, x):
    shape = b.pick_shape()[-len(x.shape) :]
    read(b, x, None) if b.chance(0.25) else read(b, x, shape, b.chance(0.4))


def put(b, x):
    write(b, b.get(x.element, b.pick_shape()[-len(x.shape) :]), x, b.chance(0.4))


def access_in_lane(b, lane):
    """A scalar load, store or addition, within the array. Stores go to the lane's own column."""
    array = pick_array(b, ("read", "add", "slab", "free"), ())
    if not array:
        return
    is_own = array.role in OWNED
    if is_own and b.lane_arrays.setdefault("owned", array) is not array:
        return  # Two of them may overlap.
    if b.overlaps and b.lane_arrays.setdefault("only", array) is not array:
        return
    writes = array.role == "add" or (is_own and b.chance(0.6))
    operands = [b.get("index", None) for _ in range(3)]
    names = [
        b.own.name if array.role == "slab" else "%_i0",
        "%_i1",
        lane.name if is_own else "%_i2",
    ]
    text = "%_in = arith.constant true\n"
    for axis, name in enumerate(names):
        text += f"%_a{axis} = arith.constant {axis} : index\n"
        text += f"%_n{axis} = memref.dim {array.name}, %_a{axis} : {array}\n"
        text += f"%_i{axis} = arith.remui ${axis}, %_n{axis} : index\n"
        text += f"%_b{axis} = arith.cmpi ult, {name}, %_n{axis} : index\n"
        text += f"%_in{axis} = arith.andi %_in{axis - 1 if axis else ''}, %_b{axis} : i1\n"
    place = f"{array.name}[{', '.join(names)}]"
    operands.append(b.get(array.element, None))
    if array.role == "add":
        text += f"=> tile.atomic_add $3, {place} : {array.element}, {array}"
    elif writes:
        text += f"=> scf.if %_in2 {{\n  memref.store $3, {place} : {array}\n}}"
    else:
        text += f"=> scf.if %_in2 -> {array.element} {{\n  %_x = memref.load {place} : {array}\n"
        text += (
            f"  scf.yield %_x : {array.element}\n}} else {{\n  scf.yield $3 : {array.element}\n}}"
        )
    own = b.own

    def meaning(state, *numbers):
        view = state.arrays[array]
        sizes = np.maximum(view.places.shape, 1).astype(np.uint64)
        indices = [
            (n.value.astype(np.uint64) % size).astype(int)
            for n, size in zip(numbers, sizes, strict=False)
        ]
        indices[0] = state.values[own].value if array.role == "slab" else indices[0]
        indices[2] = state.values[lane].value if is_own else indices[2]
        places = view.locate(indices, [True] * 3, state.values[lane].value.shape, state.active)
        if array.role == "add":
            return view.combine(state, "add", places, numbers[3], array.element)
        if writes:
            return view.write(places, numbers[3])
        return where(places >= 0, view.read(places, zero(array.element)), numbers[3])

    b.emit(text, operands, [] if writes else b.new(array.element), meaning)


OPS = {store: 6, load: 3, take: 3, put: 2.5, exchange: 0.7}
