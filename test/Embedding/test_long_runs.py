"""A process that runs for long keeps its size, and outlives its errors."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest
import tile_dialect
from harness import ROOT, assert_close, example

# It allocates, uses a tape, and fails if `n` is 8 or more.
PROGRAM = (ROOT / "test/Embedding/Saved/program.mlir").read_text()

pytestmark = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="it holds on to freed memory")


def measure_growth(step, count):
    """In bytes, over `count` steps that follow a tenth as many."""
    sizes = []
    for steps in (count // 10, count):
        for i in range(steps):
            step(i)
        gc.collect()
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]))
    return (sizes[1] - sizes[0]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize(("target", "count"), [("cpu", 1_000_000), ("cuda-emulator", 10_000)])
def test_many_launches_of_which_some_fail(target, count):
    module = tile_dialect.compile(PROGRAM, target, gradients=True)
    x = np.linspace(0, 1, 8, dtype=np.float32)
    arrays = [a.copy() if target == "cpu" else module.upload(a) for a in (x, x, x * 0 + 1, x, x)]

    def step(i):
        if i % 10 == 0:
            with pytest.raises(tile_dialect.Error, match="too many"):
                module.main(arrays[0], 8, arrays[1])
        assert module.main(arrays[0], 2, arrays[1]) == 1
        module.main_backward(arrays[0], 2, arrays[1], arrays[2], 0.0, *arrays[3:])

    assert measure_growth(step, count) < 1 << 20
    gradient = arrays[3] if target == "cpu" else arrays[3].download(np.empty_like(x))
    assert_close(gradient, np.cos(np.sin(x)) * np.cos(x), 16)


def test_a_thousand_modules_come_and_go():
    x = np.ones(3, np.float32)

    def step(i):
        text = f"// {i}\n" + example("vector_add")
        target = "cuda-emulator" if i % 10 == 0 else "cpu"
        module = tile_dialect.compile(text, target, cache=False)
        if target == "cpu":
            module.main(x, x, y := np.empty_like(x))
            assert y[2] == 2

    assert measure_growth(step, 1000) < 2 << 20
