"""tile-run's options, and the files that it reads and writes."""

import ctypes
import io
import json
import os
import resource
import signal
import subprocess

import numpy as np
import pytest
from harness import (
    BIN,
    ROOT,
    TARGET,
    TYPES,
    assert_same,
    element,
    example,
    memref,
    random,
    tile_run,
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def takes(*types):
    """A program that leaves its arguments as they are."""
    parameters = ", ".join(f"%p{i}: {t}" for i, t in enumerate(types))
    with open("p.mlir", "w") as file:
        file.write(f"func.func @main({parameters}) {{ return }}")
    return "p.mlir"


def succeeds(*arguments):
    done = tile_run(*arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def fails(*arguments, **options):
    done = tile_run(*arguments, **options)
    assert done.returncode == 1, done.stderr
    return done.stderr


def round_trip(x, version=None):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    native = x.astype(x.dtype.newbyteorder("="))
    succeeds(takes(memref(native)), "--arg", "x.npy", "--save", "0=y.npy")
    y = np.load("y.npy")
    assert y.dtype == native.dtype
    assert_same(y, native)


@pytest.mark.parametrize("code", "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split())
@pytest.mark.parametrize(("byte_order", "order"), [("<", "C"), (">", "F")])
def test_numpy_types_and_orders(code, byte_order, order):
    x = random((3, 4, 5), element(np.zeros(0, code)))
    round_trip(x.astype(byte_order + code, order=order))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (7,), (1,) * 8])
def test_versions_and_shapes(version, shape):
    round_trip(random(shape, "f32"), version)


@pytest.mark.parametrize("stored_as", [np.uint16, TYPES["bf16"]])
def test_bf16_is_stored_as_its_bits(stored_as):
    x = np.array([1.5, -2], TYPES["bf16"])
    np.save("x.npy", x.view(stored_as))
    printed = succeeds(takes("memref<2xbf16>"), "--arg=x.npy", "--print=0", "--save=0=y.npy")
    assert printed == "[1.5, -2]\n"
    assert np.load("y.npy").dtype == np.uint16
    assert_same(np.load("y.npy"), x.view(np.uint16))


def saved(x, save=np.save):
    stream = io.BytesIO()
    save(stream, x)
    return stream.getvalue()


GOOD = saved(np.zeros(4, np.float32))
BAD_FILES = {
    "it is empty": b"",
    "it is not a .npy file": b"1,2,3,4\n",
    "zip archive": saved(np.zeros(4), np.savez),
    "ends within its header": GOOD[:40],
    "promises 16 bytes of data, but it has 15": GOOD[:-1],
    "promises 16 bytes of data, but it has 160": GOOD + GOOD,
    "version 9": GOOD[:6] + b"\x09" + GOOD[7:],
    "header is damaged": GOOD.replace(b"shape", b"shope"),
    "structured array": saved(np.zeros(4, [("x", "f4")])),
    "'|O' is not an element type": saved(np.array([None])),
    "'<U1' is not an element type": saved(np.array(["a"])),
    "shape is too large": GOOD.replace(b"(4,), }" + b" " * 18, b"(4611686018427387904,), }"),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files_name_the_cause(message, tmp_path):
    (tmp_path / "x.npy").write_bytes(BAD_FILES[message])
    error = fails(takes("memref<?xf32>"), "--arg", "x.npy")
    assert "argument 0 (x.npy)" in error
    assert message in error


@pytest.mark.parametrize(
    ("parameter", "value", "printed"),
    [
        ("i1", "true", "true"),
        ("i8", "-128", "-128"),
        ("i8", "255", "-1"),
        ("i32", "010", "10"),
        ("i64", "0x7fffffffffffffff", str(2**63 - 1)),
        ("index", "-5", "-5"),
        ("f16", "0.5", "0.5"),
        ("f32", "1e-3", "0.001"),
        ("f64", "-inf", "-inf"),
        ("f64", "NaN", "nan"),
        ("complex<f32>", "1e+2-2j", "100-2j"),
        ("complex<f64>", "3", "3+0j"),
        ("memref<f32>", "f32=2", "2"),
        ("memref<2x?xi16>", "2x2xi16=-7", "[[-7, -7],\n [-7, -7]]"),
        ("memref<?x?xf32>", "0x3xf32=1", "[]"),
        ("memref<?xi8>", "2000xi8=1", "[1, 1, 1, ..., 1, 1, 1]"),
    ],
)
def test_values_on_the_command_line(parameter, value, printed):
    assert succeeds(takes(parameter), "--arg", value, "--print", "0") == printed + "\n"


@pytest.mark.parametrize("name", TYPES)
def test_random_arrays_repeat_between_runs_and_differ_between_arguments(name):
    command = [takes(*[f"memref<?x{name}>"] * 2), *["--arg", f"500x{name}=random"] * 2]
    first, second = succeeds(*command, "--print=0", "--print=1").splitlines()
    assert first != second
    assert succeeds(*command, "--print=0") == first + "\n"


@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        ("memref<?xf32>", "4xf64=0", "expected memref<?xf32>, but got 4xf64: the element type"),
        ("memref<?xf32>", "4x1xf32=0", "but got 4x1xf32: the rank is 2, not 1"),
        ("memref<?x3xf32>", "4x2xf32=0", "the size of axis 1 is 2, not 3"),
        ("memref<?x?xf32, strided<[2, 1]>>", "4x3xf32=0", "the stride of axis 0 is 3, not 2"),
        ("memref<?xf32>", "1", "but got the number 1"),
        ("memref<?xf32>", "missing.npy", "No such file"),
        ("memref<?xf32>", "4xfloat=0", "is neither a file nor an array"),
        ("memref<?xf32>", "99999999999999x99999999999999xf32=0", "not enough memory"),
        ("memref<?xi8>", "4xi8=256", "a number that i8 can hold, but got '256'"),
        ("f32", "4xf32=0", "expected f32, but got 4xf32"),
        ("i32", "1.5", "a number that i32 can hold"),
        ("i1", "2", "a number that i1 can hold"),
        ("f16", "1e6", "a number that f16 can hold"),
        ("f32", "1,5", "a number that f32 can hold"),
        ("f32", "1+2j", "a number that f32 can hold"),
    ],
)
def test_nothing_is_converted(parameter, value, message):
    error = fails(takes("i32", parameter), "--arg", "0", "--arg", value)
    assert f"argument 1 ({value})" in error
    assert message in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--arg 1", "expected 3 arguments, but got 4"),
        ("--entry nope", "there is no function @nope; the module has @matmul, @main"),
        ("--entry matmul", "@matmul is a kernel, so it needs --grid"),
        ("--entry matmul --grid 1,2,3,4", "expected 1 to 3 sizes"),
        ("--entry matmul --grid -1", "expected 1 to 3 sizes"),
        ("--grid 1", "it takes no --grid"),
        ("--print 3", "argument number I below 3"),
        ("--save out.npy", "expected I=FILE"),
        ("--save 2=no/such/folder.npy", "cannot write no/such/folder.npy"),
        ("--save 2=.", "cannot write ."),
        ("--save 1=y.npy --save 2=./y.npy", "named as an output twice"),
        ("--target tpu", "Cannot find option named 'tpu'"),
        ("--target cpu --arch z80", "unknown architecture 'z80'"),
        ("--target cpu --arch sm_90a", "--arch sm_90a is a GPU; add --target cuda"),
        ("--target cuda --arch sm_75", "unknown GPU architecture 'sm_75'; use sm_80, "),
        ("--target cuda --device 99", "there is no GPU"),
        ("--target cpu --device 0", "--device needs --target cuda"),
        ("--target cpu --emulator-seed 1", "--emulator-seed needs --target cuda-emulator"),
        ("--target cuda-emulator --bench", "the emulator says nothing about time"),
        ("--target cpu --save-ptx x.ptx", "--save-ptx needs a run on a GPU"),
        ("--target cpu --emit ptx", "does not pass through that stage"),
        ("--target cuda --emit vector", "does not pass through that stage"),
        ("--threads 0", "at least 1"),
        ("-o out.txt", "-o needs --emit"),
        ("--emit asm --print 0", "--emit stops before the run"),
        ("--frobnicate", "Unknown command line argument"),
    ],
)
def test_wrong_options(options, message):
    arguments = ["--arg", "2x2xf32=1"] * 3
    assert message in fails(ROOT / "examples/matmul.mlir", *arguments, *options.split())
    assert os.listdir() == []


