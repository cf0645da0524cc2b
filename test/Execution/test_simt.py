"""tile.simt: values and gradients."""

import numpy as np
import pytest
from gradients import check, check_tiles, sum_gradients
from harness import TYPES, assert_same, compute, failure, random, run


def f64(*shape, seed=0):
    return random(shape, "f64", seed)


def lanes(count, parameters, body):
    """A kernel in which %i numbers the lanes of the whole grid."""
    return f"""
        tile.kernel @main({parameters}) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c2 = arith.constant 2 : index
          %count = arith.constant {count} : index
          %block = tile.block_id 0
          %first = arith.muli %block, %count : index
          tile.simt {count} %lane () : () -> () {{
            %i = arith.addi %first, %lane : index
            {body}
            tile.yield
          }}
          tile.return
        }}"""


INDICES = {
    "same": ("arith.addi %i, %c0", lambda i: i),
    "shared": ("arith.addi %c2, %c0", lambda i: i * 0 + 2),
    "strided": ("arith.muli %i, %c2", lambda i: 2 * i),
    "scattered": ("arith.xori %i, %c1", lambda i: i ^ 1),
}


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("index", INDICES)
def test_loads_and_stores_of_each_type(index, name):
    op, function = INDICES[index]
    array = f"memref<?x{name}>"
    body = f"""%n = memref.dim %y, %c0 : {array}
               %inside = arith.cmpi ult, %i, %n : index
               scf.if %inside {{
                 %j = {op} : index
                 %v = memref.load %x[%j] : {array}
                 memref.store %v, %y[%i] : {array}
                 memref.store %v, %z[%j] : {array}
               }}"""
    x, y, z = random((90,), name), random((41,), name, 1), random((90,), name, 2)
    after = run(lanes(35, f"%x: {array}, %y: {array}, %z: {array}", body), x, y, z, grid="3")
    picked = function(np.arange(41))
    z[picked] = x[picked]
    assert_same(after[1], x[picked])
    assert_same(after[2], z)


@pytest.mark.parametrize("name", ["f64", "complex<f64>"])
@pytest.mark.parametrize("index", INDICES)
def test_gradients_of_loads_and_of_additions_that_may_fall_outside(index, name):
    op, function = INDICES[index]
    array = f"memref<?x{name}>"
    body = f"""%j = {op} : index
               %v = memref.load %x[%j] : {array}
               %square = {"arith.mulf" if name == "f64" else "complex.mul"} %v, %v : {name}
               tile.atomic_add %square, %y[%j] : {name}, {array}"""

    def reference(x, y):
        picked = function(np.arange(22))
        picked = picked[picked < len(y)]
        np.add.at(y, picked, x[picked] ** 2)

    program = lanes(11, f"%x: {array}, %y: {array}", body)
    check(program, reference, random((44,), name), random((17,), name, 1), grid="2")


def test_a_gather_with_repeated_indices():
    body = """%k = memref.load %at[%i] : memref<?xi32>
              %j = arith.index_cast %k : i32 to index
              %v = memref.load %x[%j, %c1] : memref<?x2xf64>
              %s = math.sin %v : f64
              memref.store %s, %y[%i] : memref<?xf64>"""
    program = lanes(20, "%x: memref<?x2xf64>, %at: memref<?xi32>, %y: memref<?xf64>", body)
    at = np.random.default_rng(0).integers(0, 5, 40, dtype=np.int32)
    check(program, lambda x, at, y: np.sin(x[at, 1], out=y), f64(5, 2), at, f64(40), grid="2")


def test_lanes_update_their_own_elements_in_loops_of_their_own_length():
    body = """%trips = arith.remui %i, %count : index
              scf.for %k = %c0 to %trips step %c1 {
                %v = memref.load %x[%i] : memref<?xf64>
                %s = math.sin %v : f64
                %next = arith.addf %s, %v : f64
                memref.store %next, %x[%i] : memref<?xf64>
              }"""

    def reference(x):
        for k in range(5):
            x += np.where(np.arange(10) % 5 > k, np.sin(x), 0)

    check(lanes(5, "%x: memref<?xf64>", body), reference, f64(10), grid="2")


@pytest.mark.parametrize(("kind", "function"), [("maxs", np.maximum), ("andi", np.bitwise_and)])
def test_other_atomics(kind, function):
    body = f"""%v = memref.load %x[%i] : memref<?xi32>
               %j = arith.andi %i, %c1 : index
               %old = memref.atomic_rmw {kind} %v, %y[%j] : (i32, memref<?xi32>) -> i32"""
    x, y = random((38,), "i32") | 0x1234, np.array([-1, -1], np.int32)
    after = run(lanes(19, "%x: memref<?xi32>, %y: memref<?xi32>", body), x, y, grid="2")
    assert_same(after[1], function.reduce(np.vstack([y, x.reshape(-1, 2)])))


