"""tile.matmul, alone and in the loops that are blocked as one product."""

import itertools

import numpy as np
import pytest
from harness import (
    COMPLEX,
    EXTENTS,
    INTEGERS,
    TYPES,
    assert_close,
    assert_same,
    compute,
    element,
    example,
    memref,
    random,
    run,
    sized,
    tile,
    wide,
)


def assert_product(actual, a, b, addend=0):
    expected, scale = wide(a) @ wide(b) + addend, np.abs(wide(a)) @ np.abs(wide(b)) + np.abs(addend)
    if "16" in element(actual):
        # Summed in f32 and rounded once.
        assert_close(actual, expected, 1, np.abs(expected) + scale / 500)
    else:
        assert_close(actual, expected, 8, scale)


def multiply(a, b, name, marks=""):
    acc = random((*a.shape[:-1], b.shape[-1]), name, 2)
    body = f"""%r0 = tile.matmul {marks} %a, %b : !a, !b -> !r0
               %r1 = tile.matmul {marks} %a, %b, %c : !a, !b -> !r0"""
    return *compute(body, [a, b, acc], [(acc.shape, name)] * 2), acc


@pytest.mark.parametrize(
    ("batch", "m", "n", "k"),
    [
        *(((), m, n, EXTENTS[(m + n) % 5]) for m, n in itertools.product(EXTENTS, EXTENTS)),
        ((), 40, 200, 70),
        ((), 8, 8, 4),
        ((3,), 10, 33, 3),
        ((2, 1, 3), 20, 17, 20),
    ],
)
def test_shapes(batch, m, n, k):
    a, b = random((*batch, m, k), "f32"), random((*batch, k, n), "f32", 1)
    plain, added, acc = multiply(a, b, "f32", "tf32" * (m == 3))
    assert_product(plain, a, b)
    assert_product(added, a, b, wide(acc))


@pytest.mark.parametrize(
    ("left", "right", "name"),
    [
        *((t, t, t) for t in TYPES if t not in INTEGERS),
        ("f32", "f16", "f64"),
        ("f16", "f16", "f32"),
        ("bf16", "f16", "bf16"),
        ("f64", "f32", "f16"),
        ("i8", "f32", "f32"),
        ("f16", "i32", "f64"),
        ("f32", "complex<f32>", "complex<f64>"),
        ("complex<f64>", "i16", "complex<f32>"),
    ],
)
def test_float_types(left, right, name):
    a, b = random((10, 128), left), random((128, 33), right, 1)
    plain, added, acc = multiply(a, b, name)
    assert_product(plain, a, b)
    assert_product(added, a, b, wide(acc))


@pytest.mark.parametrize("marks", ["", "unsigned"])
@pytest.mark.parametrize(
    ("left", "right", "name"),
    [
        *((t, t, t) for t in INTEGERS),
        ("i8", "i8", "i32"),
        ("i1", "i16", "i64"),
        ("i32", "i8", "i16"),
    ],
)
def test_integer_types(left, right, name, marks):
    def extend(x):
        if x.dtype == bool:
            return x.astype(np.int64) * (1 if marks else -1)
        return (x.view(f"u{x.itemsize}") if marks else x).astype(np.int64)

    def wrap(x):
        return x % 2 if name == "i1" else x.astype(TYPES[name])

    a, b = random((10, 33), left), random((33, 70), right, 1)
    plain, added, acc = multiply(a, b, name, marks)
    assert_same(plain, wrap(extend(a) @ extend(b)))
    assert_same(added, wrap(extend(a) @ extend(b) + extend(acc)))


@pytest.mark.parametrize(("m", "n", "k"), [(33, 40, 20), (3, 10, 1), (10, 1, 33)])
def test_operands_that_are_views(m, n, k):
    a, b, bias = random((k, m), "f32"), random((n, k), "f32", 1), random((m, 1), "f32", 2)
    left, right = tile((m, k), "f32"), tile((k, n), "f32")
    body = f"""%at = tile.transpose %a [1, 0] : !a -> {left}
        %bt = tile.transpose %b [1, 0] : !b -> {right}
        %bias = tile.broadcast %c : !c -> !r0
        %r0 = tile.matmul %at, %bt, %bias : {left}, {right} -> !r0
        %i = tile.iota 1 : {left}
        %twos = arith.constant dense<2.0> : {right}
        %j = tile.iota 1 : {right}
        %r1 = tile.matmul %i, %twos : {left}, {right} -> !r0
        %r2 = tile.matmul %i, %j : {left}, {right} -> !r0"""
    turned, splat, positions = compute(body, [a, b, bias], [((m, n), "f32")] * 3)
    assert_product(turned, a.T, b.T, wide(bias))
    assert_product(splat, np.indices((m, k))[1], np.full((k, n), 2))
    assert_product(positions, np.indices((m, k))[1], np.indices((k, n))[1])


