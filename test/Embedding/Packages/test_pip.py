"""pip, in new environments. Each build with the compiler takes some minutes."""

import subprocess
import sys
from pathlib import Path

import pytest
import tile_dialect
from harness import ROOT

CHECK = """
import numpy as np, sys, tile_dialect
assert tile_dialect.__file__.startswith(sys.prefix)
module = tile_dialect.{}
generator = np.random.default_rng(0)
a, b, dc = (generator.standard_normal(s, np.float32) for s in [(150, 70), (70, 90), (150, 90)])
c, da, db = np.empty_like(dc), np.empty_like(a), np.empty_like(b)
module.main(a, b, c)
module.main_backward(a, b, c, dc, da, db)
for found, expected in [(c, a @ b), (da, dc @ b.T), (db, a.T @ dc)]:
    np.testing.assert_allclose(found, expected, atol=1e-4)
loaded = open("/proc/self/maps").read()
assert "libLLVM" not in loaded and "libMLIR" not in loaded and {!r} not in loaded
"""
MATMUL = ROOT / "examples/matmul.mlir"
COMPILE = f"compile({str(MATMUL)!r}, entry='main', gradients=True)"


def pip(*arguments):
    subprocess.run(["env/bin/pip", *arguments, "--quiet"], check=True)


def check(how):
    subprocess.run(["env/bin/python", "-c", CHECK.format(how, str(ROOT))], check=True)


@pytest.fixture(autouse=True)
def environment(own_folder):
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    pip("install", "numpy")


def test_a_wheel():
    pip("wheel", ROOT, "--wheel-dir=dist")
    pip("install", *Path("dist").glob("tile_dialect-*.whl"))
    check(COMPILE)


def test_a_git_url():
    pip("install", f"git+{ROOT.as_uri()}")
    check(COMPILE)


def test_the_runtime_alone_builds_with_no_llvm():
    defines = [
        "TILE_BUILD_COMPILER=OFF",
        *(f"CMAKE_DISABLE_FIND_PACKAGE_{p}=ON" for p in ("LLVM", "MLIR")),
    ]
    pip("install", ROOT, *(f"--config-settings=cmake.define.{define}" for define in defines))
    tile_dialect.compile(MATMUL, entry="main", gradients=True).save("matmul.tile")
    check("load('matmul.tile')")
    command = ["env/bin/python", "-c", f"import tile_dialect; tile_dialect.{COMPILE}"]
    assert "has no compiler" in subprocess.run(command, capture_output=True, text=True).stderr
