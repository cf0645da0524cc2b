"""Gradients of host functions, and tile.vjp."""

import re

import numpy as np
import pytest
from gradients import autodiff, check, vjp
from harness import assert_close, assert_same, attempt, failure, random, run, wide

# y = sin(x) * k, in blocks of 4.
WAVE = """
    !v = memref<?xf64, strided<[?], offset: ?>>
    tile.kernel private @wave(%x: !v, %y: !v, %k: f64) {
      %c4 = arith.constant 4 : index
      %block = tile.block_id 0
      %first = arith.muli %block, %c4 : index
      %t = tile.load %x[%first] : !v -> tensor<4xf64>
      %s = math.sin %t : tensor<4xf64>
      %ks = tile.broadcast %k : f64 -> tensor<4xf64>
      %p = arith.mulf %s, %ks : tensor<4xf64>
      tile.store %p, %y[%first] : tensor<4xf64>, !v
      tile.return
    }
    func.func private @apply(%x: !v, %y: !v, %k: f64) {
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %n = memref.dim %y, %c0 : !v
      %blocks = arith.ceildivsi %n, %c4 : index
      tile.launch @wave[%blocks](%x, %y, %k) : !v, !v, f64
      return
    }"""
APPLY = "(!v, !v, f64) -> ()"


def host(parameters, body, results=""):
    constants = "\n".join(f"%c{i} = arith.constant {i} : index" for i in range(3))
    return f"{WAVE}\nfunc.func @main({parameters}) {results} {{\n{constants}\n{body}\n}}"


def f64(*shape, seed=0):
    return random(shape, "f64", seed)


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_a_loop_that_swaps_two_arrays(steps):
    body = f"""%end:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (!v, !v) {{
                 func.call @apply(%a, %b, %k) : {APPLY}
                 scf.yield %b, %a : !v, !v
               }}
               return"""

    def reference(x, y, k, n):
        for _ in range(n):
            y[:] = np.sin(x) * k
            x, y = y, x

    check(
        host("%x: !v, %y: !v, %k: f64, %n: index", body),
        reference,
        f64(9),
        f64(9, seed=1),
        1.3,
        steps,
    )


def test_one_array_passed_twice_in_a_loop():
    body = f"""scf.for %i = %c0 to %n step %c1 {{
                 func.call @apply(%x, %x, %k) : {APPLY}
               }}
               return"""

    def reference(x, k, n):
        for _ in range(n):
            x[:] = np.sin(x) * k

    check(host("%x: !v, %k: f64, %n: index", body), reference, f64(9), 1.3, 3)


@pytest.mark.parametrize("axis", [0, 1])
def test_steps_through_the_views_of_one_array(axis):
    def view(name, at):
        offsets, sizes = ([at, "0"], "1, 5") if axis == 0 else (["0", at], "5, 1")
        found = f"memref<5xf64, strided<[{1 if axis == 0 else 5}], offset: ?>>"
        return f"""%{name}0 = memref.subview %u[{", ".join(offsets)}] [{sizes}] [1, 1]
                       : memref<5x5xf64> to {found}
                   %{name} = memref.cast %{name}0 : {found} to !v"""

    body = f"""%c4 = arith.constant 4 : index
               scf.for %i = %c0 to %c4 step %c1 {{
                 %next = arith.addi %i, %c1 : index
                 {view("old", "%i")}
                 {view("new", "%next")}
                 func.call @apply(%old, %new, %k) : {APPLY}
               }}
               return"""

    def reference(u, k):
        u = u if axis == 0 else u.T
        for i in range(4):
            u[i + 1] = np.sin(u[i]) * k

    check(host("%u: memref<5x5xf64>, %k: f64", body), reference, f64(5, 5), 1.3)


@pytest.mark.parametrize("allocate", ["alloc", "alloca"])
def test_temporaries_in_a_loop_with_a_scalar_from_an_array(allocate):
    body = f"""%size = memref.dim %x, %c0 : !v
               scf.for %i = %c0 to %c2 step %c1 {{
                 %memory = memref.{allocate}(%size) : memref<?xf64>
                 %t = memref.cast %memory : memref<?xf64> to !v
                 %k = memref.load %y[%i] : !v
                 %square = arith.mulf %k, %k : f64
                 func.call @apply(%x, %t, %k) : {APPLY}
                 func.call @apply(%t, %y, %square) : {APPLY}
                 {"memref.dealloc %memory : memref<?xf64>" if allocate == "alloc" else ""}
               }}
               return"""

    def reference(x, y):
        for i in range(2):
            y[:] = np.sin(np.sin(x) * y[i]) * y[i] ** 2

    check(host("%x: !v, %y: !v", body), reference, f64(9), f64(9, seed=1))