def looped(sizes, names=("f32",) * 3, turned="", layout="", start=0, pad="", after=None):
    """C += A * B in tiles of `sizes`. The operands named in `turned` are stored transposed."""
    m, n, k = sizes
    arrays = [f"memref<?x?x{name}{layout}>" for name in names]
    a, b, c = (tile(s, name) for s, name in zip([(m, k), (k, n), (m, n)], names, strict=True))

    def load(name, index, shape, at):
        array, own, stored = arrays[index], *(tile(s, names[index]) for s in (shape, shape[::-1]))
        if name not in turned:
            return f"%{name} = tile.load %{name.upper()}[{at[0]}, {at[1]}] {pad} : {array} -> {own}"
        return f"""%t{name} = tile.load %{name.upper()}[{at[1]}, {at[0]}] : {array} -> {stored}
                   %{name} = tile.transpose %t{name} [1, 0] : {stored} -> {own}"""

    return f"""
    tile.kernel @main(%A: {arrays[0]}, %B: {arrays[1]}, %C: {arrays[2]}, %K: index) {{
      %start = arith.constant {start} : index
      %one = arith.constant 1.0 : f32
      %m = arith.constant {m} : index
      %n = arith.constant {n} : index
      %step = arith.constant {k} : index
      %i = tile.block_id 0
      %j = tile.block_id 1
      %row = arith.muli %i, %m : index
      %col = arith.muli %j, %n : index
      %old = tile.load %C[%row, %col] : {arrays[2]} -> {c}
      %sum = scf.for %k = %start to %K step %step iter_args(%acc = %old) -> {c} {{
        {load("a", 0, (m, k), ("%row", "%k"))}
        {load("b", 1, (k, n), ("%k", "%col"))}
        %next = tile.matmul %a, %b, %acc : {a}, {b} -> {c}
        scf.yield %next : {c}
      }}
      {f"%result = {after} %sum : {c}" if after else ""}
      tile.store {"%result" if after else "%sum"}, %C[%row, %col] : {c}, {arrays[2]}
      tile.return
    }}"""


def run_looped(problem, sizes, names=("f32",) * 3, turned="", **options):
    m, n, k = problem
    a, b, c = (random(s, t, i) for i, (s, t) in enumerate(zip([(m, k), (k, n), (m, n)], names)))  # noqa: B905
    stored = [x.T if name in turned else x for name, x in (("a", a), ("b", b))]
    grid = f"{-(-m // sizes[0])},{-(-n // sizes[1])}"
    *_, actual = run(looped(sizes, names, turned, **options), *stored, c, k, grid=grid)
    return actual, a, b, wide(c)


@pytest.mark.parametrize(
    "sizes", [(128, 128, 32), (64, 64, 8), (8, 4, 8), (10, 33, 3), (33, 200, 1)]
)
@pytest.mark.parametrize(
    "problem",
    [(1, 1, 1), (5, 7, 0), (128, 256, 64), (150, 137, 1100), (261, 300, 77), (70, 97, 31)],
)
def test_loops(problem, sizes):
    assert_product(*run_looped(problem, sizes))


@pytest.mark.cpu_only("the CPU keeps panels from block to block")
def test_packed_panels_do_not_outlive_their_launch():
    """The second launch has the same blocks and addresses, but B has changed."""
    a, b = random((1024, 300), "f32"), random((300, 128), "f32", 1)
    text = example("matmul").replace("@main", "@multiply")
    text += """!m = memref<?x?xf32>
    func.func @main(%A: !m, %B: !m, %C: !m, %other: !m) {
      func.call @multiply(%A, %B, %C) : (!m, !m, !m) -> ()
      memref.copy %other, %B : !m to !m
      func.call @multiply(%A, %B, %C) : (!m, !m, !m) -> ()
      return
    }"""
    assert_product(run(text, a, -b, np.zeros((1024, 128), np.float32), b)[2], a, b)


def test_a_sum_too_long_to_keep_packed():
    assert_product(*run_looped((20, 130, 9000), (8, 128, 32)))


@pytest.mark.parametrize(
    "names", [("f64",) * 3, ("f16",) * 3, ("bf16", "bf16", "f32"), ("f32", "f16", "f64")]
)
def test_loops_of_other_types(names):
    assert_product(*run_looped((70, 75, 600), (32, 48, 16), names))


def test_a_loop_of_complex_products():
    assert_product(*run_looped((20, 21, 30), (8, 16, 4), ("complex<f32>",) * 3))


@pytest.mark.parametrize("turned", ["a", "b", "ab"])
def test_loops_over_transposed_operands(turned):
    assert_product(*run_looped((70, 75, 600), (32, 64, 16), turned=turned))