@pytest.mark.cpu_only("it is about processors")
def test_code_for_another_machine_is_not_run():
    other = "x86-64" if os.uname().machine == "aarch64" else "aarch64"
    assert "this machine cannot run code for" in fails(takes(), "--arch", other)


def test_inputs_are_never_changed(tmp_path):
    (tmp_path / "x.npy").write_bytes(GOOD)
    os.symlink("x.npy", "link.npy")
    for target in ("x.npy", "link.npy", "p.mlir"):
        error = fails(takes("memref<?xf32>"), "--arg", "x.npy", "--save", f"0={target}")
        assert "inputs are never changed" in error
    assert (tmp_path / "x.npy").read_bytes() == GOOD


def test_outputs_appear_together_or_not_at_all(tmp_path):
    (tmp_path / "small.npy").write_bytes(b"old")
    command = [takes("memref<?xf32>", "memref<?xf32>"), "--arg=4xf32=0", "--arg=100000xf32=0"]
    command += ["--save=0=small.npy", "--save=1=large.npy"]
    limit = resource.RLIMIT_FSIZE, (4096, 4096)
    assert "cannot write" in fails(*command, preexec_fn=lambda: resource.setrlimit(*limit))
    assert sorted(os.listdir()) == ["p.mlir", "small.npy"]
    assert (tmp_path / "small.npy").read_bytes() == b"old"


