"""Custom adjoints, and --check-grad."""

import numpy as np
import pytest
from gradients import check, check_tiles, sum_gradients
from harness import assert_same, attempt, example, failure, random

# The primal goes through bits, so it has no derivative but the one that it names.
DOUBLE = """
    func.func private @scale(%x: f64, %n: i64) -> f64 attributes {tile.adjoint = @scale_back} {
      %shift = arith.constant 52 : i64
      %step = arith.shli %n, %shift : i64
      %bits = arith.bitcast %x : f64 to i64
      %more = arith.addi %bits, %step : i64
      %y = arith.bitcast %more : i64 to f64
      return %y : f64
    }
    func.func private @scale_back(%x: f64, %n: i64, %y: f64, %dy: f64) -> f64 {
      %ratio = arith.divf %y, %x : f64
      %dx = arith.mulf %dy, %ratio : f64
      return %dx : f64
    }"""


@pytest.mark.parametrize("op", ["tile.map (%x = %t) : !a", "tile.simt 7 %lane (%x = %t) : (!a)"])
def test_a_scalar_function_in_a_loop(op):
    body = f"""%n = arith.constant 1 : i64
               %r0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %a) -> !a {{
                 %u = {op} -> !a {{
                   %y = func.call @scale(%x, %n) : (f64, i64) -> f64
                   %s = math.sin %y : f64
                   tile.yield %s : f64
                 }}
                 scf.yield %u : !a
               }}"""

    def reference(a):
        return np.sin(2 * np.sin(2 * np.sin(2 * a)))

    check_tiles(body, reference, random((7,), "f64"), prelude=DOUBLE)


def test_a_straight_through_estimator_on_tiles():
    prelude = """
        func.func private @round(%x: !a) -> !a attributes {tile.adjoint = @through} {
          %y = math.round %x : !a
          return %y : !a
        }
        func.func private @through(%x: !a, %y: !a, %dy: !g) -> !g { return %dy : !g }"""
    body = """%whole = func.call @round(%a) : (!a) -> !a
              %r0 = arith.mulf %whole, %whole : !a"""
    # The cotangent of f16 is f32.
    for name, wider, dtype in (("f64", "f64", np.float64), ("f16", "f32", np.float16)):
        x = np.array([0.4, 1.6, -3.2], dtype)
        alias = f"!g = tensor<3x{wider}>"
        (gradient,) = sum_gradients(body, [x], [((3,), name)], alias + prelude)
        assert_same(gradient, [0, 4, -6])


def test_a_function_that_reads_an_array_in_a_kernel():
    prelude = """
        func.func private @weigh(%x: !a, %w: memref<?xf64>) -> !a
            attributes {tile.adjoint = @back} {
          %c0 = arith.constant 0 : index
          %t = tile.load %w[%c0] : memref<?xf64> -> !a
          %y = arith.mulf %x, %t : !a
          return %y : !a
        }
        func.func private @back(%x: !a, %w: memref<?xf64>, %y: !a, %dw: memref<?xf64>, %dy: !a)
            -> !a {
          %c0 = arith.constant 0 : index
          %part = arith.mulf %x, %dy : !a
          tile.atomic_add %part, %dw[%c0] : !a, memref<?xf64>
          %dx = func.call @weigh(%dy, %w) : (!a, memref<?xf64>) -> !a
          return %dx : !a
        }"""
    body = "%r0 = func.call @weigh(%a, %b_array) : (!a, memref<?xf64>) -> !a"
    check_tiles(body, np.multiply, random((5,), "f64"), random((5,), "f64", 1), prelude=prelude)


def exponential(kind, factor="1.0", name="f64"):
    """y = exp(k x), three times over, with an adjoint that works from y. `factor` spoils it."""
    kernels = f"""
        !v = memref<?xf64>
        !t = tensor<8xf64>
        tile.kernel private @exp(%x: !v, %y: !v, %k: f64)
            {"attributes {tile.adjoint = @exp_back}" if kind == "kernel" else ""} {{
          %c0 = arith.constant 0 : index
          %t = tile.load %x[%c0] : !v -> !t
          %ks = tile.broadcast %k : f64 -> !t
          %p = arith.mulf %t, %ks : !t
          %e = math.exp %p : !t
          tile.store %e, %y[%c0] : !t, !v
          tile.return
        }}
        tile.kernel private @exp_back(%x: !v, %y: !v, %k: f64, %dx: !v, %dy: !v,
                                      %dk: memref<f64>) {{
          %c0 = arith.constant 0 : index
          %zeros = arith.constant dense<0.0> : !t
          %factor = arith.constant dense<{factor}> : !t
          %t = tile.load %x[%c0] : !v -> !t
          %e = tile.load %y[%c0] : !v -> !t
          %g = tile.load %dy[%c0] : !v -> !t
          tile.store %zeros, %dy[%c0] : !t, !v
          %dp = arith.mulf %g, %e : !t
          %ks = tile.broadcast %k : f64 -> !t
          %right = arith.mulf %dp, %ks : !t
          %dt = arith.mulf %right, %factor : !t
          tile.atomic_add %dt, %dx[%c0] : !t, !v
          %parts = arith.mulf %dp, %t : !t
          %sum = tile.reduce add %parts axes [0] : !t -> tensor<1xf64>
          %total = tile.extract %sum[%c0] : tensor<1xf64> -> f64
          tile.atomic_add %total, %dk[] : f64, memref<f64>
          tile.return
        }}
        func.func private @run(%x: !v, %y: !v, %k: f64)
            {"attributes {tile.adjoint = @run_back}" if kind == "host" else ""} {{
          %c1 = arith.constant 1 : index
          tile.launch @exp[%c1](%x, %y, %k) : !v, !v, f64
          return
        }}
        func.func private @run_back(%x: !v, %y: !v, %k: f64, %dx: !v, %dy: !v) -> f64 {{
          %c1 = arith.constant 1 : index
          %zero = arith.constant 0.0 : f64
          %dk = memref.alloca() : memref<f64>
          tile.fill %zero, %dk : memref<f64>
          tile.launch @exp_back[%c1](%x, %y, %k, %dx, %dy, %dk) : !v, !v, f64, !v, !v, memref<f64>
          %total = memref.load %dk[] : memref<f64>
          return %total : f64
        }}
        func.func @main(%x: !v, %y: !v, %z: !v, %k: f64) {{
          func.call @run(%x, %y, %k) : (!v, !v, f64) -> ()
          func.call @run(%y, %z, %k) : (!v, !v, f64) -> ()
          func.call @run(%z, %y, %k) : (!v, !v, f64) -> ()
          return
        }}"""
    return kernels.replace("f64", name)