@pytest.mark.parametrize("name", ["f64", "complex<f64>"])
@pytest.mark.parametrize("shape", [(), (1500,), (3, 5), (2, 3, 2, 4)])
@pytest.mark.parametrize("strided", [False, True])
def test_fill_and_copy(shape, name, strided):
    layout = f", strided<[{', '.join('?' * len(shape))}], offset: ?>" if strided else ""
    array = f"memref<{'?x' * len(shape)}{name}{layout}>"
    program = f"""
        func.func @main(%x: {array}, %y: {array}, %k: memref<{name}>) {{
          memref.copy %x, %y : {array} to {array}
          %value = memref.load %k[] : memref<{name}>
          tile.fill %value, %x : {array}
          return
        }}"""

    def reference(x, y, k):
        y[...] = x
        x[...] = k

    check(program, reference, random(shape, name), random(shape, name, 1), random((), name, 2))


def test_a_copy_between_overlapping_views():
    body = """%a = memref.subview %x[0] [5] [1] : memref<7xf64> to memref<5xf64, strided<[1]>>
              %b = memref.subview %x[2] [5] [1]
                  : memref<7xf64> to memref<5xf64, strided<[1], offset: 2>>
              memref.copy %a, %b
                  : memref<5xf64, strided<[1]>> to memref<5xf64, strided<[1], offset: 2>>
              return"""

    def reference(x):
        x[2:] = x[:5].copy()

    check(host("%x: memref<7xf64>", body), reference, f64(7))


def test_reshaped_and_transposed_views():
    body = f"""%t = memref.transpose %x (i, j) -> (j, i)
                   : memref<2x6xf64> to memref<6x2xf64, strided<[1, 6]>>
               memref.copy %t, %y : memref<6x2xf64, strided<[1, 6]>> to memref<6x2xf64>
               %flat = memref.collapse_shape %y [[0, 1]] : memref<6x2xf64> into memref<12xf64>
               %any = memref.cast %flat : memref<12xf64> to !v
               func.call @apply(%any, %any, %k) : {APPLY}
               %back = memref.expand_shape %flat [[0, 1]] output_shape [2, 6]
                   : memref<12xf64> into memref<2x6xf64>
               memref.copy %back, %x : memref<2x6xf64> to memref<2x6xf64>
               return"""

    def reference(x, y, k):
        y[:] = np.sin(x.T) * k
        x[:] = y.reshape(2, 6)

    program = host("%x: memref<2x6xf64>, %y: memref<6x2xf64>, %k: f64", body)
    check(program, reference, f64(2, 6), f64(6, 2), 1.3)


def test_an_array_with_static_strides_is_saved_in_the_same_layout():
    array = "memref<2x3xf64, strided<[1, 4], offset: 5>>"
    program = f"""
        tile.kernel private @square(%x: {array}) {{
          %c0 = arith.constant 0 : index
          %t = tile.load %x[%c0, %c0] : {array} -> tensor<2x3xf64>
          %s = arith.mulf %t, %t : tensor<2x3xf64>
          tile.store %s, %x[%c0, %c0] : tensor<2x3xf64>, {array}
          tile.return
        }}
        func.func @main(%x: {array}) {{
          %c1 = arith.constant 1 : index
          tile.launch @square[%c1](%x) : {array}
          tile.launch @square[%c1](%x) : {array}
          return
        }}"""
    check(program, lambda x: np.power(x, 4, out=x), f64(2, 3))


def test_a_global_carries_the_gradient_between_kernels():
    program = """
        memref.global "private" @between : memref<3xf64> = dense<1.0>
        tile.kernel private @add(%x: memref<3xf64>) {
          %c0 = arith.constant 0 : index
          %g = memref.get_global @between : memref<3xf64>
          %t = tile.load %x[%c0] : memref<3xf64> -> tensor<3xf64>
          tile.atomic_add %t, %g[%c0] : tensor<3xf64>, memref<3xf64>
          tile.return
        }
        tile.kernel private @square(%y: memref<3xf64>) {
          %c0 = arith.constant 0 : index
          %g = memref.get_global @between : memref<3xf64>
          %t = tile.load %g[%c0] : memref<3xf64> -> tensor<3xf64>
          %s = arith.mulf %t, %t : tensor<3xf64>
          tile.store %s, %y[%c0] : tensor<3xf64>, memref<3xf64>
          tile.return
        }
        func.func @main(%x: memref<3xf64>, %y: memref<3xf64>) {
          %c1 = arith.constant 1 : index
          tile.launch @add[%c1](%x) : memref<3xf64>
          tile.launch @square[%c1](%y) : memref<3xf64>
          tile.launch @add[%c1](%y) : memref<3xf64>
          return
        }"""
    check(program, lambda x, y: np.square(x + 1, out=y), f64(3), f64(3, seed=1))


