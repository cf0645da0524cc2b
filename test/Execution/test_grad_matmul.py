"""Gradients of matmul loops, whose adjoints get grids of their own."""

import numpy as np
import pytest
from gradients import autodiff, check, vjp
from harness import assert_close, random, sized, wide


def product(m, n, k, begin=0, transposed="", name="f64"):
    """C[g] = A[g] * B + bias, with the sum over k from `begin` to the last argument."""
    a, b = f"tensor<{m}x{k}x{name}>", f"tensor<{k}x{n}x{name}>"
    c = f"tensor<{m}x{n}x{name}>"
    load_a = f"%a = tile.load %A[%g, %row, %k] : !batch -> {a}"
    load_b = f"%b = tile.load %B[%k, %column] : !matrix -> {b}"
    if "A" in transposed:
        load_a = f"""%at = tile.load %A[%g, %k, %row] : !batch -> tensor<{k}x{m}x{name}>
                     %a = tile.transpose %at [1, 0] : tensor<{k}x{m}x{name}> -> {a}"""
    if "B" in transposed:
        load_b = f"""%bt = tile.load %B[%column, %k] : !matrix -> tensor<{n}x{k}x{name}>
                     %b = tile.transpose %bt [1, 0] : tensor<{n}x{k}x{name}> -> {b}"""
    return f"""
        !batch = memref<?x?x?x{name}>
        !matrix = memref<?x?x{name}>
        tile.kernel @main(%A: !batch, %B: !matrix, %bias: memref<?x{name}>, %C: !batch,
                          %K: index) {{
          %begin = arith.constant {begin} : index
          %m = arith.constant {m} : index
          %n = arith.constant {n} : index
          %step = arith.constant {k} : index
          %i = tile.block_id 0
          %j = tile.block_id 1
          %g = tile.block_id 2
          %row = arith.muli %i, %m : index
          %column = arith.muli %j, %n : index
          %line = tile.load %bias[%column] : memref<?x{name}> -> tensor<{n}x{name}>
          %first = tile.broadcast %line : tensor<{n}x{name}> -> {c}
          %sum = scf.for %k = %begin to %K step %step iter_args(%acc = %first) -> {c} {{
            {load_a}
            {load_b}
            %next = tile.matmul %a, %b, %acc : {a}, {b} -> {c}
            scf.yield %next : {c}
          }}
          tile.store %sum, %C[%g, %row, %column] : {c}, !batch
          tile.return
        }}"""


def arrays(transposed="", name="f64"):
    a = random((2, 45, 19) if "A" in transposed else (2, 19, 45), name)
    b = random((13, 45) if "B" in transposed else (45, 13), name)
    return a, b, random((13,), name), random((2, 19, 13), name, 1)


@pytest.mark.parametrize("transposed", ["", "A", "B"])
@pytest.mark.parametrize(
    ("depth", "begin", "end"), [(4, 0, 45), (3, 2, 10), (32, 0, 45), (4, 5, 5)]
)
def test_all_or_part_of_a_sum(depth, begin, end, transposed):
    def reference(a, b, bias, c, _):
        a = a.swapaxes(1, 2) if "A" in transposed else a
        b = b.T if "B" in transposed else b
        covered = slice(begin, begin + len(range(begin, end, depth)) * depth)
        c[:] = a[:, :, covered] @ b[covered] + bias

    program = product(8, 5, depth, begin, transposed=transposed)
    check(program, reference, *arrays(transposed), end, grid="3,3,2")
    # One kernel for each operand, and one for the bias.
    assert autodiff(program, "function=main").count("tile.launch") == 3


def test_what_the_loop_does_not_reach_poisons_nothing():
    a, b, bias, c = arrays()
    a[:, :, 12:] = b[12:] = np.nan
    _, found = vjp(
        product(8, 5, 4), a, b, bias, c, 12, cotangents={3: c}, wanted=[0, 1], grid="3,3,2"
    )
    expected = c @ np.nan_to_num(b).T, np.einsum("gik,gij->kj", np.nan_to_num(a), c)
    for gradient, value in zip(found, expected, strict=True):
        assert_close(gradient, value, 64, scale=20)


@pytest.mark.parametrize("name", ["f16", "bf16", "complex<f32>"])
def test_other_types(name):
    a, b, bias, c = arrays(name=name)
    program = product(8, 5, 4, name=name)
    _, found = vjp(program, a, b, bias, c, 45, cotangents={3: c}, wanted=[0, 1, 2], grid="3,3,2")
    a, b, c = wide(a).conj(), wide(b).conj(), wide(c)
    expected = c @ b.T, np.einsum("gik,gij->kj", a, c), c.sum(axis=(0, 1))
    # A GPU adds the parts of a gradient to it one by one, in any order.
    roundings = 4 if "16" in name else sized(4, 8)
    for gradient, value in zip(found, expected, strict=True):
        assert_close(gradient, value, roundings, scale=np.abs(value).max())


RECURRENCE = """
    !m = memref<?x?xf64>
    !t = tensor<8x8xf64>
    tile.kernel @step(%h: !m, %W: !m, %next: !m) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %i = tile.block_id 0
      %j = tile.block_id 1
      %row = arith.muli %i, %c8 : index
      %column = arith.muli %j, %c8 : index
      %depth = memref.dim %h, %c1 : !m
      %zeros = arith.constant dense<0.0> : !t
      %sum = scf.for %k = %c0 to %depth step %c8 iter_args(%acc = %zeros) -> !t {
        %a = tile.load %h[%row, %k] : !m -> !t
        %b = tile.load %W[%k, %column] : !m -> !t
        %more = tile.matmul %a, %b, %acc : !t, !t -> !t
        scf.yield %more : !t
      }
      %y = math.sin %sum : !t
      tile.store %y, %next[%row, %column] : !t, !m
      tile.return
    }
    func.func @main(%h: !m, %W: !m, %next: !m, %steps: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      scf.for %step = %c0 to %steps step %c1 {
        tile.launch @step[%c3, %c2](%h, %W, %next) : !m, !m, !m
        memref.copy %next, %h : !m to !m
      }
      return
    }"""


@pytest.mark.parametrize("steps", [1, 3])
def test_a_launch_saves_its_sums_on_each_trip_of_a_host_loop(steps):
    def reference(h, w, following, steps):
        for _ in range(steps):
            h[...] = following[...] = np.sin(h @ w)

    h, w = random((19, 13), "f64"), random((13, 13), "f64") / 4
    check(RECURRENCE, reference, h, w, np.zeros_like(h), steps)
    # One product in the primal and one for each gradient; none is computed again.
    generated = autodiff(RECURRENCE, "function=main forward").partition("@main_vjp")[2]
    assert generated.count("tile.matmul") == 3