def thrice(x, y, z, k):
    z[:] = np.exp(k * np.exp(k * x))
    y[:] = np.exp(k * z)


@pytest.mark.parametrize("kind", ["kernel", "host"])
def test_outputs_that_are_overwritten_are_saved_for_the_adjoint(kind):
    check(exponential(kind), thrice, *(random((5,), "f64", seed) for seed in range(3)), 0.3)


def test_a_custom_adjoint_may_not_work_in_place():
    program = exponential("kernel").replace("@run(%x, %y, %k)", "@run(%x, %x, %k)")
    message = failure(program, *[random((5,), "f64")] * 3, 0.3, options=["--check-grad"])
    assert "argument 1 of @exp overlaps argument 0 of @exp" in message


@pytest.mark.parametrize(("name", "wrong"), [("f64", "1.001"), ("f32", "1.05")])
def test_check_grad_tells_a_wrong_adjoint_from_a_right_one(name, wrong):
    arguments = [*(random((5,), name, seed) for seed in range(3)), 0.3]
    done, _ = attempt(exponential("kernel", name=name), *arguments, options=["--check-grad"])
    assert (done.returncode, done.stdout.count("agrees")) == (0, 4), done.stderr
    message = failure(exponential("kernel", wrong, name), *arguments, options=["--check-grad"])
    assert "argument 0: at [" in message
    assert "but finite differences give" in message


def test_check_grad_finds_a_cotangent_that_is_not_cleared():
    program = exponential("kernel").replace("tile.store %zeros, %dy[%c0] : !t, !v", "")
    arguments = [*(random((5,), "f64", seed) for seed in range(3)), 0.3]
    assert "argument 1: at [" in failure(program, *arguments, options=["--check-grad"])


def test_check_grad_accepts_kinks_and_checks_results():
    program = """
        func.func @main(%x: f64, %y: f64) -> f64 {
          %top = arith.maximumf %x, %y : f64
          return %top : f64
        }"""
    done, _ = attempt(program, 1.0, 1.0, options=["--check-grad"])
    assert (done.returncode, done.stdout.count("agrees")) == (0, 2), done.stderr
    done, _ = attempt(program, 1.0, 1.0, options=["--cotangent", "r0=3", "--print-grad", "1"])
    assert done.stdout.split() == ["1.5", "1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--save-grad 0=g.npy", "a gradient needs a --cotangent"),
        ("--cotangent 1=1", "--cotangent needs --save-grad"),
        ("--cotangent 1=1 --print-grad 2", "--print-grad 2: expected I, with an argument number"),
        ("--cotangent 5=1 --print-grad 0", "--cotangent 5=1: expected I=VALUE once"),
        (
            "--cotangent 1=1 --cotangent 1=2 --print-grad 0",
            "--cotangent 1=2: expected I=VALUE once",
        ),
        ("--cotangent 1=missing.npy --print-grad 0", "--cotangent 1=missing.npy"),
        ("--cotangent 1=in0.npy --print-grad 0", "expected 2x3xf32, but the file holds 2x4xf32"),
        ("--cotangent 1=1 --save-grad 0=in0.npy", "in0.npy"),
        ("--check-grad --emit tile", "--emit stops before the run"),
    ],
)
def test_bad_options(options, message):
    arrays = random((2, 4), "f32"), random((2, 3), "f32")
    assert message in failure(example("softmax"), *arrays, options=options.split())


def test_an_integer_argument_has_no_gradient():
    program = "func.func @main(%n: memref<?xi32>, %x: memref<?xf32>) { return }"
    options = ["--cotangent", "1=1", "--print-grad", "0"]
    message = failure(program, random((2,), "i32"), random((2,), "f32"), options=options)
    assert "argument 0 of @main is 'memref<?xi32>', but only floats have a gradient" in message
