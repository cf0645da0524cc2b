"""PyTorch on a real GPU: its tensors, streams and graphs. `check` in the GPU bundle runs these."""

import pytest
import tile_dialect
import torch
from harness import example, in_f64
from tile_dialect.torch import custom_op

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


def draw(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype, device="cuda")


def stall():
    """Keeps the current stream busy, so that work on any other would overtake it."""
    torch.cuda._sleep(200_000_000)


@pytest.fixture(scope="module")
def add():
    return tile_dialect.compile(example("vector_add"), "cuda", cache=False).main


@pytest.mark.parametrize("entry", ["main", "main_custom"])
def test_an_op_with_gradients(entry):
    module = tile_dialect.compile(example("attention"), "cuda", entry=entry, gradients=True)
    op = custom_op(f"test::gpu_{entry}", module[entry], lambda q, *_: [q.shape])
    inputs = [draw(2, length, 64).requires_grad_() for length in (130, 70, 70)]

    def get_all(function):
        y = function(*inputs).float()
        return y, *torch.autograd.grad((y * y).sum(), inputs)

    attend = torch.nn.functional.scaled_dot_product_attention
    expected = get_all(lambda *x: attend(*(a.double() for a in x)))
    torch.testing.assert_close(get_all(op), expected)
    torch.testing.assert_close(get_all(torch.compile(lambda *x: op(*x), fullgraph=True)), expected)


def test_gradients_agree_with_differences():
    module = tile_dialect.compile(in_f64("softmax"), "cuda", entry="main", gradients=True)
    op = custom_op("test::gpu_softmax", module.main, lambda x: [x.shape])
    assert torch.autograd.gradcheck(op, [draw(3, 7, dtype=torch.float64).requires_grad_()])


def test_a_call_follows_the_current_stream(add):
    a, b, c = draw(3, 100_003)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        stall()
        a.fill_(2)
        add(a, b, c)
        assert torch.equal(c, b + 2)


def test_a_call_orders_the_streams_of_two_libraries():
    module = tile_dialect.compile(example("vector_add"), "cuda")
    a, b = draw(2, 1000)
    c = module.upload(a.cpu().numpy())
    with torch.cuda.stream(torch.cuda.Stream()):
        stall()
        a.fill_(2)
        module.main(a, b, c)
    assert (c.download(a.cpu().numpy()) == (b + 2).cpu().numpy()).all()


def test_a_graph_replays_gradients():
    module = tile_dialect.compile(example("matmul"), "cuda", entry="main", gradients=True)
    a, b, c, dc, da, db = draw(6, 300, 300)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module.main(a, b, c)
        module.main_backward(a, b, c, dc, da, db)
    for _ in range(2):
        for x in (a, b, dc):
            x.copy_(draw(300, 300).round())
        graph.replay()
        assert torch.equal(c, a @ b) and torch.equal(da, dc @ b.T) and torch.equal(db, a.T @ dc)


def test_a_launch_works_after_a_failed_one():
    module = tile_dialect.compile(
        """
        tile.kernel @main(%x: memref<?xf32>, %i: index) {
          %one = arith.constant 1.0 : f32
          memref.store %one, %x[%i] : memref<?xf32>
          tile.return
        }""",
        "cuda",
    )
    x = torch.zeros(4, device="cuda")
    with pytest.raises(tile_dialect.ProgramError):
        module.main(x[:3], 3, grid=1)
    module.main(x[:3], 1, grid=1)
    assert x.tolist() == [0, 1, 0, 0]


def test_a_host_tensor_is_refused(add):
    with pytest.raises(tile_dialect.ArgumentError):
        add(draw(3), draw(3).cpu(), draw(3))
