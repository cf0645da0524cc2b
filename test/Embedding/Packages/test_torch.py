"""PyTorch: tensors, custom ops, and training on several processes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pages
import pytest
import tile_dialect
import torch
from harness import ROOT, example, in_f64
from tile_dialect.torch import custom_op


def make_op(name, entry, shapes, **options):
    module = tile_dialect.compile(in_f64(name), entry=entry, gradients=True)
    return custom_op(f"test::{name}_{entry}", module[entry], shapes, **options)


def draw(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def attend(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v)


def product_shape(a, b):
    return [(a.shape[0], b.shape[1])]


def like_first(x, *_):
    return [x.shape]


ATTENTION = draw(2, 130, 64), draw(2, 70, 64), draw(2, 70, 64).flip(1)
C128 = torch.complex128
OPS = {
    "matmul": ("matmul", "main", product_shape, torch.matmul, (draw(7, 130).T, draw(7, 5))),
    "matmul kernel": ("matmul", "matmul", product_shape, torch.matmul, (draw(3, 4), draw(4, 130))),
    "filter": (
        *("fft_filter", "main", like_first),
        lambda x, h: torch.fft.ifft(torch.fft.fft(x) * h),
        (draw(3, 512, dtype=C128), draw(512, dtype=C128)),
    ),
    "attention": ("attention", "main", like_first, attend, ATTENTION),
    "attention with its own adjoint": ("attention", "main_custom", like_first, attend, ATTENTION),
}


@pytest.mark.parametrize("case", OPS)
def test_ops(case):
    name, entry, shapes, reference, inputs = OPS[case]
    grid = (
        {"grid": lambda a, b: (-(-len(a) // 128), -(-b.shape[1] // 128))} if entry == name else {}
    )
    op = make_op(name, entry, shapes, **grid)
    inputs = [x.detach().requires_grad_() for x in inputs]
    assert torch.autograd.gradcheck(op, inputs, fast_mode=inputs[0].numel() > 1000)
    assert set(torch.library.opcheck(op, inputs).values()) == {"SUCCESS"}

    def get_all(function):
        y = function(*inputs)
        return y, *torch.autograd.grad((y.conj() * y).real.sum(), inputs)

    expected = get_all(reference)
    torch.testing.assert_close(get_all(op), expected)
    traced = torch.compile(lambda *x: op(*x), fullgraph=True, dynamic=True)
    torch.testing.assert_close(get_all(traced), expected)


def test_an_op_with_scalars():
    op = make_op("low_pass", "main", like_first)
    x = draw(512).requires_grad_()
    torch.testing.assert_close(op(x, 20), torch.fft.irfft(torch.fft.rfft(x)[:21], 512))
    assert torch.autograd.gradcheck(lambda x: op(x, 20), [x], fast_mode=True)
    torch.library.opcheck(op, (x, 20))


def test_what_cannot_be_an_op():
    plain = tile_dialect.compile(example("vector_add"))
    with pytest.raises(tile_dialect.ArgumentError, match="needs a module with gradients=True"):
        custom_op("test::a", plain.main, like_first)
    with pytest.raises(tile_dialect.ArgumentError, match="a kernel needs `grid`"):
        custom_op("test::b", plain.add, like_first)
    op = make_op("vector_add", "main", lambda a, b: a.shape)
    with pytest.raises(tile_dialect.ArgumentError, match="a list of 1 shapes"):
        op(draw(3), draw(3))


def test_tensors_are_shared_and_autograd_sees_writes():
    add = tile_dialect.compile(example("vector_add").replace("f32", "bf16")).main
    x, y = torch.ones(9, dtype=torch.bfloat16, requires_grad=True), torch.ones(9).bfloat16()
    saved = (x * y).sum()
    add(x[:4], y[:4], y[5:])
    assert y.tolist() == [1] * 5 + [2] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.backward()
    with pytest.raises(tile_dialect.ArgumentError, match="argument 2: .* requires a gradient"):
        add(y, y, x)
    with torch.no_grad():
        add(y, y, x)
    with torch.inference_mode():
        add(y, y, torch.empty_like(y))
    assert x.tolist() == [2] * 5 + [4] * 4


def test_tensors_whose_memory_is_not_their_value_are_refused():
    kind = "memref<?xcomplex<f64>>"
    f = tile_dialect.compile(f"func.func @f(%z: {kind}, %x: memref<?xf64>) {{ return }}").f
    z, x = draw(1, dtype=C128), draw(1)
    f(z, x)
    for arguments in [(z.conj(), x), (z, z.conj().imag), (z, x.to("meta")), (z, x.to_sparse())]:
        with pytest.raises(tile_dialect.ArgumentError):
            f(*arguments)


def test_a_view_with_no_storage_is_refused():
    module = tile_dialect.compile(ROOT / "examples/vector_add.mlir")
    whole = torch.ones(8)
    view = whole[3:]
    whole.untyped_storage().resize_(0)
    with pytest.raises(tile_dialect.ArgumentError):
        module.main(view, torch.ones(5), torch.ones(5))


def test_the_page():
    Path("examples").symlink_to(ROOT / "examples")
    exec("".join(pages.read_blocks("python", "python")), {})


def test_two_ranks_match_one():
    """For a few steps, since Adam soon magnifies differences in rounding."""

    def train(ranks):
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command += [ROOT / "examples/mlp/train_distributed.py", "--steps=3"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        printed = subprocess.check_output(command, env=environment, text=True, timeout=300)
        return float(printed.split()[-1]), np.load("weights.npy")

    (loss, one), (other_loss, two) = train(1), train(2)
    assert loss < 0.1 and other_loss == pytest.approx(loss, abs=2e-5)
    np.testing.assert_allclose(two, one, rtol=0, atol=1e-6)