def test_old_values_give_each_lane_its_own_place():
    body = """%one = arith.constant 1 : i64
              %old = memref.atomic_rmw addi %one, %counter[] : (i64, memref<i64>) -> i64
              %place = arith.index_cast %old : i64 to index
              %n = arith.index_cast %i : index to i64
              memref.store %n, %y[%place] : memref<?xi64>"""
    program = lanes(21, "%counter: memref<i64>, %y: memref<?xi64>", body)
    counter, y = run(program, np.array(0), np.zeros(2100, np.int64), grid="100")
    assert counter == 2100
    assert_same(np.sort(y), np.arange(2100))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%v = memref.load %x[%i] : memref<?xf64>", "memref.load is outside its array"),
        (
            "%v = vector.extract %pair[%i] : f64 from vector<2xf64>",
            "vector.extract is outside its vector",
        ),
        ("%v = tile.pop : f64", "the tape is empty"),
    ],
)
def test_one_bad_lane_ends_the_launch(body, message):
    body = f"%pair = arith.constant dense<[1.0, 2.0]> : vector<2xf64>\n{body}"
    assert message in failure(lanes(3, "%x: memref<?xf64>", body), f64(2), options=["--grid", "1"])


@pytest.mark.parametrize("count", [1, 3, 33])
@pytest.mark.parametrize("name", ["i1", "i8", "bf16", "f64"])
def test_tiles_arrive_as_vectors_with_the_lane_axis_last(name, count):
    body = f"""%r0 = tile.simt {count} %lane (%m = %a) : (!a) -> !r0 {{
                 %row = vector.extract %m[1] : vector<3x{name}> from vector<2x3x{name}>
                 tile.yield %row : vector<3x{name}>
               }}"""
    a = random((2, 3, count), name)
    assert_same(compute(body, [a], [((3, count), name)])[0], a[1])


def per_lane(body, result):
    """Runs `body` on the vector %v, of 4 elements, and the scalar %s."""
    return f"""%r0 = tile.simt 7 %lane (%v = %a, %s = %b) : (!a, !b) -> !r0 {{
                 {body}
                 tile.yield %y : {result}
               }}"""


LANE = np.arange(7)


def insert_at_lane(v, s):
    v = v.copy()
    v[LANE % 4, LANE] = s * v[3 - LANE % 4, LANE]
    return v


VECTOR_CODE = {
    "from_elements": (
        """%x = vector.extract %v[2] : f64 from vector<4xf64>
           %y = vector.from_elements %s, %x, %x, %s : vector<2x2xf64>""",
        "vector<2x2xf64>",
        lambda v, s: np.array([[s, v[2]], [v[2], s]]),
    ),
    "broadcast": (
        """%rows = vector.broadcast %v : vector<4xf64> to vector<3x4xf64>
           %all = vector.broadcast %s : f64 to vector<3x4xf64>
           %y = arith.mulf %rows, %all : vector<3x4xf64>""",
        "vector<3x4xf64>",
        lambda v, s: np.array([v * s] * 3),
    ),
    "positions that vary": (
        """%i = arith.andi %lane, %c3 : index
           %j = arith.subi %c3, %i : index
           %x = vector.extract %v[%j] : f64 from vector<4xf64>
           %p = arith.mulf %x, %s : f64
           %y = vector.insert %p, %v[%i] : f64 into vector<4xf64>""",
        "vector<4xf64>",
        insert_at_lane,
    ),
    "loop": (
        """%y = scf.for %i = %c0 to %c3 step %c1 iter_args(%w = %v) -> vector<4xf64> {
             %j = arith.addi %i, %c1 : index
             %x = vector.extract %w[%i] : f64 from vector<4xf64>
             %p = arith.mulf %x, %s : f64
             %next = vector.insert %p, %w[%j] : f64 into vector<4xf64>
             scf.yield %next : vector<4xf64>
           }""",
        "vector<4xf64>",
        lambda v, s: np.array([v[0] * s**i for i in range(4)]),
    ),
}


@pytest.mark.parametrize("form", VECTOR_CODE)
def test_vector_ops(form):
    body, result, function = VECTOR_CODE[form]
    check_tiles(per_lane(body, result), function, f64(4, 7), f64(7))


@pytest.mark.parametrize("accumulates", [False, True])
@pytest.mark.parametrize("kind", ["add", "mul", "maximumf", "minimumf", "maxnumf", "minnumf"])
def test_vector_reduction(kind, accumulates):
    function = {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min}[kind[:3]]
    body = f"%y = vector.reduction <{kind}>, %v{', %s' * accumulates} : vector<4xf64> into f64"

    def reference(v, s):
        return function(np.vstack([v, s]) if accumulates else v, axis=0)

    check_tiles(per_lane(body, "f64"), reference, f64(4, 7), f64(7))


@pytest.mark.parametrize(
    ("kind", "expected"), [("maximumf", [0.5, 0, 0.5, 0]), ("mul", [0, 18, 0, 0])]
)
def test_ties_and_zeros_in_a_vector_reduction(kind, expected):
    body = per_lane(f"%y = vector.reduction <{kind}>, %v : vector<4xf64> into f64", "f64")
    v = np.outer([3, 0, 3, 2], np.ones(7))
    dv, _ = sum_gradients(body, [v, f64(7)], [((7,), "f64")])
    assert_same(dv, np.outer(expected, np.ones(7)))
