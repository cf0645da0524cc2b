"""Whole random programs: buffers, their views, kernels, and the host function."""

import itertools
import random
from dataclasses import dataclass

import elementwise as ew
import memory
import numpy as np
import regions
import tiles
from harness import COMPLEX, FLOATS, INTEGERS, TYPES
from memory import Array, View
from syntax import Builder, Value
from tracing import BITS, PARTS, Arithmetic, Number, move, wrap

EXTENTS = [1, 2, 3, 4, 5, 7, 8, 8, 10, 16, 16, 17, 32, 33, 37, 64]
STRIDED = ", strided<[?, ?, ?], offset: ?>"


class Generator(Builder):
    """Fills blocks with random ops."""

    def __init__(self, seed):
        super().__init__(random.Random(seed))
        choose = self.random.choice
        self.real = choose([*FLOATS, "f32", "f32", "f64"])
        self.elements = [self.real] * 3 + self.random.sample(
            [*TYPES, "f32", "i32"], choose([0, 1, 2])
        )
        self.elements += [choose(list(COMPLEX))] * self.chance(0.15)
        self.extents = [choose(EXTENTS) for _ in range(3)]
        self.overlaps = self.chance(0.12)
        self.has_gradients = not self.overlaps and self.chance(0.85)
        self.arrays, self.functions = [], []
        # Small indices, such as the block's own number and the counters of loops.
        self.positions, self.own = [], None

    def pick_shape(self):
        while True:
            shape = tuple(
                self.random.choices(self.extents, k=self.random.choice([1, 2, 2, 2, 2, 3]))
            )
            shape = (self.random.choice([1, 2]), *shape[1:]) if len(shape) == 3 else shape
            if np.prod(shape) <= tiles.MOST_ELEMENTS:
                return shape

    def convert(self, x, element):
        if x.shape is None or x.element == element or not {x.element, element} & set(PARTS):
            return ew.convert(self, x, element)
        return regions.emit_map(self, [x], lambda scalar: [ew.convert(self, scalar, element)])

    def get(self, element, shape):
        """A value of this type: one in scope, or a new one."""
        found = self.find(lambda v: (v.element, v.shape) == (element, shape))
        if found and self.chance(0.85):
            return found
        array = shape and memory.pick_array(self, ("read", *memory.OWNED), shape, element)
        if array and self.chance(0.85):
            return memory.read(self, array, shape)
        other = self.find(
            lambda v: v.shape == shape and (element != "i1" or v.element not in PARTS)
        )
        if other and self.chance(0.8):
            if element == "i1" and other.element != "i1":
                return ew.compare(self, other, self.get(other.element, shape))
            return self.convert(other, element)
        if shape and element != "i1" and self.chance(0.5):
            return tiles.iota(self, element, shape)
        return self.constant(element, self.random.choice([0, 1, 2, -3]), shape)

    def add_op(self):
        may_nest = self.depth < 4
        if self.region:
            x = self.find(lambda _: True)
            if self.region == "lanes" and self.arrays and self.chance(0.4):
                return memory.access_in_lane(self, self.lane)
            if may_nest and self.chance(0.2):
                return self.random.choices(*zip(*regions.NESTED.items(), strict=True))[0](self, x)
            return ew.compute(self, x, self.get)
        x = self.find(lambda v: v.shape) if self.chance(0.9) else None
        x = x or self.get(self.random.choice(self.elements), self.pick_shape())
        if self.chance(0.04):
            return ew.compute(self, self.find(lambda v: v.shape is None), self.get)
        if self.chance(0.22) and x.element not in PARTS:
            return ew.compute(self, x, self.get)
        ops = tiles.OPS | memory.OPS | (regions.OPS if may_nest else {})
        return self.random.choices(*zip(*ops.items(), strict=True))[0](self, x)

    def fill(self, count):
        for _ in range(count):
            self.add_op()

    def keep_results(self):
        """Stores the last tiles that nothing uses."""
        used = {x for _, statement in self.block.walk() for x in statement.operands}
        for x in [v for v in self.scope if v.shape and v not in used][::-1][:3]:
            if not memory.store(self, x):
                memory.store(
                    self, memory.read(self, x, (min(x.shape[-1], 5), x.shape[-1])[-len(x.shape) :])
                )


