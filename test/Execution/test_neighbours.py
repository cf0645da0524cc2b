"""Random straight-line kernels over many blocks, whose blocks and loops the CPU merges.

All values are small integers, so any order of summation gives the same bits.
"""

import os
from random import Random

import numpy as np
import pytest
from harness import TYPES, assert_same, run, tile

pytestmark = pytest.mark.cpu_only("the CPU merges blocks")

SEEDS = range(int(os.environ.get("TILE_NEIGHBOUR_SEEDS", 48)))
INPUTS, OUTPUTS = ("X", "Y", "G"), ("A", "B", "S")


def locate(array, offsets, shape):
    """The positions of a tile's elements in an array, and which of them exist."""
    shape = (1,) * (array.ndim - len(shape)) + shape
    places = [grid + offset for grid, offset in zip(np.indices(shape), offsets, strict=True)]
    inside = np.all([(p >= 0) & (p < n) for p, n in zip(places, array.shape, strict=True)], axis=0)
    return tuple(p[inside] for p in places), inside


class Kernel:
    """Each step adds a line of text, and a function of the values so far and the block's number."""

    def __init__(self, seed):
        self.random = choose = Random(seed)
        self.name = choose.choice(["f32", "f32", "f64", "i32"])
        self.is_joined = choose.random() < 0.5
        rows, columns = choose.choice([1, 2, 5, 16, 64]), choose.choice([1, 3, 7, 16, 30, 200])
        self.shape = choose.choice([(rows, columns), (rows, columns), (columns,), (columns,)])
        self.blocks = choose.choice([3, 16, 37, 300])
        self.shift = choose.choice([0, 0, 0, -2, 1])
        self.lines, self.steps, self.tiles, self.types = [], [], [], {}
        numbers = np.random.default_rng(seed)
        self.arrays = {
            name: numbers.integers(-3, 4, self.pick_sizes(name)).astype(TYPES[self.name])
            for name in INPUTS + OUTPUTS
        }
        self.load("X")
        for _ in range(choose.randint(2, 9)):
            choose.choice([self.load, *[self.combine] * 3, self.reduce, self.move, self.write])()
        for name in choose.sample([*OUTPUTS, "X"], 2):
            self.write(name)

    def pick_sizes(self, name):
        sizes = [max(n + self.random.choice([0, 0, 0, 0, -1, 2]), 1) for n in self.shape]
        if name not in "GS":
            count = self.blocks * (self.shape[0] if self.is_joined else 1)
            sizes[: self.is_joined] = [count + self.random.choice([0, 0, -2, 3])]
        layout = ""
        if len(sizes) > 1 and self.random.random() < 0.3:
            strides = ["?"] * len(sizes)
            strides[self.random.choice([-2, -2, -1])] = self.random.choice("112")
            layout = f", strided<[{', '.join(strides)}]>"
        self.types[name] = f"memref<{'?x' * len(sizes)}{self.name}{layout}>"
        return sizes

    def add(self, text, meaning, shape=None):
        """The text calls its result %_."""
        name = f"%t{len(self.lines)}"
        self.lines.append(text.replace("%_", name))
        self.steps.append((name, meaning))
        if shape is None:
            self.tiles.append(name)
        return name

    def pick(self):
        return self.random.choice(self.tiles[-4:])

    def get_type(self, shape=None):
        return tile(shape or self.shape, self.name)

    def place(self, name):
        """The text of the offsets, and their values for a block."""
        rest, moves = self.arrays[name].ndim - 1, name not in "GS"
        step = self.shape[0] if self.is_joined else 1
        text = f"%{name}[{'%first' if moves else '%c0'}{', %c0' * rest}]"
        return text, lambda block: [(block * step + self.shift) * moves] + [0] * rest

    def load(self, name=None):
        name = name or self.random.choice([*INPUTS, "A"])
        (text, offsets), pad = self.place(name), self.random.choice([0, 0, 1])

        def meaning(values, block):
            places, inside = locate(values[name], offsets(block), self.shape)
            result = np.full(inside.shape, pad, values[name].dtype)
            result[inside] = values[name][places]
            return result.reshape(self.shape)

        text += " pad %one" * pad
        self.add(f"%_ = tile.load {text} : {self.types[name]} -> {self.get_type()}", meaning)

    def write(self, name=None):
        name = name or self.random.choice(OUTPUTS)
        (text, offsets), x = self.place(name), self.pick()
        adds = name == "S" or self.random.random() < 0.25

        def meaning(values, block):
            places, inside = locate(values[name], offsets(block), self.shape)
            values[name][places] = values[x].reshape(inside.shape)[inside] + (
                values[name][places] if adds else 0
            )

        op = "atomic_add" if adds else "store"
        self.add(f"tile.{op} {x}, {text} : {self.get_type()}, {self.types[name]}", meaning, ())

    def combine(self):
        x, y = self.pick(), self.pick()
        ops = [("addf", "addi", np.add), ("subf", "subi", np.subtract)]
        *names, function = self.random.choice([*ops, ("maximumf", "maxsi", np.maximum)])
        text = f"%_ = arith.{names[self.name == 'i32']} {x}, {y} : {self.get_type()}"
        self.add(text, lambda values, _: function(values[x], values[y]))

    def reduce(self):
        # A sum of sums could pass 2^24.
        has_sum = any("add %" in line for line in self.lines)
        kind, function = self.random.choice([("max", np.max), ("add", np.sum)][: 2 - has_sum])
        axis, x = self.random.choice([0, *[len(self.shape) - 1] * 2]), self.pick()
        shape = tuple(1 if i == axis else n for i, n in enumerate(self.shape))
        whole, part = self.get_type(), self.get_type(shape)
        text = f"%_ = tile.reduce {kind} {x} axes [{axis}] : {whole} -> {part}"
        y = self.add(text, lambda values, _: function(values[x], axis, keepdims=True), shape)
        text = f"%_ = tile.broadcast {y} : {part} -> {whole}"
        self.add(text, lambda values, _: np.broadcast_to(values[y], self.shape))

    def move(self):
        axis, x = self.random.randrange(len(self.shape)), self.pick()
        whole, turned = self.get_type(), self.get_type(self.shape[::-1])
        order = list(range(len(self.shape)))[::-1]
        text, meaning = self.random.choice(
            [
                (f"tile.flip {x} axis {axis} : {whole}", lambda v: np.flip(v, axis)),
                (f"tile.iota {axis} : {whole}", lambda v: np.indices(v.shape)[axis]),
                (
                    f"tile.scan max {x} axis {axis} : {whole}",
                    lambda v: np.maximum.accumulate(v, axis),
                ),
                (
                    f"tile.transpose {x} {order} : {whole} -> {turned}\n"
                    f"%_ = tile.reshape %__turned : {turned} -> {whole}",
                    lambda v: v.T.reshape(v.shape),
                ),
            ]
        )
        text = f"%_{'_turned' * ('reshape' in text)} = {text}"
        self.add(text, lambda values, _: meaning(values[x]))

    def render(self):
        parameters = ", ".join(f"%{name}: {self.types[name]}" for name in self.arrays)
        body = "\n".join(self.lines)
        return f"""tile.kernel @main({parameters}) {{
            %c0 = arith.constant 0 : index
            %one = arith.constant {1 if self.name == "i32" else 1.0} : {self.name}
            %step = arith.constant {self.shape[0] if self.is_joined else 1} : index
            %shift = arith.constant {self.shift} : index
            %block = tile.block_id 0
            %start = arith.muli %block, %step : index
            %first = arith.addi %start, %shift : index
            {body}
            tile.return
        }}"""

    def evaluate(self):
        values = {name: array.astype(np.int64) for name, array in self.arrays.items()}
        for block in range(self.blocks):
            for name, meaning in self.steps:
                values[name] = meaning(values, block)
        return [values[name] for name in self.arrays]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels(seed):
    kernel = Kernel(seed)
    arrays = run(kernel.render(), *kernel.arrays.values(), grid=kernel.blocks)
    for actual, expected in zip(arrays, kernel.evaluate(), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(("rows", "columns"), [(1000, 70), (300, 64), (15, 3)])
@pytest.mark.parametrize("layout", ["[1, ?]", "[?, ?]"])
def test_row_maxima_of_any_layout(layout, rows, columns):
    x = np.random.default_rng(0).standard_normal((rows, columns)).astype(np.float32) - 3
    text = f"""!x = memref<?x?xf32, strided<{layout}>>
    tile.kernel @main(%x: !x, %y: memref<?xf32>) {{
      %c0 = arith.constant 0 : index
      %c16 = arith.constant 16 : index
      %low = arith.constant 0xFF800000 : f32
      %block = tile.block_id 0
      %first = arith.muli %block, %c16 : index
      %rows = tile.load %x[%first, %c0] pad %low : !x -> tensor<16x64xf32>
      %tops = tile.reduce max %rows axes [1] : tensor<16x64xf32> -> tensor<16x1xf32>
      %flat = tile.reshape %tops : tensor<16x1xf32> -> tensor<16xf32>
      tile.store %flat, %y[%first] : tensor<16xf32>, memref<?xf32>
      tile.return
    }}"""
    _, y = run(text, x, np.zeros(rows, np.float32), grid=-(-rows // 16))
    assert_same(y, x[:, :64].max(axis=1))


@pytest.mark.parametrize("name", ["f32", "i8", "complex<f32>"])
@pytest.mark.parametrize("shared", ["", "a", "b", "ab"])
@pytest.mark.parametrize(("m", "n", "k"), [(8, 8, 4), (5, 7, 3)])
def test_merged_matmuls(m, n, k, shared, name):
    """All blocks use the first matrix of the operands in `shared`."""
    numbers = np.random.default_rng(0)
    shapes = [(37, m, k), (37, k, n), (37, m, n)]
    a, b, c = (numbers.integers(-3, 4, shape).astype(TYPES[name]) for shape in shapes)
    left, right, both = (tile(shape, name) for shape in [(8, 4), (4, 8), (8, 8)])
    text = f"""!m = memref<?x?x?x{name}>
    tile.kernel @main(%A: !m, %B: !m, %C: !m) {{
      %c0 = arith.constant 0 : index
      %g = tile.block_id 0
      %a = tile.load %A[{"%c0" if "a" in shared else "%g"}, %c0, %c0] : !m -> {left}
      %b = tile.load %B[{"%c0" if "b" in shared else "%g"}, %c0, %c0] : !m -> {right}
      %c = tile.load %C[%g, %c0, %c0] : !m -> {both}
      %d = tile.matmul %a, %b, %c : {left}, {right} -> {both}
      tile.store %d, %C[%g, %c0, %c0] : {both}, !m
      tile.return
    }}"""
    actual = run(text, a, b, c, grid=37)[2]
    assert_same(actual, (a[0] if "a" in shared else a) @ (b[0] if "b" in shared else b) + c)


def test_merged_transforms_and_the_size_of_the_grid():
    x = np.random.default_rng(0).standard_normal((3, 101, 12, 2)).view(np.complex128)[..., 0]
    text = """!x = memref<?x?x12xcomplex<f64>>
    !row = tensor<12xcomplex<f64>>
    tile.kernel @main(%x: !x, %n: memref<?x?xi64>) {
      %c0 = arith.constant 0 : index
      %i = tile.block_id 0
      %j = tile.block_id 1
      %signal = tile.load %x[%i, %j, %c0] : !x -> !row
      %spectrum = tile.fft %signal : !row
      tile.store %spectrum, %x[%i, %j, %c0] : !row, !x
      %extent = tile.grid_dim 1
      %number = arith.index_cast %extent : index to i64
      %one = tile.broadcast %number : i64 -> tensor<1xi64>
      tile.store %one, %n[%i, %j] : tensor<1xi64>, memref<?x?xi64>
      tile.return
    }"""
    y, extents = run(text, x, np.zeros((3, 101), np.int64), grid="3,101")
    np.testing.assert_allclose(y, np.fft.fft(x), atol=1e-13)
    assert (extents == 101).all()


def test_stores_of_one_loop_keep_their_order_where_they_overlap():
    x = np.arange(200, dtype=np.float32)
    text = """!x = memref<?xf32>
    !t = tensor<128xf32>
    tile.kernel @twice(%x: !x, %early: !x, %late: !x) {
      %c0 = arith.constant 0 : index
      %c20 = arith.constant 20 : index
      %t = tile.load %x[%c0] : !x -> !t
      %a = arith.negf %t : !t
      %b = arith.mulf %t, %t : !t
      tile.store %a, %early[%c0] : !t, !x
      tile.store %b, %late[%c20] : !t, !x
      tile.return
    }
    func.func @main(%x: !x, %y: !x) {
      %c1 = arith.constant 1 : index
      tile.launch @twice[%c1](%x, %y, %y) : !x, !x, !x
      return
    }"""
    _, y = run(text, x, np.zeros_like(x))
    assert_same(y, np.concatenate([-x[:20], x[:128] ** 2, np.zeros(52)]))


def test_a_carried_tile_keeps_the_rows_that_a_later_trip_stores():
    """The first trip stores few rows, and the second all."""
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    text = """!x = memref<?x?xf32>
    !t = tensor<64x64xf32>
    tile.kernel @main(%x: !x, %y: !x, %n: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      %t = tile.load %x[%c0, %c0] : !x -> !t
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%now = %t) -> !t {
        %back = arith.subi %c1, %i : index
        %row = arith.muli %back, %c64 : index
        %next = arith.addf %now, %now : !t
        tile.store %next, %y[%row, %c0] : !t, !x
        scf.yield %next : !t
      }
      tile.return
    }"""
    _, y = run(text, x, np.zeros((67, 64), np.float32), 2, grid=1)
    assert_same(y, np.concatenate([4 * x, 2 * x[:3]]))


def test_a_map_that_asks_for_the_position_of_its_block():
    text = """!x = memref<?x4xi64>
    !t = tensor<4xi64>
    tile.kernel @main(%x: !x) {
      %c0 = arith.constant 0 : index
      %row = tile.iota 0 : !t
      %sums = tile.map (%old = %row) : !t -> !t {
        %own = tile.block_id 0
        %number = arith.index_cast %own : index to i64
        %sum = arith.addi %old, %number : i64
        tile.yield %sum : i64
      }
      %i = tile.block_id 0
      tile.store %sums, %x[%i, %c0] : !t, !x
      tile.return
    }"""
    (x,) = run(text, np.ones((300, 4), np.int64), grid=300)
    assert_same(x, np.indices((300, 4)).sum(axis=0))


def test_a_tile_that_is_stored_in_a_loop_and_after_it():
    x = np.arange(64 * 8, dtype=np.float32).reshape(64, 8)
    text = """!x = memref<?x?xf32>
    !t = tensor<64x8xf32>
    tile.kernel @main(%x: !x, %y: !x, %z: !x, %n: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %t = tile.load %x[%c0, %c0] : !x -> !t
      %u = tile.flip %t axis 0 : !t
      scf.for %i = %c0 to %n step %c1 {
        tile.store %u, %y[%i, %c0] : !t, !x
      }
      tile.store %u, %z[%c0, %c0] : !t, !x
      tile.return
    }"""
    _, y, z = run(text, x, np.zeros((2, 8), np.float32), np.zeros_like(x), 2, grid=1)
    assert_same(y, x[[-1, -1]])
    assert_same(z, x[::-1])