def test_saving_keeps_links_permissions_and_pipes(tmp_path):
    (tmp_path / "real.npy").touch(0o600)
    os.symlink("real.npy", "link.npy")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    succeeds(takes("memref<?xf32>"), "--arg=4xf32=0", "--save=0=link.npy", "--save=0=pipe")
    assert (tmp_path / "real.npy").read_bytes() == os.read(reader, 1000) == GOOD
    assert (tmp_path / "real.npy").stat().st_mode & 0o777 == 0o600


def test_expect():
    x = np.float32([[1, np.nan, np.inf], [0, 1e-3, -5]])
    np.save("x.npy", x)
    command = [takes(memref(x)), "--arg=x.npy", "--expect=0=y.npy"]
    np.save("y.npy", x * np.float32(1 + 1e-6))
    succeeds(*command)
    assert "differ" in fails(*command, "--rtol=0")
    for position, wrong in [((1, 2), -5.01), ((0, 1), 0), ((0, 0), np.nan), ((0, 2), 1e30)]:
        y = x.copy()
        y[position] = wrong
        np.save("y.npy", y)
        assert f"argument 0: 1 of 6 elements differ; at {list(position)}" in fails(*command)
    np.save("y.npy", x.astype(np.float64))
    assert "argument 0 is 2x3xf32, but the file holds 2x3xf64" in fails(*command)


