"""The disk cache, through tile-run and Python."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tile_dialect
from harness import BIN

PROGRAM = """
func.func private @f(%x: f32) -> f32 {{
  %k = arith.constant {k}.0 : f32
  %y = arith.mulf %x, %k : f32
  return %y : f32
}}
tile.kernel @main(%x: memref<1xf32>) {{
  %c0 = arith.constant 0 : index
  %t = tile.load %x[%c0] : memref<1xf32> -> tensor<1xf32>
  %r = tile.map (%v = %t) : tensor<1xf32> -> tensor<1xf32> {{
    %w = func.call @f(%v) : (f32) -> f32
    tile.yield %w : f32
  }}
  tile.store %r, %x[%c0] : tensor<1xf32>, memref<1xf32>
  tile.return
}}"""
COMMAND = [BIN / "tile-run", "p.mlir", "--grid=1", "--arg=1xf32=1", "--print=0"]


def modules():
    """Each file, with a number that changes if it is written again."""
    return {path.name: path.stat().st_ino for path in Path("cache").glob("llvmcache-*")}


def with_tool(k, *options):
    Path("p.mlir").write_text(PROGRAM.format(k=k))
    return float(subprocess.check_output([*COMMAND, *options], text=True).strip("[]\n"))


def with_python(k, **options):
    Path("p.mlir").write_text(PROGRAM.format(k=k))
    x = np.ones(1, np.float32)
    tile_dialect.compile("p.mlir", **options).main(x, grid=1)
    return x[0]


@pytest.mark.parametrize("run", [with_tool, with_python])
def test_editing_a_function_that_a_map_calls(run):
    assert run(2) == 2
    first = modules()
    assert run(2) == 2
    assert len(first) == 1 and modules() == first
    assert run(3) == 3
    assert len(modules()) == 2


@pytest.mark.parametrize("target", ["cpu", "cuda-emulator"])
def test_each_option_and_target_has_a_module_of_its_own(target):
    settings = [[], ["--fast-math"], ["--target=cuda-emulator", "--threads=64"]]
    settings += [["--target=cuda-emulator", "--arch=sm_90"]]
    for count, options in enumerate(settings, 1):
        assert with_tool(2, *options, *[f"--target={target}"] * (len(options) < 2)) == 2
        assert len(modules()) == count
    with_python(2)
    with_python(2, gradients=True)
    with_python(2, entry="main")
    assert len(modules()) == len(settings) + 3


def test_another_build_of_the_compiler_does_not_share_modules():
    with_tool(2)
    Path("bin").mkdir()
    Path("bin/tile-run").write_bytes((BIN / "tile-run").read_bytes())
    Path("bin/tile-run").chmod(0o755)
    environment = os.environ | {"LD_LIBRARY_PATH": str(BIN.parent / "lib")}
    subprocess.run(["bin/tile-run", *COMMAND[1:]], check=True, env=environment)
    assert len(modules()) == 2


def test_an_error_names_the_file_that_ran():
    for name in ("a.mlir", "b.mlir"):
        Path(name).write_text('func.func @main(%ok: i1) { cf.assert %ok, "no"  return }')
        with pytest.raises(tile_dialect.ProgramError, match=f"{name}:1:"):
            tile_dialect.compile(name).main(False)


def test_a_damaged_module_is_replaced():
    with_tool(2)
    (path,) = Path("cache").glob("llvmcache-*")
    good = path.read_bytes()
    for bad in (b"", good[:100], good[:100] + bytes([good[100] ^ 1]) + good[101:]):
        path.write_bytes(bad)
        assert with_tool(2) == 2
        assert path.read_bytes() == good


def test_a_writer_that_is_killed_halfway(monkeypatch):
    """The signal for a file that is too large ends the process in the middle of its write."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    Path("p.mlir").write_text(PROGRAM.format(k=2))
    script = "import signal, tile_dialect; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
    script += "tile_dialect.compile('p.mlir')"
    done = subprocess.run([sys.executable, "-B", "-c", script], preexec_fn=limit)
    assert done.returncode == -signal.SIGXFSZ
    (draft,) = Path("cache").glob("llvmcache-*")
    assert draft.stat().st_size == 1000
    # The draft counts toward the size, and is the first to go.
    os.utime(draft, (draft.stat().st_mtime - 100,) * 2)
    assert with_python(2) == 2
    (whole,) = set(Path("cache").glob("llvmcache-*")) - {draft}
    monkeypatch.setenv("TILE_CACHE_BYTES", str(2 * whole.stat().st_size + 500))
    assert with_python(3) == 3
    assert whole.exists() and not draft.exists()


def test_a_full_disk_only_costs_time():
    Path("p.mlir").write_text(PROGRAM.format(k=2))
    limit = resource.RLIMIT_FSIZE, (1000, 1000)
    printed = subprocess.check_output(COMMAND, preexec_fn=lambda: resource.setrlimit(*limit))
    assert (printed, modules()) == (b"[2]\n", {})


@pytest.mark.parametrize("size", [10**8, 12000])
def test_writers_side_by_side(size, monkeypatch):
    monkeypatch.setenv("TILE_CACHE_BYTES", str(size))
    script = f"""
import numpy as np, tile_dialect
for k in [*range(2, 8)] * 3:
    x = np.ones(1, np.float32)
    tile_dialect.compile({PROGRAM!r}.format(k=k)).main(x, grid=1)
    assert x == k"""
    command = [sys.executable, "-B", "-c", script]
    writers = [subprocess.Popen(command, stderr=subprocess.PIPE) for _ in range(6)]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [(b"", 0)] * 6
    paths = list(Path("cache").glob("llvmcache-*"))
    assert len(paths) == 6 if size > 12000 else len(paths) < 6
    assert sum(path.stat().st_size for path in paths) <= size
    for path in paths:
        tile_dialect.load(path)


def test_the_module_that_was_used_longest_ago_goes_first(monkeypatch):
    names = []
    for k in (2, 3):
        with_python(k)
        names += set(modules()) - set(names)
    for age, name in zip((200, 100), names, strict=True):
        path = Path("cache", name)
        os.utime(path, (path.stat().st_mtime - age,) * 2)
    with_python(2)
    monkeypatch.setenv("TILE_CACHE_BYTES", str(2 * path.stat().st_size + 500))
    with_python(4)
    assert names[0] in modules() and names[1] not in modules()


def test_when_no_cache_is_used(monkeypatch, tmp_path):
    assert with_tool(2, "--no-cache") == with_python(2, cache=False) == 2
    assert not Path("cache").exists()
    Path("cache").mkdir()
    Path("cache").chmod(0o777)
    assert with_tool(2) == 2 and modules() == {}
    for unusable in ("", "p.mlir/cache"):
        monkeypatch.setenv("TILE_CACHE_DIR", unusable)
        assert with_tool(2) == 2
    monkeypatch.delenv("TILE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    with_tool(2)
    assert (tmp_path / "home/tile").stat().st_mode & 0o777 == 0o700