@dataclass(eq=False)
class HostArray:
    """A buffer, which is an argument of @main, or a view of it."""

    name: str
    element: str
    type: str
    buffer: int
    text: str = ""
    select: object = np.asarray


class State(Arithmetic):
    def __init__(self, seed, element):
        super().__init__(seed, element)
        self.values, self.arrays, self.extremes = {}, {}, []
        self.active = np.True_


class Program:
    def __init__(self, seed):
        self.seed = seed
        b = self.builder = Generator(seed)
        self.numbers = np.random.default_rng(seed)
        self.buffers, self.arrays, self.kernels = [], [], []
        elements = [
            b.real,
            b.real,
            *sorted(set(b.elements) - {b.real}),
            b.random.choice(b.elements),
        ]
        for element in elements:
            self.add_array(element)
        self.factor, self.count = b.new(b.real), b.new("index")
        self.scalars = [b.random.choice([0.75, -1.25, 0.5]), b.random.choice([0, 1, 2, 3, 3, 7])]
        with b.open([self.factor, self.count]) as self.host:
            for _ in range(b.random.choice([1, 1, 1, 2, 2, 3])):
                self.add_step()
        floats = [i for i, x in enumerate(self.buffers) if self.get_element(i) not in INTEGERS]
        self.form = b.random.choice(["", "", "backward", "accumulate"]) if b.has_gradients else None
        self.wanted = [i for i in floats if self.form == "accumulate" or b.chance(0.8)]
        self.seeds = {
            i: self.make_values(self.get_element(i), self.buffers[i].shape) for i in floats
        }

    def get_element(self, buffer):
        return next(array.element for array in self.arrays if array.buffer == buffer)

    def make_values(self, element, shape):
        if element in BITS:
            end = self.builder.random.choice([4, 100, 2**63 - 1])
            return wrap(self.numbers.integers(-end, end, shape), element)
        values = self.numbers.uniform(-1, 1, shape)
        values = values + 1j * self.numbers.uniform(-1, 1, shape) if element in PARTS else values
        values = np.round(values * 4) / 4 if self.builder.chance(0.25) else values
        return values.astype(TYPES[element]).astype(values.dtype)

    def add_array(self, element):
        b = self.builder
        same = [a.buffer for a in self.arrays if a.element == element and b.overlaps]
        if not same:
            near = max(b.extents)
            sizes = [b.random.choice([1, 2, 3, 4])]
            sizes += [
                b.random.choice([near, near, near + 3, 2 * near + 1, 24, 5]) for _ in range(2)
            ]
            if b.chance(0.04):
                sizes[b.random.randrange(3)] = 0
            self.buffers.append(self.make_values(element, sizes))
        buffer = same[0] if same else len(self.buffers) - 1
        sizes, whole = self.buffers[buffer].shape, f"memref<?x?x?x{element}>"
        name = f"%a{len(self.arrays)}"
        array = HostArray(f"%buffer{buffer}", element, whole, buffer)
        if same or b.chance(0.35):
            steps = [b.random.choice([1, 1, 1, 1, 2, -1]) for _ in sizes]
            ranges = [
                range(n)[b.chance(0.4) * (n > 1) :][::s] for n, s in zip(sizes, steps, strict=True)
            ]
            order = b.random.choice([(0, 1, 2), (0, 1, 2), (0, 2, 1), (2, 0, 1)])
            numbers = [n for r in ranges for n in (max(r.start, 0), len(r), r.step)]
            array.name, array.type = name, f"memref<?x?x?x{element}{STRIDED}>"
            lists = ("[" + ", ".join(f"{name}_{i}" for i in range(k, 9, 3)) + "]" for k in range(3))
            array.text = "".join(
                f"{name}_{i} = arith.constant {n} : index\n" for i, n in enumerate(numbers)
            )
            array.text += f"{name}_part = memref.subview %buffer{buffer}{' '.join(lists)}"
            array.text += f" : {whole} to {array.type}\n"
            array.text += f"{name} = memref.transpose {name}_part (d0, d1, d2)"
            array.text += f" -> ({', '.join(f'd{a}' for a in order)})"
            array.text += f" : {array.type} to {array.type}\n"
            array.select = lambda places: places[np.ix_(*ranges)].transpose(order)
        elif b.chance(0.3):
            array.name, array.type = name, f"memref<{'x'.join(map(str, sizes))}x{element}>"
            array.text = f"{name} = memref.cast %buffer{buffer} : {whole} to {array.type}\n"
        self.arrays.append(array)

    def add_step(self):
        b = self.builder
        if b.chance(0.12):
            array = b.random.choice([a for a in self.arrays if a.element == b.real])

            def fill(state, value):
                state.arrays[array].write(state.arrays[array].places, value)

            b.emit(f"tile.fill $0, {array.name} : {array.type}", [self.factor], [], fill)
        if not b.chance(0.12):
            return self.add_launch()
        with b.open([]) as block:
            self.add_launch()
        text = "%_0 = arith.constant 0 : index\n%_1 = arith.constant 1 : index\n"
        text += "%_2 = arith.constant 2 : index\n"
        text += "=> scf.for %_i = %_0 to %_2 step %_1 {^0}"
        b.emit(text, [], [], lambda state: [block.run(state) for _ in range(2)][0], [block])

    def add_launch(self):
        b = self.builder
        grid = (
            [1]
            if b.overlaps
            else b.random.choice([[1], [1], [2], [3], [4], [2, 2], [1, 3], [2, 1, 2]])
        )
        grid = [0] if b.chance(0.02) else grid
        is_alone = np.prod(grid) == 1
        roles = ["read"] * 3 + (["free"] * 3 if is_alone else ["slab", "slab", "band", "add"])
        passed = b.random.sample(self.arrays, len(self.arrays))
        chosen = [
            b.random.choice(roles[3:] if i == 0 else ["read"] if i == 1 else roles)
            for i in range(len(passed))
        ]
        if not is_alone and passed[-1].element not in PARTS and b.chance(0.1):
            chosen[-1] = "max"
        if is_alone and b.chance(0.15):
            passed, chosen = [*passed, passed[0]], [*chosen, "free"]
        if b.overlaps:
            chosen = ["free"] * len(passed)
        b.arrays = [
            Array(f"%p{i}", a.element, a.type, role)
            for i, (a, role) in enumerate(zip(passed, chosen, strict=True))
        ]
        parameters, own = b.arrays, Value(f"%id{len(grid) - 1}", "index")
        factor, count = b.new(b.real), b.new("index")
        b.own, b.positions, depth = own, [own, count], b.depth
        b.depth = 0
        with b.open([own, count, factor], is_isolated=True) as body:
            b.fill(b.random.randint(2, 8))
            b.keep_results()
            b.finish("tile.return", [])
        b.depth = depth
        name = f"@kernel{len(self.kernels)}"
        header = ", ".join(f"{x.name}: {x}" for x in [*parameters, factor, count])
        header = f"tile.kernel private {name}({header}) {{\n  %id0 = tile.block_id 0"
        for axis in range(1, len(grid)):
            header += f"\n  %n{axis} = tile.grid_dim {axis}\n  %b{axis} = tile.block_id {axis}"
            header += f"\n  %m{axis} = arith.muli %id{axis - 1}, %n{axis} : index"
            header += f"\n  %id{axis} = arith.addi %m{axis}, %b{axis} : index"
        self.kernels.append((header, body))

        def launch(state, scalar, index):
            state.arrays.update(
                (p, state.arrays[a]) for p, a in zip(parameters, passed, strict=True)
            )
            for block in range(np.prod(grid)):
                body.run(state, Number(block), index, scalar)
            if state.extremes:
                views, places, values, elements = zip(*state.extremes, strict=True)
                values = move(lambda *parts: np.concatenate([p.ravel() for p in parts]), *values)
                views[0].combine(
                    state, "max", np.concatenate([p.ravel() for p in places]), values, elements[0]
                )
                state.extremes = []

        text = "".join(f"%_g{i} = arith.constant {n} : index\n" for i, n in enumerate(grid))
        text += f"=> tile.launch {name}[{', '.join(f'%_g{i}' for i in range(len(grid)))}]"
        text += f"({', '.join(a.name for a in passed)}, $0, $1)"
        text += f" : {', '.join(a.type for a in passed)}, {b.real}, index"
        b.emit(text, [self.factor, self.count], [], launch, [body])

    def render(self):
        """@main runs the program. @gradients also takes the cotangents and then the gradients."""
        serial, real = itertools.count(), self.builder.real
        live = {region for _, statement in self.host.walk() for region in statement.regions}
        parts = [
            f"{head} {{{block.render(serial)}}}"
            for head, block in self.builder.functions
            if block in live
        ]
        parts += [
            f"{head}{block.render(serial)}}}" for head, block in self.kernels if block in live
        ]
        types = [f"memref<?x?x?x{self.get_element(i)}>" for i in range(len(self.buffers))]
        parameters = [f"%buffer{i}: {t}" for i, t in enumerate(types)]
        parameters += [f"{self.factor.name}: {real}", f"{self.count.name}: index"]
        body = "".join(array.text for array in self.arrays) + self.host.render(serial)
        parts.append(f"func.func @main({', '.join(parameters)}) {{\n{body}  return\n}}")
        if self.form is not None:
            seeded = [] if self.form == "accumulate" else list(self.seeds)
            parameters += [f"%seed{i}: {types[i]}" for i in seeded]
            parameters += [
                *(f"%grad{i}: {types[i]}" for i in self.wanted),
                f"%grad: memref<{real}>",
            ]
            pairs = [
                f"%buffer{i}"
                + f" cotangent %seed{i}" * (i in seeded)
                + f" grad %grad{i}" * (i in self.wanted)
                for i in range(len(types))
            ]
            pairs += [f"{self.factor.name} grad %grad", self.count.name]
            vjp = f"tile.vjp {self.form} @main({', '.join(pairs)})"
            vjp += f" : {', '.join(types)}, {real}, index"
            parts.append(f"func.func @gradients({', '.join(parameters)}) {{\n  {vjp}\n  return\n}}")
        return "\n".join(parts) + "\n"

    def evaluate(self, noise):
        """The buffers after a run, then the gradients; and the decisions on the way."""
        state = State(noise, self.get_narrowest())
        inputs = [Number(buffer) for buffer in self.buffers]
        cells = [[x] for x in inputs]
        for array in self.arrays:
            cell = cells[array.buffer]
            state.arrays[array] = View(cell, array.select(View(cell).places))
        factor = Number(self.scalars[0])
        with np.errstate(all="ignore"):
            self.host.run(state, factor, Number(self.scalars[1]))
            results = [cell[0].value for cell in cells]
            if self.form is not None:
                seeds = [(cells[i][0], seed) for i, seed in self.seeds.items()]
                results += state.differentiate(seeds, [*(inputs[i] for i in self.wanted), factor])
        return results, state.decisions

    def get_narrowest(self):
        """The narrowest type of a cotangent."""
        values = [*self.arrays, *(x for _, s in self.host.walk() for x in s.results)]
        return "f32" if any("f32" in x.element or "f16" in x.element for x in values) else "f64"