@pytest.mark.skipif(TARGET == "cuda-emulator", reason="the emulator has no clock")
def test_bench_prints_json_and_saves_the_first_run():
    np.save("b.npy", np.ones(8, np.float32))
    with open("p.mlir", "w") as file:
        file.write(example("sin_add").replace("(%a, %b, %y)", "(%a, %y, %y)"))
    arguments = ["--arg=8xf32=1", "--arg=b.npy", "--arg=8xf32=0"]
    report = json.loads(succeeds("p.mlir", *arguments, "--bench", "--save=2=y.npy"))
    assert report["compile_ms"] > 0
    assert 0 < report["min_ms"] <= report["median_ms"]
    np.testing.assert_allclose(np.load("y.npy"), np.sin(1), rtol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_programs_as_editors_save_them(encoding, tmp_path):
    text = "// Größe 大小\n" + example("sin_add")
    (tmp_path / "größe 1.mlir").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    arguments = ["--arg=1xf32=0", "--arg=1xf32=2", "--arg=1xf32=0", "--print=2"]
    assert succeeds("größe 1.mlir", *arguments) == "[2]\n"
    subprocess.run([BIN / "tile-opt", "größe 1.mlir", "-o", "大小.mlir"], check=True)
    clean = subprocess.check_output([BIN / "tile-opt", ROOT / "examples/sin_add.mlir"])
    assert (tmp_path / "大小.mlir").read_bytes() == clean


def test_tile_opt_keeps_the_old_output_when_it_fails(tmp_path):
    (tmp_path / "out.mlir").write_bytes(b"old")
    command = [BIN / "tile-opt", ROOT / "examples/attention.mlir", "-o", "out.mlir"]
    limit = resource.RLIMIT_FSIZE, (1000, 1000)
    assert subprocess.run(command, preexec_fn=lambda: resource.setrlimit(*limit)).returncode == 1
    assert subprocess.run([*command[:1], *command[2:]], input=b"wrong").returncode == 1
    assert os.listdir() == ["out.mlir"] and (tmp_path / "out.mlir").read_bytes() == b"old"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_leaves_the_old_output(stop, tmp_path):
    (tmp_path / "old.npy").write_bytes(b"old")
    os.mkfifo("pipe")
    command = [BIN / "tile-run", takes("memref<?xf32>"), "--no-cache", "--arg=100000xf32=1"]
    # It has written the first output when it stalls on the second.
    with subprocess.Popen([*command, "--save=0=old.npy", "--save=0=pipe"]) as process:
        with open("pipe", "rb") as pipe:
            pipe.read(1)
            process.send_signal(stop)
            assert process.wait() == -stop
    assert (tmp_path / "old.npy").read_bytes() == b"old"
    assert stop == signal.SIGKILL or sorted(os.listdir()) == ["old.npy", "p.mlir", "pipe"]


def test_emitted_tile_ir_and_bytecode_run_again():
    arguments = ["--arg=2x3xf32=1", "--arg=2x3xf32=0", "--print=1"]
    expected = succeeds(ROOT / "examples/softmax.mlir", *arguments)
    succeeds(ROOT / "examples/softmax.mlir", "--emit", "tile", "-o", "stage.mlir")
    subprocess.run(
        [BIN / "tile-opt", "stage.mlir", "--emit-bytecode", "-o", "b.mlirbc"], check=True
    )
    assert succeeds("stage.mlir", *arguments) == succeeds("b.mlirbc", *arguments) == expected


@pytest.mark.cpu_only("its arrays are in host memory")
def test_a_module_runs_under_dlopen_without_llvm():
    succeeds(ROOT / "examples/sin_add.mlir", "--emit", "module", "--no-gradients", "-o", "m.o")
    libraries = BIN.parent / "lib"
    math = "-l:libsleefgnuabi.so.3" if os.uname().machine == "aarch64" else "-lmvec"
    link = ["cc", "-shared", "-Wl,-z,defs", "m.o", "-o", "m.so", f"-L{libraries}", "-lTileRuntime"]
    subprocess.run([*link, math, "-lm", f"-Wl,-rpath,{libraries}"], check=True)
    module = ctypes.CDLL("./m.so")
    manifest = ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(module, "tile_manifest")))
    assert [entry["name"] for entry in json.loads(manifest)["entries"]] == ["sin_add", "main"]
    a, b, y = (random((5000,), "f32", seed) for seed in range(3))
    words = (ctypes.c_int64 * 9)(*(w for x in (a, b, y) for w in (x.ctypes.data, len(x), 1)))
    module.tileRtCall.restype = ctypes.c_char_p
    assert module.tileRtCall(module.tile_entry_main, words, 0) is None
    np.testing.assert_allclose(y, np.sin(a) + b, atol=1e-6)
    assert "libLLVM" not in subprocess.check_output(["ldd", "m.so"], text=True)
