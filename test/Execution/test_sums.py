"""Sums that many blocks add to are right and, on the CPU, the same on every run."""

import numpy as np
import pytest
from gradients import vjp
from harness import TYPES, assert_close, assert_same, example, random, run, sized, wide

REPEATS = 4


def adder(name, place, more=""):
    """Block (i, j) adds a row of x to y, after enough work to be worth a thread."""
    array, work = f"memref<?x?x{name}>", f"tensor<{sized(16384, 64)}xf64>"
    return f"""
        tile.kernel @main(%x: memref<?x?x?x{name}>, %y: {array}, %work: memref<?x?xf64>) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c32 = arith.constant 32 : index
          %i = tile.block_id 0
          %j = tile.block_id 1
          %angles = tile.iota 0 : {work}
          %sines = math.sin %angles : {work}
          %sum = tile.reduce add %sines axes [0] : {work} -> tensor<1xf64>
          tile.store %sum, %work[%i, %j] : tensor<1xf64>, memref<?x?xf64>
          %half = arith.muli %j, %c32 : index
          %t = tile.load %x[%i, %j, %c0] : memref<?x?x?x{name}> -> tensor<64x{name}>
          tile.atomic_add %t, %y[{place}] : tensor<64x{name}>, {array}
          {more}
          tile.return
        }}"""


PLACES = {
    "all blocks": ("%c0, %c0", lambda i, j: (0, 0)),
    "one row of blocks": ("%i, %c0", lambda i, j: (i, 0)),
    "one column of blocks": ("%j, %c0", lambda i, j: (j, 0)),
    "neighbours": ("%i, %half", lambda i, j: (i, 32 * j)),
}


@pytest.mark.parametrize("rows", [1, 3, 8])
@pytest.mark.parametrize("name", ["f32", "complex<f64>", "f16", "i32"])
@pytest.mark.parametrize("place", PLACES)
def test_blocks_that_meet(place, name, rows):
    offsets, locate = PLACES[place]
    x, y = random((rows, 40, 64), name), random((40, 64 + 32 * 39), name, 1)
    exact = np.int64 if name == "i32" else wide(y).dtype
    expected = y.astype(exact)
    for i, j in np.ndindex(x.shape[:2]):
        row, first = locate(i, j)
        expected[row, first : first + 64] += x[i, j].astype(exact)
    program = adder(name, offsets)
    sums = [
        run(program, x, y, np.zeros((rows, 40)), grid=f"{rows},40")[1] for _ in range(sized(2, 1))
    ]
    assert sums[0].tobytes() == sums[-1].tobytes()
    if name == "i32":
        assert_same(sums[0], expected.astype(TYPES[name]))
    else:
        assert_close(sums[0], expected, 64, scale=20)


@pytest.mark.parametrize("blocks", [1, 2, 7, 5000])
def test_common_sums_of_tiles_and_scalars(blocks):
    """A GPU keeps these in registers from block to block. The tile is also used afterwards."""
    program = """
        tile.kernel @main(%x: memref<?x?xf32>, %sums: memref<?xf32>, %y: memref<?x?xf32>) {
          %c0 = arith.constant 0 : index
          %c3 = arith.constant 3 : index
          %i = tile.block_id 0
          %t = tile.load %x[%i, %c0] : memref<?x?xf32> -> tensor<70xf32>
          tile.atomic_add %t, %sums[%c3] : tensor<70xf32>, memref<?xf32>
          %first = memref.load %x[%i, %c0] : memref<?x?xf32>
          tile.atomic_add %first, %sums[%c0] : f32, memref<?xf32>
          tile.store %t, %y[%i, %c0] : tensor<70xf32>, memref<?x?xf32>
          tile.return
        }"""
    x = np.round(4 * random((blocks, 70), "f32"))
    _, sums, y = run(program, x, np.ones(60, np.float32), 0 * x, grid=blocks)
    assert_same(sums, 1 + np.r_[x[:, 0].sum(), 0, 0, x.sum(0)[:57]])
    assert_same(y, x)


@pytest.mark.cpu_only("the order of sums")
def test_blocks_take_turns_at_an_array_that_they_also_store_to():
    more = "tile.store %t, %y[%own, %c0] : tensor<64xf32>, memref<?x?xf32>"
    program = adder("f32", "%c0, %c0", "%own = arith.addi %j, %c1 : index\n" + more)
    x, y = random((1, 200, 64), "f32"), np.zeros((201, 64), np.float32)
    for _ in range(REPEATS):
        after = run(program, x, y, np.zeros((1, 200)), grid="1,200")[1]
        assert_same(after[0], np.cumsum(x[0], axis=0)[-1])
        assert_same(after[1:], x[0])


@pytest.mark.cpu_only("the order of sums")
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("layer_norm", [(3000, 200), (200,), (200,), (3000, 200)]),
        ("attention", [(1, 700, 64)] * 4),
        ("attention", [(3, 300, 64)] * 4),
        ("naive_matmul", [(70, 90), (90, 200), (70, 200)]),
        ("lanes", [(200000,), (3, 2), (1,)]),
    ],
)
def test_gradients_have_the_same_bits_on_every_run(name, shapes):
    arrays = [random(shape, "f32", seed) for seed, shape in enumerate(shapes)]
    last = len(arrays) - 1
    seed = random(shapes[last], "f32", 9)

    def get_all(*options):
        after, found = vjp(
            example(name), *arrays, cotangents={last: seed}, wanted=range(last), options=options
        )
        return [after[last], *found]

    first = get_all()
    for _ in range(REPEATS):
        assert [a.tobytes() for a in get_all()] == [a.tobytes() for a in first]
    for shared, alone in zip(first, get_all("--threads", "1"), strict=True):
        assert_close(shared, wide(alone), 2000, scale=np.abs(alone).max())