NORM = f"""
    func.func private @norm(%x: !v, %y: !v, %k: f64) -> (i32, f64) {{
      %c0 = arith.constant 0 : index
      %seven = arith.constant 7 : i32
      func.call @apply(%x, %y, %k) : {APPLY}
      %first = memref.load %y[%c0] : !v
      %square = arith.mulf %first, %first : f64
      return %seven, %square : i32, f64
    }}"""


def test_the_fresh_form_overwrites_gradients_and_keeps_cotangents():
    body = """%half = arith.constant 0.5 : f64
              %n, %r = tile.vjp @norm(%x grad %dx, %y cotangent %dy, %k grad %dk) cotangents(%half)
                  : !v, !v, f64 -> (i32, f64)
              return %r : f64"""
    parameters = "%x: !v, %y: !v, %dx: !v, %dy: !v, %dk: memref<f64>, %k: f64"
    x, y, dx, dy = (f64(6, seed=seed) for seed in range(4))
    done, after = attempt(host(parameters, body, "-> f64") + NORM, x, y, dx, dy, np.array(9.0), 2.0)
    assert done.returncode == 0, done.stderr
    total = dy + np.eye(6)[0] * 2 * np.sin(x[0])
    assert float(done.stdout) == pytest.approx(4 * np.sin(x[0]) ** 2)
    assert_close(after[1], 2 * np.sin(x))
    assert_close(after[2], total * 2 * np.cos(x), 16)
    assert_same(after[3], dy)
    assert_close(after[4], total @ np.sin(x), 64)


def test_the_accumulating_form_composes_across_launches():
    body = """tile.launch @wave[%c2](%x, %t, %k) : !v, !v, f64
              tile.vjp accumulate @wave[%c2](%t grad %dt, %y grad %dy, %k) : !v, !v, f64
              tile.vjp accumulate backward @wave[%c2](%x grad %dx, %t grad %dt, %k) : !v, !v, f64
              return"""
    x, t, y, dx, dy = (f64(7, seed=seed) for seed in range(5))
    program = host("%x: !v, %t: !v, %y: !v, %dx: !v, %dt: !v, %dy: !v, %k: f64", body)
    after = run(program, x, t, y, dx, np.zeros(7), dy, 1.0)
    assert_close(after[3], dx + dy * np.cos(np.sin(x)) * np.cos(x), 16, scale=4)
    assert_same(np.array(after[4:]), np.zeros((2, 7)))


def test_gradients_are_zero_where_the_grid_does_not_reach():
    x, y = f64(11), f64(11, seed=1)
    options = ["--entry", "wave"]
    _, (dx,) = vjp(WAVE, x, y, 1.0, cotangents={1: 1}, wanted=[0], grid="2", options=options)
    assert_close(dx, np.where(np.arange(11) < 8, np.cos(x), 0))


ROW_IN_PARTS = """!m = memref<?x?xf64>
tile.kernel @sums(%x: !m, %y: memref<?xf64>, %end: index, %pick: index) {{
  %c0 = arith.constant 0 : index
  %start = arith.constant {start} : index
  %step = arith.constant {step} : index
  %i = tile.block_id 0
  %zero = arith.constant dense<0.0> : tensor<1xf64>
  %sum = scf.for %j = %start to %end step %step iter_args(%s = %zero) -> tensor<1xf64> {{
    %part = tile.load %x[%i, %j] : !m -> tensor<64xf64>
    %squares = arith.mulf %part, %part : tensor<64xf64>
    %more = tile.reduce add %squares axes [0] : tensor<64xf64> -> tensor<1xf64>
    %next = arith.addf %s, %more : tensor<1xf64>
    scf.yield %next : tensor<1xf64>
  }}
  %one = tile.load %x[{row}, %pick] : !m -> tensor<1xf64>
  %total = arith.addf %sum, %one : tensor<1xf64>
  tile.store %total, %y[%i] : tensor<1xf64>, memref<?xf64>
  tile.return
}}
func.func @main(%x: !m, %y: memref<?xf64>, %end: index, %pick: index) {{
  %c0 = arith.constant 0 : index
  %rows = memref.dim %y, %c0 : memref<?xf64>
  tile.launch @sums[%rows](%x, %y, %end, %pick) : !m, memref<?xf64>, index, index
  return
}}"""


