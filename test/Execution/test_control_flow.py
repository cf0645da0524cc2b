"""Loops, branches and calls: around tiles, and within maps."""

import numpy as np
import pytest
from harness import EXTENTS, TYPES, assert_close, assert_same, compute, random, run, wide


def loop(x, y, trips, body, yielded):
    """Runs a loop that carries %x and %y. It gets its trip count at run time."""
    text = f"""
        %count = tile.extract %c[] : !c -> i64
        %n = arith.index_cast %count : i64 to index
        %r0, %r1 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) -> (!a, !b) {{
          {body}
          scf.yield {yielded} : !a, !b
        }}"""
    return compute(text, [x, y, np.array(trips)], [(x.shape, "i32"), (y.shape, "i32")])


def with_row(x, i, row):
    x = x.copy()
    x[i] = row
    return x


CARRIES = {
    "swap": ("", "%y, %x", lambda x, y, i: (y, x)),
    "same twice": ("%s = arith.addi %x, %y : !a", "%s, %s", lambda x, y, i: (x + y, x + y)),
    "fibonacci": ("%s = arith.addi %x, %y : !a", "%s, %x", lambda x, y, i: (x + y, x)),
    "both read both": (
        "%s = arith.addi %x, %y : !a\n%d = arith.subi %x, %y : !a",
        "%s, %d",
        lambda x, y, i: (x + y, x - y),
    ),
    "transposed": ("%t = tile.transpose %x [1, 0] : !a -> !a", "%t, %y", lambda x, y, i: (x.T, y)),
    "plus its transpose": (
        "%t = tile.transpose %x [1, 0] : !a -> !a\n%s = arith.subi %x, %t : !a",
        "%s, %t",
        lambda x, y, i: (x - x.T, x.T),
    ),
    "transpose of the new value": (
        "%s = arith.addi %x, %y : !a\n%t = tile.transpose %s [1, 0] : !a -> !a",
        "%t, %s",
        lambda x, y, i: ((x + y).T, x + y),
    ),
    "shifted": (
        "%t = tile.slice %x[%c1, %c0] : !a -> !a",
        "%y, %t",
        lambda x, y, i: (y, np.pad(x[1:], ((0, 1), (0, 0)))),
    ),
    "matmul of itself": (
        "%p = tile.matmul %x, %x, %x : !a, !a -> !a\n%q = tile.matmul %a, %b, %y : !a, !a -> !a",
        "%p, %q",
        None,
    ),
    "row by row": (
        """%row = tile.slice %x[%c0, %c0] : !a -> tensor<20xi32>
           %u = tile.update %row, %y[%i, %c0] : tensor<20xi32>, !a
           %v = tile.update %x, %x[%c1, %c0] : !a, !a""",
        "%v, %u",
        lambda x, y, i: (np.concatenate([x[:1], x[:-1]]), with_row(y, i, x[0])),
    ),
    "nested": (
        """%s = scf.for %j = %c0 to %i step %c1 iter_args(%z = %x) -> !a {
             %t = arith.addi %z, %x : !a
             scf.yield %t : !a
           }
           %u = scf.for %j = %c0 to %i step %c1 iter_args(%z = %y) -> !a {
             %t = arith.addi %z, %s : !a
             scf.yield %t : !a
           }""",
        "%s, %u",
        lambda x, y, i: (x * (i + 1), y + x * (i + 1) * i),
    ),
    "branch": (
        """%odd = arith.index_cast %i : index to i1
           %s, %t = scf.if %odd -> (!a, !a) {
             %u = arith.muli %x, %y : !a
             scf.yield %u, %x : !a, !a
           } else {
             scf.yield %y, %x : !a, !a
           }""",
        "%s, %t",
        lambda x, y, i: (x * y if i % 2 else y, x),
    ),
    "switch": (
        """%s = scf.index_switch %i -> !a
           case 1 { scf.yield %y : !a }
           case 2 { %u = arith.addi %x, %x : !a
                    scf.yield %u : !a }
           default { scf.yield %x : !a }""",
        "%s, %y",
        lambda x, y, i: ({1: y, 2: x + x}.get(i, x), y),
    ),
}


