"""Saved modules: their entry points, their refusals, and old ones."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
import tile_dialect
from harness import ROOT, assert_close, random, tile_run

SAVED = Path(__file__).resolve().with_name("Saved")
ON_X86 = os.uname().machine == "x86_64"


def emit(source, *options):
    done = tile_run(source, "--emit=module", "-o", "m.tile", *options)
    assert done.returncode == 0, done.stderr
    return Path("m.tile")


def test_the_names_and_signatures_of_gradients():
    module = tile_dialect.load(emit(ROOT / "examples/row_sums.mlir"))
    kinds = "", "_backward", "_accumulate"
    assert list(module.entries) == [n + kind for n in ("row_sums", "main") for kind in kinds]
    described = [(e.primal, e.grid_axes, e.seeded, e.wanted) for e in module.entries.values()]
    assert described[1:3] == [("row_sums", 1, [1], [0]), ("row_sums", 3, [], [0, 1])]
    assert described[3:5] == [(None, 0, [], []), ("main", 0, [1], [0])]
    module = tile_dialect.load(emit(ROOT / "examples/row_sums.mlir", "--no-gradients"))
    assert list(module.entries) == ["row_sums", "main"]


def test_a_refused_gradient_is_left_out_with_its_reason():
    Path("p.mlir").write_text(
        """func.func @main(%x: f32) -> f32 {
             %bits = arith.bitcast %x : f32 to i32
             %y = arith.bitcast %bits : i32 to f32
             return %y : f32
           }"""
    )
    module = tile_dialect.load(emit("p.mlir"))
    assert module.main(2) == 2
    with pytest.raises(AttributeError, match=r"@main_backward: p.mlir:\d:\d+: .*bitcast"):
        module.main_backward  # noqa: B018


def test_tile_run_runs_a_module():
    path = emit(ROOT / "examples/vector_add.mlir", "--entry=main")
    arguments = ["--arg=2xf32=1"] * 3
    assert tile_run(path, *arguments, "--print=2").stdout == "[2, 2]\n"
    assert "is compiled already" in tile_run(path, "--emit=llvm").stderr
    assert "is for the CPU" in tile_run(path, *arguments, "--target=cuda-emulator").stderr
    emit(ROOT / "examples/vector_add.mlir", "--entry=main", "--arch=sm_90a")
    assert "add --target cuda" in tile_run(path, *arguments).stderr
    options = [*arguments, "--print=2", "--target=cuda-emulator"]
    assert tile_run(path, *options, "--arch=sm_90").stdout == "[2, 2]\n"
    assert "is for sm_90a, but PTX emulator (sm_80) is sm_80" in tile_run(path, *options).stderr


def test_any_damage_is_refused():
    good = emit(ROOT / "examples/vector_add.mlir", "--no-gradients").read_bytes()
    places = [*range(0, len(good), 97), *range(len(good) - 40, len(good))]
    damaged = [good[:i] + bytes([good[i] ^ 16]) + good[i + 1 :] for i in places]
    for contents in [*damaged, *(good[:i] for i in places), good[1:], good + b"\n"]:
        Path("bad.tile").write_bytes(contents)
        with pytest.raises(tile_dialect.ModuleError, match="bad.tile: .*(damaged|format version)"):
            tile_dialect.load("bad.tile")
    Path("new.tile").write_bytes(good[:-16] + (2).to_bytes(8, "little") + good[-8:])
    with pytest.raises(tile_dialect.ModuleError, match="version 2, but this runtime reads version"):
        tile_dialect.load("new.tile")
    with pytest.raises(tile_dialect.FileError, match="cannot read none.tile: No such file"):
        tile_dialect.load("none.tile")


def drop_the_sections(data):
    data[60:62] = b"\0\0"


def move_the_last_symbol(data):
    headers, count = struct.unpack_from("<Q12xH", data, 40)
    for header in range(headers, headers + 64 * count, 64):
        kind, offset, size = struct.unpack_from("<4xI16xQQ", data, header)
        if kind == 2:  # SHT_SYMTAB
            symbols = range(offset, offset + size, 24)
            defined = [s for s in symbols if 0 < struct.unpack_from("<H", data, s + 6)[0] < count]
            struct.pack_into("<Q", data, defined[-1] + 8, 1 << 40)


@pytest.mark.parametrize(
    ("damage", "message"),
    [(drop_the_sections, "it has no code"), (move_the_last_symbol, "outside its section")],
)
def test_a_damaged_module_with_the_right_hash(damage, message):
    data = bytearray(emit(ROOT / "examples/vector_add.mlir", "--no-gradients").read_bytes())
    damage(data)
    fnv = 0xCBF29CE484222325
    for byte in data[:-24]:
        fnv = (fnv ^ byte) * 0x100000001B3 % 2**64
    data[-24:-16] = fnv.to_bytes(8, "little")
    Path("bad.tile").write_bytes(data)
    with pytest.raises(tile_dialect.ModuleError, match=message):
        tile_dialect.load("bad.tile")


@pytest.mark.skipif(not ON_X86, reason="it names other processors")
def test_a_module_for_another_processor_is_refused():
    # No processor has both AMD's old XOP and Intel's FP16.
    problems = []
    for arch in ("aarch64", "bdver4", "sapphirerapids"):
        try:
            tile_dialect.load(emit(ROOT / "examples/vector_add.mlir", f"--arch={arch}"))
        except tile_dialect.ModuleError as error:
            problems.append(str(error))
    assert "this machine cannot run code for aarch64 generic" in problems[0]
    assert "it lacks" in problems[1]
    assert "xop" in problems[1] or "avx512fp16" in problems[1]


@pytest.mark.skipif(not ON_X86, reason="their host code is for x86-64")
@pytest.mark.parametrize(("name", "target"), [("x86-64", "cpu"), ("sm_80", "cuda-emulator")])
def test_modules_of_version_1(name, target):
    """They were made from Saved/program.mlir. Never make them again: users have such files."""
    module = tile_dialect.load(SAVED / f"version1-{name}.tile", target)
    x, y, dx = random((70,), "f32"), np.zeros(70, np.float32), np.zeros(70, np.float32)
    arrays = [x, y, np.ones_like(y), dx, np.zeros_like(y)]
    placed = arrays if target == "cpu" else [module.upload(array) for array in arrays]
    assert module.main(placed[0], 3, placed[1]) == pytest.approx(1 + np.sin(np.sin(np.sin(x[0]))))
    module.main_backward(placed[0], 2, *placed[1:3], 0.0, *placed[3:])
    with pytest.raises(tile_dialect.ProgramError, match="program.mlir:.*too many"):
        module.main(placed[0], 10, placed[1])
    if target != "cpu":
        placed[3].download(dx)
    assert_close(dx, np.cos(x) * np.cos(np.sin(x)), 16, scale=1)


@pytest.mark.skipif(not ON_X86, reason="its host code is for x86-64")
def test_a_module_of_version_1_with_tensor_maps():
    """It was made from Saved/mapped.mlir, and must never be made again."""
    x = np.random.default_rng(0).integers(-4, 5, (16, 32)).astype(np.float32)
    np.save("x.npy", x)
    arguments = "--arg=x.npy", "--arg=16x32xf32=0", "--arg=32", "--grid=1", "--save=1=y.npy"
    target = "--target=cuda-emulator", "--arch=sm_90a", "--counters"
    done = tile_run(SAVED / "version1-sm_90a.tile", *arguments, *target)
    assert '"bulk_copies":2,' in done.stdout, done.stderr
    assert np.array_equal(np.load("y.npy"), np.hstack([a @ a for a in np.hsplit(x, 2)]))