@pytest.mark.parametrize("row", ["%i", "%c0"])
@pytest.mark.parametrize(
    ("rows", "start", "end", "step"),
    [
        (5, 0, 150, 64),
        (3, 0, 150, 64),
        (5, 0, 70, 64),
        (5, 0, 0, 64),
        (5, 64, 150, 64),
        (5, 0, 150, 32),
    ],
)
def test_a_loop_and_one_more_load_share_a_fresh_gradient(rows, start, end, step, row):
    """Where the loop covers its row once, it overwrites what the gradient's array held."""
    x, seed = random((5, 150), "f64"), random((rows,), "f64", 1)
    text = autodiff(ROW_IN_PARTS.format(start=start, step=step, row=row), "function=main forward")
    arguments = [x, np.zeros(rows), end, 140, seed, np.full_like(x, np.nan)]
    actual = run(text, *arguments, options=["--entry", "main_vjp"])[-1]
    expected = np.zeros_like(x)
    for j in range(start, end, step):
        expected[:rows, j : j + 64] += 2 * x[:rows, j : j + 64] * seed[:, None]
    for i in range(rows):
        expected[i if row == "%i" else 0, 140] += seed[i]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-13)


def test_a_loop_stores_the_gradient_that_it_tiles():
    text = autodiff(ROW_IN_PARTS.format(start=0, step=64, row="%i"), "function=main forward")
    assert re.search(r"tile.store .*tensor<64xf64>", text)


def test_the_gradient_of_a_gradient():
    body = """tile.vjp @apply(%x grad %dx, %y cotangent %dy, %k) : !v, !v, f64
              return"""

    def reference(x, y, dx, dy, k):
        y[:] = np.sin(x) * k
        dx[:] = np.cos(x) * k * dy

    program = host("%x: !v, %y: !v, %dx: !v, %dy: !v, %k: f64", body)
    check(program, reference, *(f64(6, seed=seed) for seed in range(4)), 1.3)


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_half_arrays_through_two_launches(name):
    body = f"""func.call @apply(%x, %y, %k) : {APPLY}
               func.call @apply(%y, %y, %k) : {APPLY}
               return"""
    program = host("%x: !v, %y: !v, %k: f64", body).replace("f64", name)
    x, seed = random((9,), name), random((9,), name, 1)
    _, (dx,) = vjp(program, x, x, 0.5, cotangents={1: seed}, wanted=[0])
    assert_close(dx, wide(seed) * np.cos(np.sin(wide(x)) / 2) * np.cos(wide(x)) / 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("%x grad %dx, %x cotangent %dy", "argument 1 overlaps argument 0"),
        ("%x grad %x, %y cotangent %dy", "the gradient of argument 0 overlaps argument 0"),
        ("%x grad %dx, %y cotangent %dx", "overlaps the cotangent of argument 1"),
        (
            "%x grad %short, %y cotangent %dy",
            "the gradient of argument 0 has another size on axis 0",
        ),
    ],
)
def test_arrays_that_do_not_fit_are_named(call, message):
    body = f"tile.vjp @apply({call}, %k) : !v, !v, f64\nreturn"
    program = host("%x: !v, %y: !v, %dx: !v, %dy: !v, %short: !v, %k: f64", body)
    assert message in failure(program, *[f64(6)] * 4, f64(5), 1.0)


def test_overlapping_views_in_a_launch_are_named():
    body = f"""%a = memref.subview %x[%c0] [%c2] [%c1] : !v to !v
               %b = memref.subview %x[%c1] [%c2] [%c1] : !v to !v
               func.call @apply(%a, %b, %k) : {APPLY}
               return"""
    options = ["--cotangent", "0=1", "--print-grad", "0"]
    message = failure(host("%x: !v, %k: f64", body), f64(6), 1.0, options=options)
    assert "argument 1 of @wave overlaps argument 0 of @wave" in message


def test_a_printed_adjoint_kernel_runs_alone():
    text = autodiff(WAVE, "function=wave gradients=0 accumulate")
    x, dx, dy = (f64(7, seed=seed) for seed in range(3))
    after = run(text, x, x, 3.0, dx, dy, grid="2", options=["--entry", "wave.adjoint"])
    assert_close(after[2], dx + 3 * np.cos(x) * dy, 16, scale=8)
    assert_same(after[3], np.zeros(7))


def test_the_default_backward_entry_point():
    text = autodiff(
        host("%x: !v, %y: !v, %k: f64", f"func.call @apply(%x, %y, %k) : {APPLY}\nreturn")
    )
    x, y, dy, dx = (f64(7, seed=seed) for seed in range(4))
    after = run(text, x, y, 3.0, dy, dx, np.array(5.0), options=["--entry", "main_backward"])
    assert_same(np.array(after[:3]), [x, y, dy])
    assert_close(after[3], 3 * np.cos(x) * dy, 16)
    assert_close(after[4], np.sin(x) @ dy, 64)