@pytest.mark.parametrize("trips", [0, 1, 5])
@pytest.mark.parametrize("name", CARRIES)
def test_carried_tiles(name, trips):
    body, yielded, step = CARRIES[name]
    a, b = random((20, 20), "i32"), random((20, 20), "i32", 1)
    step = step or (lambda x, y, i: (x @ x + x, a @ b + y))
    expected = a, b
    for i in range(trips):
        expected = step(*expected, i)
    for actual, wanted in zip(loop(a, b, trips, body, yielded), expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize(
    ("name", "begin", "end", "step"),
    [
        ("i8", 0, 127, 100),
        ("i8", -128, 127, 2),
        ("i32", 3, 20, 4),
        ("i32", 5, 5, 2),
        ("index", 0, 2**63 - 1, 2**62),
        ("index", 2**63 - 4, 2**63 - 1, 2),
    ],
)
@pytest.mark.parametrize("known", [False, True], ids=["at-run-time", "as-constants"])
def test_a_counter_that_steps_past_the_end_of_its_type(name, begin, end, step, known):
    bounds = {"lo": begin, "hi": end, "by": step}
    constants = "\n".join(f"%{n} = arith.constant {v} : {name}" for n, v in bounds.items())
    parameters = "".join(f", %{n}: {name}" for n in bounds)
    widen = "index_cast" if name == "index" else "extsi"
    text = f"""func.func @main(%y: memref<i64>{"" if known else parameters}) {{
        {constants if known else ""}
        scf.for %i = %lo to %hi step %by : {name} {{
          %v = arith.{widen} %i : {name} to i64
          %old = memref.atomic_rmw addi %v, %y[] : (i64, memref<i64>) -> i64
        }}
        return
    }}"""
    (actual,) = run(text, np.array(0), *([] if known else bounds.values()))
    assert int(actual) % 2**64 == sum(range(begin, end, step)) % 2**64


def test_while_loop_over_tiles():
    x = np.abs(random((3, 33), "f64")) + 1
    body = """
        %limit = arith.constant 1.0e6 : f64
        %r0, %r1 = scf.while (%x = %a) : (!a) -> (!a, !r1) {
          %top = tile.reduce max %x axes [0, 1] : !a -> !r1
          %v = tile.extract %top[%c0, %c0] : !r1 -> f64
          %more = arith.cmpf olt, %v, %limit : f64
          scf.condition(%more) %x, %top : !a, !r1
        } do {
        ^bb0(%x: !a, %top: !r1):
          %next = arith.mulf %x, %a : !a
          scf.yield %next : !a
        }"""
    actual, top = compute(body, [x], [(x.shape, "f64"), ((1, 1), "f64")])
    expected = x
    while expected.max() < 1e6:
        expected = expected * x
    assert_same(actual, expected)
    assert top == expected.max()


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("shape", [(), (3, 10), (2, 3, 33), (128, 1)])
def test_map_with_several_results_and_outside_scalars(shape, name):
    a, b, pick = random(shape, name), random((), name, 1), random(shape, "i1", 2)
    body = f"""
        %outside = tile.extract %b[] : !b -> {name}
        %r0, %r1, %r2 = tile.map (%x = %a, %p = %c) : !a, !c -> !a, !a, !a {{
          %s, %t = scf.if %p -> ({name}, {name}) {{
            scf.yield %x, %outside : {name}, {name}
          }} else {{
            scf.yield %outside, %x : {name}, {name}
          }}
          tile.yield %s, %t, %outside : {name}, {name}, {name}
        }}"""
    results = compute(body, [a, b, pick], [(shape, name)] * 3)
    expected = [np.where(pick, a, b), np.where(pick, b, a), np.full(shape, b)]
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize("extent", EXTENTS)
def test_lanes_outside_a_branch_do_not_enter_its_loop(extent):
    """Counting Collatz steps would never end for the values below 1."""

    def count(n):
        return 0 if n == 1 else 1 + count(3 * n + 1 if n % 2 else n // 2)

    x = np.random.default_rng(extent).integers(-20, 60, extent)
    prelude = """
    func.func private @count(%start: i64) -> i64 {
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %three = arith.constant 3 : i64
      %end:2 = scf.while (%n = %start, %steps = %zero) : (i64, i64) -> (i64, i64) {
        %more = arith.cmpi ne, %n, %one : i64
        scf.condition(%more) %n, %steps : i64, i64
      } do {
      ^bb0(%n: i64, %steps: i64):
        %odd = arith.trunci %n : i64 to i1
        %triple = arith.muli %n, %three : i64
        %up = arith.addi %triple, %one : i64
        %down = arith.shrsi %n, %one : i64
        %next = arith.select %odd, %up, %down : i64
        %counted = arith.addi %steps, %one : i64
        scf.yield %next, %counted : i64, i64
      }
      return %end#1 : i64
    }"""
    body = """%r0 = tile.map (%n = %a) : !a -> !a {
        %zero = arith.constant 0 : i64
        %positive = arith.cmpi sgt, %n, %zero : i64
        %r = scf.if %positive -> i64 {
          %steps = func.call @count(%n) : (i64) -> i64
          scf.yield %steps : i64
        } else {
          scf.yield %n : i64
        }
        tile.yield %r : i64
    }"""
    (actual,) = compute(body, [x], [(x.shape, "i64")], prelude)
    assert actual.tolist() == [count(n) if n > 0 else n for n in x.tolist()]


def test_division_behind_its_own_test_for_zero():
    """Folding drops the guard of this division, since the branch makes it redundant."""
    a, b = random((40,), "i32"), np.arange(40, dtype=np.int32) % 3
    body = """%r0 = tile.map (%p = %a, %q = %b) : !a, !b -> !a {
        %zero = arith.constant 0 : i32
        %is_zero = arith.cmpi eq, %q, %zero : i32
        %r = scf.if %is_zero -> i32 {
          scf.yield %p : i32
        } else {
          %d = arith.remui %p, %q : i32
          scf.yield %d : i32
        }
        tile.yield %r : i32
    }"""
    assert_same(*compute(body, [a, b], [(a.shape, "i32")]), np.where(b, a % np.maximum(b, 1), a))


def test_loops_in_a_map_with_bounds_that_differ_by_lane():
    generator = np.random.default_rng(0)
    begin, end, step = (generator.integers(*r, 70, np.int32) for r in [(-5, 5), (-5, 20), (-1, 4)])
    begin[0], end[0], step[0] = 2**31 - 5, 2**31 - 1, 3
    body = """%r0 = tile.map (%lo = %a, %hi = %b, %s = %c) : !a, !b, !c -> !a {
        %zero = arith.constant 0 : i32
        %sum = scf.for %i = %lo to %hi step %s iter_args(%t = %zero) -> i32 : i32 {
          %u = scf.for %j = %c0 to %c3 step %c1 iter_args(%v = %t) -> i32 {
            %w = arith.addi %v, %i : i32
            scf.yield %w : i32
          }
          scf.yield %u : i32
        }
        tile.yield %sum : i32
    }"""
    (actual,) = compute(body, [begin, end, step], [((70,), "i32")])
    bounds = zip(begin.tolist(), end.tolist(), step.tolist(), strict=True)
    expected = [3 * sum(range(*b)) if b[2] > 0 else 0 for b in bounds]
    assert_same(actual, np.array(expected).astype(np.int32))


def test_a_map_with_no_operands_and_a_uniform_branch():
    flag = np.array(True)
    body = """%flag = tile.extract %a[] : !a -> i1
        %r0 = tile.map () -> !r0 {
          %v = scf.if %flag -> f32 {
            %n = tile.grid_dim 0
            %i = arith.index_cast %n : index to i32
            %f = arith.sitofp %i : i32 to f32
            %e = math.exp %f : f32
            scf.yield %e : f32
          } else {
            %z = arith.constant 0.0 : f32
            scf.yield %z : f32
          }
          tile.yield %v : f32
        }"""
    assert_close(*compute(body, [flag], [((3, 10), "f32")]), np.full((3, 10), np.e))


def test_attention_with_an_online_softmax():
    """Matmuls, reductions and maps, with three tiles carried together."""
    q, k, v = (random((n, 24), "f64", seed) for seed, n in enumerate([10, 96, 96]))
    body = """
        %n = arith.constant 96 : index
        %step = arith.constant 32 : index
        %low = arith.constant dense<-1.0e30> : !col
        %none = arith.constant dense<0.0> : !col
        %zero = arith.constant dense<0.0> : !a
        %end:3 = scf.for %j = %c0 to %n step %step
            iter_args(%m = %low, %l = %none, %o = %zero) -> (!col, !col, !a) {
          %k = tile.load %b_array[%j, %c0] : memref<?x?xf64> -> tensor<32x24xf64>
          %v = tile.load %c_array[%j, %c0] : memref<?x?xf64> -> tensor<32x24xf64>
          %kt = tile.transpose %k [1, 0] : tensor<32x24xf64> -> tensor<24x32xf64>
          %s = tile.matmul %a, %kt : !a, tensor<24x32xf64> -> !s
          %top = tile.reduce max %s axes [1] : !s -> !col
          %m2 = arith.maximumf %m, %top : !col
          %ms = tile.broadcast %m2 : !col -> !s
          %d = arith.subf %s, %ms : !s
          %p = math.exp %d : !s
          %drop = arith.subf %m, %m2 : !col
          %scale = math.exp %drop : !col
          %sum = tile.reduce add %p axes [1] : !s -> !col
          %l2 = math.fma %l, %scale, %sum : !col
          %scales = tile.broadcast %scale : !col -> !a
          %scaled = arith.mulf %o, %scales : !a
          %o2 = tile.matmul %p, %v, %scaled : !s, tensor<32x24xf64> -> !a
          scf.yield %m2, %l2, %o2 : !col, !col, !a
        }
        %ls = tile.broadcast %end#1 : !col -> !a
        %r0 = arith.divf %end#2, %ls : !a"""
    prelude = "!col = tensor<10x1xf64>\n!s = tensor<10x32xf64>"
    (actual,) = compute(body, [q, k, v], [(q.shape, "f64")], prelude)
    weights = np.exp(wide(q) @ k.T)
    np.testing.assert_allclose(actual, weights / weights.sum(1, keepdims=True) @ v, atol=1e-13)


@pytest.mark.parametrize("grid", [(5,), (3, 7), (40, 3, 50), (1, 1, 9), (2, 0, 2)])
@pytest.mark.parametrize("threads", [1, 2, 64])
def test_each_block_runs_once(grid, threads):
    text = """tile.kernel @main(%visits: memref<?x?x?x3xi64>) {
        %c0 = arith.constant 0 : index
        %x = tile.block_id 0
        %y = tile.block_id 1
        %z = tile.block_id 2
        %axes = tile.iota 0 : tensor<3xindex>
        %sizes = tile.map (%axis = %axes) : tensor<3xindex> -> tensor<3xi64> {
          %n = scf.index_switch %axis -> index
          case 0 { %n = tile.grid_dim 0  scf.yield %n : index }
          case 1 { %n = tile.grid_dim 1  scf.yield %n : index }
          default { %n = tile.grid_dim 2  scf.yield %n : index }
          %size = arith.index_cast %n : index to i64
          tile.yield %size : i64
        }
        tile.atomic_add %sizes, %visits[%y, %z, %x, %c0] : tensor<3xi64>, memref<?x?x?x3xi64>
        tile.return
    }"""
    x, y, z = (*grid, 1, 1)[:3]
    visits = np.zeros((y + 1, z + 1, x + 1, 3), np.int64)
    options = ["--threads", threads]
    (actual,) = run(text, visits, grid=",".join(map(str, grid)), options=options)
    visits[:y, :z, :x] = x, y, z
    assert_same(actual, visits)