@pytest.mark.parametrize("layout", ["[1, ?]", "[?, 2]", "[-700, 1]"])
@pytest.mark.parametrize("sizes", [(32, 64, 16), (5, 16, 3), (1, 32, 8)])
def test_loops_over_strided_arrays(sizes, layout):
    layout = f", strided<{layout}, offset: ?>"
    problem = (70, 75, sized(601, 100))
    assert_product(*run_looped(problem, sizes, layout=layout))


def test_a_loop_that_starts_before_the_arrays():
    assert_product(*run_looped((70, 75, 100), (32, 64, 16), start=-21))


def test_padding_is_ordinary_data_in_a_loop():
    actual, a, b, c = run_looped((40, 40, 20), (32, 32, 16), pad="pad %one")
    assert_product(actual, a, b, c + 12)


@pytest.mark.parametrize("turned", ["", "a", "b"])
@pytest.mark.parametrize("problem", [(70, 75, 100), (70, 3, 100), (2, 65, 600), (33, 1, 40)])
def test_a_loop_whose_result_is_used_by_a_map(problem, turned):
    actual, a, b, c = run_looped(problem, (32, 64, 16), turned=turned, after="arith.negf")
    assert_product(-actual, a, b, c)


def test_columns_past_the_output_count_if_they_are_moved_into_it():
    a, b, c = random((32, 40), "f32"), random((40, 64), "f32", 1), np.zeros((32, 5), np.float32)
    text = looped((32, 64, 16), after="arith.negf").replace(
        "tile.store %result,",
        "%flipped = tile.flip %result axis 1 : tensor<32x64xf32>\n tile.store %flipped,",
    )
    *_, actual = run(text, a, b, c, 40, grid="1,1")
    assert_product(-actual, a, b[:, :-6:-1])


def test_packed_panels_follow_writes_to_their_array():
    """Each trip of the outer loop changes B, directly or through an alias."""
    a, b = random((8, 32), "f64"), random((32, 32), "f64", 1)
    text = """
    !m = memref<?x?xf64>
    tile.kernel @repeat(%A: !m, %B: !m, %out: !m, %n: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c8 = arith.constant 8 : index
      %zero = arith.constant dense<0.0> : tensor<8x32xf64>
      scf.for %round = %c0 to %c3 step %c1 {
        %sum = scf.for %k = %c0 to %n step %c8 iter_args(%acc = %zero) -> tensor<8x32xf64> {
          %a = tile.load %A[%c0, %k] : !m -> tensor<8x8xf64>
          %b = tile.load %B[%k, %c0] : !m -> tensor<8x32xf64>
          %next = tile.matmul %a, %b, %acc : tensor<8x8xf64>, tensor<8x32xf64> -> tensor<8x32xf64>
          scf.yield %next : tensor<8x32xf64>
        }
        tile.store %sum, %out[%c0, %c0] : tensor<8x32xf64>, !m
      }
      tile.return
    }
    func.func @main(%A: !m, %B: !m, %n: index) {
      %c1 = arith.constant 1 : index
      tile.launch @repeat[%c1](%A, %B, %B, %n) : !m, !m, !m, index
      return
    }"""
    _, actual = run(text, a, b, 32)
    for _ in range(3):
        b[:8] = a @ b
    np.testing.assert_allclose(actual, b, rtol=0, atol=1e-11)


SUM_OF_PRODUCTS = """
tile.kernel @main(%A: !A, %B: !A, %C: !C) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %step = arith.constant {k} : index
  %height = arith.constant {m} : index
  %block = tile.block_id 0
  %row = arith.muli %block, %height : index
  %K = memref.dim %A, %c1 : !A
  %start = tile.load %C[%row, %c0] : !C -> !c
  %sum = scf.for %k = %c0 to %K step %step iter_args(%acc = %start) -> !c {{
    %a = tile.load %A[%row, %k] : !A -> !a
    %b = tile.load %B[%k, %c0] : !A -> !b
    %next = tile.matmul {options} %a, %b, %acc : !a, !b -> !c
    scf.yield %next : !c
  }}
  tile.store %sum, %C[%row, %c0] : !c, !C
  tile.return
}}"""


