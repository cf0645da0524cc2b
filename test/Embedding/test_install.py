"""What `cmake --install` leaves, used as the docs say, after it has been moved."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pages
import pytest
from harness import BIN, ROOT

pytestmark = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="its builds lack the flags")

PRODUCT = "C = [[19, 22], [43, 50]]\ndA = [[11, 15], [11, 15]]\ndB = [[4, 4], [6, 6]]\n"


def shell(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """With TILE_INSTALL set, that install."""
    if given := os.environ.get("TILE_INSTALL"):
        return Path(given)
    folder = tmp_path_factory.mktemp("install")
    shell("cmake", "--install", BIN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(autouse=True)
def use_the_install(prefix, monkeypatch):
    monkeypatch.setenv("TILE", str(prefix))
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)


def build(source):
    shell("cmake", "-S", source, "-B", "out")
    shell("cmake", "--build", "out")


def test_nothing_leads_back_to_the_checkout(prefix):
    for path in prefix.glob("lib/cmake/**/*.cmake"):
        assert str(ROOT) not in path.read_text(), path
    for path in [*prefix.glob("bin/*"), *prefix.glob("lib/*.so")]:
        assert str(ROOT) not in shell("readelf", "--dynamic", path), path


def test_both_tools():
    shell("tile-opt", ROOT / "examples/sin_add.mlir", "--tile-autodiff", "-o", "x.mlir")
    arguments = ["--arg=1xf32=0", "--arg=1xf32=2", "--arg=1xf32=0", "--print=2"]
    assert shell("tile-run", "x.mlir", *arguments) == "[2]\n"
    shell("tile-run", ROOT / "examples/vector_add.mlir", "--target=cuda-emulator", *arguments)


def test_the_front_end():
    build(ROOT / "examples/embed")
    x = np.linspace(-3, 3, 601).round(2)
    lines = shell("out/embed", "sin(x) * (x + 2) - exp(-x) / 4", *x).splitlines()
    found = np.array([[part.split(" = ")[1] for part in line.split(", ")] for line in lines], float)
    np.testing.assert_allclose(found[:, 0], np.sin(x) * (x + 2) - np.exp(-x) / 4, rtol=1e-5)
    slopes = np.cos(x) * (x + 2) + np.sin(x) + np.exp(-x) / 4
    np.testing.assert_allclose(found[:, 1], slopes, rtol=1e-5)
    done = subprocess.run(["out/embed", "2 * (x + )", "1"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "error: expected x, a number" in done.stderr


def test_the_c_examples():
    build(ROOT / "examples/c")
    assert shell("out/tape") == "x = [1, 16, 81]\ndx = [4, 32, 108]\n"
    assert "LLVM" not in shell("ldd", "out/run_module")
    emit = ["tile-run", ROOT / "examples/matmul.mlir", "--entry=main", "--emit=module", "-o", "m"]
    shell(*emit)
    assert shell("out/run_module", "m") == PRODUCT
    shell(*emit, "--arch=sm_90")
    assert shell("out/run_module", "m", "--emulator") == PRODUCT


def test_registration_through_the_c_api_of_mlir():
    Path("main.c").write_text(
        """#include <TileDialect/C/MLIR.h>
        #include <mlir-c/Pass.h>
        #define TEXT mlirStringRefCreateFromCString
        int main(void) {
          MlirDialectRegistry registry = mlirDialectRegistryCreate();
          mlirDialectHandleInsertDialect(mlirGetDialectHandle__tile__(), registry);
          mlirTileRegisterDialects(registry);
          mlirTileRegisterPasses();
          MlirContext context = mlirContextCreateWithRegistry(registry, false);
          MlirModule module = mlirModuleCreateParse(context, TEXT("tile.kernel @k() {tile.return}"));
          MlirPassManager passes = mlirPassManagerCreate(context);
          mlirOpPassManagerAddPipeline(mlirPassManagerGetAsOpPassManager(passes),
                                       TEXT("tile-to-llvm"), NULL, NULL);
          mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module));
          mlirOperationDump(mlirModuleGetOperation(module));
        }"""  # noqa: E501
    )
    Path("CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 4.4)
        project(main LANGUAGES C CXX)
        find_package(TileDialect REQUIRED COMPONENTS Compiler)
        add_executable(main main.c)
        target_link_libraries(main PRIVATE TileDialect::MLIRCAPI)"""
    )
    build(".")
    assert "llvm.func @tile_entry_k" in shell("sh", "-c", "out/main 2>&1")


@pytest.mark.parametrize("name", ["embedding", "c-api"])
def test_the_commands_of_a_page(name, tmp_path):
    pages.replay(name, tmp_path, os.environ)