@pytest.mark.parametrize(("m", "n", "k"), [(32, 64, 32), (7, 5, 12), (9, 21, 3)])
@pytest.mark.parametrize("name", ["i8", "i8 unsigned", "i16", "i16 unsigned", *COMPLEX])
def test_loops_over_narrow_integers_and_complex_numbers(name, m, n, k):
    name, _, options = name.partition(" ")
    total = name if name in COMPLEX else "i32"
    depth = sized(2501, 101)
    a, b = random((2 * m - 1, depth), name), random((depth, n - 1), name)
    c = random((2 * m - 1, n - 1), total)
    types = {"A": memref(a), "C": memref(c), "a": tile((m, k), name), "b": tile((k, n), name)}
    program = "".join(
        f"!{t} = {text}\n" for t, text in (types | {"c": tile((m, n), total)}).items()
    )
    program += SUM_OF_PRODUCTS.format(m=m, k=k, options=options)
    actual = run(program, a, b, c, grid=2)[2]
    if total == "i32":
        a, b = (x.view(f"{'u' if options else 'i'}{x.itemsize}").astype(np.int32) for x in (a, b))
        assert_same(actual, c + a @ b)
    else:
        assert_close(actual, c + wide(a) @ wide(b), 16, 4 * np.sqrt(depth))


@pytest.mark.parametrize("rows", range(1, 15))
def test_loops_touch_only_the_rows_and_columns_that_exist(rows):
    assert_product(*run_looped((rows, 9 * rows - 2, 600 - 41 * rows), (32, 128, 16)))


@pytest.mark.parametrize("turned", ["", "b"])
@pytest.mark.parametrize("problem", [(70, 75, 601), (3, 5, 1)])
def test_loops_of_bf16_with_an_odd_depth(problem, turned):
    assert_product(*run_looped(problem, (32, 64, 16), ("bf16", "bf16", "f32"), turned))


@pytest.mark.cpu_only("tensor cores have their own rules for tiny numbers")
@pytest.mark.parametrize("exponents", [(-130, 20), (20, -130), (-70, -70), (-56, -56), (-57, -83)])
def test_loops_of_bf16_keep_subnormal_numbers(exponents):
    """One element of each operand is tiny. All the products are exact."""
    a, b = np.zeros((40, 67)), np.zeros((67, 70))
    a[33, 66], b[66, 69] = np.ldexp(1.5, exponents)
    operands = [x.astype(TYPES["bf16"]) for x in (a, b)]
    program = looped((32, 64, 16), ("bf16", "bf16", "f32"))
    *_, actual = run(program, *operands, np.zeros((40, 70), np.float32), 67, grid="2,2")
    assert actual[33, 69] != 0
    assert_same(actual, a @ b)


@pytest.mark.parametrize("pad", ["", "pad %one"])
@pytest.mark.parametrize(("left", "right"), [(5, 5), (3, 14), (14, 3), (16, 9), (0, 7)])
def test_one_product_of_operands_that_end_at_different_depths(left, right, pad):
    a, b = random((13, left), "f32"), random((right, 7), "f32", 1)
    b[-1, 0] = np.inf
    text = f"""!m = memref<?x?xf32>
    !t = tensor<16x16xf32>
    tile.kernel @main(%A: !m, %B: !m, %C: !m) {{
      %c0 = arith.constant 0 : index
      %one = arith.constant 1.0 : f32
      %a = tile.load %A[%c0, %c0] {pad} : !m -> !t
      %b = tile.load %B[%c0, %c0] {pad} : !m -> !t
      %c = tile.matmul %a, %b : !t, !t -> !t
      tile.store %c, %C[%c0, %c0] : !t, !m
      tile.return
    }}"""
    *_, actual = run(text, a, b, np.zeros((13, 7), np.float32), grid=1)
    a = np.pad(wide(a), ((0, 0), (0, 16 - left)), constant_values=bool(pad))
    b = np.pad(wide(b), ((0, 16 - right), (0, 0)), constant_values=bool(pad))
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(actual, (a[:, :, None] * b).sum(axis=1), atol=1e-5)


@pytest.mark.cpu_only("the CPU splits blocks among threads")
@pytest.mark.parametrize("turned", ["", "a"])
@pytest.mark.parametrize("name", ["f32", "f16"])
@pytest.mark.parametrize(("rows", "tile_rows"), [(128, 128), (50, 128), (99, 75), (300, 128)])
def test_a_long_sum_in_few_blocks(rows, tile_rows, name, turned):
    assert_product(*run_looped((rows, 60, 3001), (tile_rows, 64, 32), (name,) * 3, turned))


@pytest.mark.cpu_only("the CPU splits blocks among threads")
def test_one_block_that_overwrites_its_second_operand():
    a, b = random((128, 2000), "f32"), random((2000, 128), "f32", 1)
    text = example("matmul").replace("@main", "@multiply")
    text += """!m = memref<?x?xf32>
    func.func @main(%A: !m, %B: !m) {
      %c1 = arith.constant 1 : index
      tile.launch @matmul[%c1, %c1](%A, %B, %B) : !m, !m, !m
      return
    }"""
    assert_product(run(text, a, b)[1][:128], a, b)
