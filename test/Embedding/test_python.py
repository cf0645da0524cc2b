"""The Python package, with NumPy. Packages/test_torch.py has PyTorch."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pages
import pytest
import tile_dialect
from harness import BIN, FLOATS, ROOT, TYPES, assert_same, example, memref, random
from tile_dialect import ArgumentError

ANY = ", strided<[?, ?], offset: ?>"


def copier(array, target="cpu", layout=""):
    kind = memref(array, layout)
    text = (
        f"func.func @f(%x: {kind}, %y: {kind}) {{ memref.copy %x, %y : {kind} to {kind} return }}"
    )
    return tile_dialect.compile(text, target)


def identity(name):
    return tile_dialect.compile(f"func.func @f(%x: {name}) -> {name} {{ return %x : {name} }}").f


def test_the_page():
    Path("examples").symlink_to(ROOT / "examples")
    blocks = [block for block in pages.read_blocks("python", "python") if "torch" not in block]
    assert len(blocks) == 2
    exec("".join(blocks), {})


def test_the_stubs_match_the_binding():
    command = [sys.executable, "-m", "mypy.stubtest", "tile_dialect._native", "--concise"]
    done = subprocess.run(command, capture_output=True, text=True)
    # nanobind's functions and metaclass cannot be inspected, so only names can be compared.
    assert [line for line in done.stdout.splitlines() if "is not present" in line] == []
    assert "error:" not in done.stdout + done.stderr


def test_text_paths_and_bytecode():
    path = Path("größe {1}.mlir")
    path.write_bytes(example("vector_add").replace("\n", "\r\n").encode("utf-8-sig"))
    bytecode = subprocess.check_output(
        [BIN / "tile-opt", ROOT / "examples/vector_add.mlir", "--emit-bytecode"]
    )
    for source in (path, str(ROOT / "examples/vector_add.mlir"), example("vector_add"), bytecode):
        x = np.ones(3, np.float32)
        tile_dialect.compile(source).main(x, x, x)
        assert_same(x, [2, 2, 2])
    with pytest.raises(FileNotFoundError):
        tile_dialect.compile("none.mlir")


@pytest.mark.parametrize("target", ["cpu", "cuda-emulator"])
@pytest.mark.parametrize("name", TYPES)
def test_arrays_of_each_type(name, target):
    x, y = random((3, 5), name), random((3, 5), name, 1)
    module = copier(x, target)
    given = [a.view(np.uint16) if name == "bf16" else a for a in (x, y)]
    if target == "cpu":
        module.f(*given)
    else:
        placed = [module.upload(a) for a in given]
        module.f(*placed)
        placed[1].download(given[1])
    assert_same(y, x)


@pytest.mark.parametrize("letter", "bBhHiIlLqQ")
def test_each_of_numpys_integers(letter):
    x, y = np.arange(6).astype(letter), np.zeros(6, letter)
    copier(x.view(f"i{x.itemsize}")).f(x, y)
    assert y.tolist() == [0, 1, 2, 3, 4, 5]


def test_views_are_used_in_place():
    whole = random((6, 8), "f32")
    expected = whole.copy()
    expected[:4, ::-2] = expected[2:, :4].T.copy()
    copier(whole, layout=ANY).f(whole[2:, :4].T, whole[:4, ::-2])
    assert_same(whole, expected)
    with pytest.raises(ArgumentError, match=r"argument 0: .* not contiguous; .* strided<"):
        copier(whole).f(whole[:, ::2], whole[:3])


@pytest.mark.parametrize("name", [name for name in TYPES if name != "bf16"])
def test_a_subclass_takes_the_way_of_other_libraries(name):
    x, y = random((3, 5), name), random((5, 3), name, 1).T
    copier(x, layout=ANY).f(x[::-1].view(np.recarray), y.view(np.recarray))
    assert_same(y, x[::-1])


def test_a_complex_field_between_elements():
    records = np.zeros((2, 2), "c8,f4")
    y = np.zeros((2, 2), np.complex64)
    with pytest.raises(ArgumentError, match="multiple of itemsize"):
        copier(y, layout=ANY).f(records["f0"], y)


class Old:
    """An array from before DLPack 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_a_read_only_array_is_read_but_never_written():
    x, y = random((2, 2), "i32"), np.zeros((2, 2), np.int32)
    f = copier(x).f
    assert [(p.reads, p.writes) for p in f.parameters] == [(True, False), (False, True)]
    frozen = np.frombuffer(x.tobytes(), np.int32).reshape(2, 2)
    for source in (frozen, Old(x.copy())):
        y[:] = 0
        f(source, y)
        assert_same(y, x)
        with pytest.raises(ArgumentError, match="argument 1: the array is read-only"):
            f(np.zeros_like(y), source)
    assert_same(frozen, x)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (np.zeros((2, 2)), "argument 0: expected memref<.x.xf32>, but got 2x2xf64"),
        (np.zeros(2, np.float32), "the rank is 1, not 2"),
        (np.zeros((2, 2), ">f4"), "native byte order"),
        (np.zeros(17, np.uint8)[1:].view(np.float32).reshape(2, 2), "not aligned to 4 bytes"),
        (np.zeros((2, 2), "f4,u1")["f0"], "multiple of itemsize"),
        (np.zeros((2, 2), np.longdouble), "this ndarray is none"),
        (np.zeros((2, 2), "f4,f4"), "this ndarray is none"),
        (np.zeros((2, 2), "M8[s]"), "this ndarray is none"),
        (np.zeros((1,) * 9, np.float32), "0 to 8 axes"),
        ([[1.0]], "this list is none"),
        (None, "this NoneType is none"),
    ],
)
def test_wrong_arrays(argument, message):
    y = np.zeros((2, 2), np.float32)
    with pytest.raises(ArgumentError, match=message):
        copier(y).f(argument, y)


def test_wrong_calls():
    module = tile_dialect.compile(example("vector_add"))
    x = np.ones(3, np.float32)
    for call, message in [
        (lambda: module.main(x, x), "takes 3 arguments, but got 2"),
        (lambda: module.main(x, x, x, x), "takes 3 arguments, but got 4"),
        (lambda: module.main(x, x, x, grid=1), "takes no grid"),
        (lambda: module.add(x, x, x), "needs a grid"),
        (lambda: module.add(x, x, x, grid=(1, 1, 1, 1)), "1 to 3 integers"),
        (lambda: module.add(x, x, x, grid=1.5), "1 to 3 integers"),
        (lambda: module.add(x, x, x, grid=-1), "negative"),
        (lambda: module["nope"], "no entry point @nope; the module has @add, @main"),
        (lambda: module.upload(x), "for the CPU"),
        (lambda: tile_dialect.compile("{}", "tpu"), "the target must be one of"),
        (lambda: copier(x, "cuda-emulator").f(x, x), "argument 0: expected it in the memory of"),
        (lambda: module.main(*[copier(x, "cuda-emulator").upload(x)] * 3), "in host memory"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call()
    for keywords in ({"threads": "2"}, {"threads": 1.5}, {"threads": 2**40}, {"thread": 2}):
        with pytest.raises(TypeError, match="thread"):
            module.main(x, x, x, **keywords)
    assert_same(x, [1, 1, 1])
    with pytest.raises(tile_dialect.DeviceError, match="there is no GPU"):
        tile_dialect.compile(example("vector_add"), "cuda", device=99)


def test_errors_carry_their_diagnostics(capfd):
    with pytest.raises(tile_dialect.CompileError, match=r"<source>:2:8: error: use of undeclared"):
        tile_dialect.compile("func.func @f() -> f32 {\nreturn %x : f32 }")
    with pytest.raises(tile_dialect.CompileError):
        tile_dialect.compile(b"\xfd\xfe")
    f = tile_dialect.compile('func.func @f(%ok: i1) {\ncf.assert %ok, "größe"  return }').f
    with pytest.raises(tile_dialect.ProgramError, match="<source>:2:1: größe"):
        f(False)
    assert f(np.True_) is None
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", FLOATS)
def test_floats_are_rounded_once(name):
    f, dtype = identity(name), np.dtype(TYPES[name])
    exact = np.frombuffer(np.random.default_rng(0).bytes(3000 * dtype.itemsize), dtype)
    with np.errstate(all="ignore"):
        for value in [*exact.astype(np.float64), 0.0, -0.0, np.inf, -np.inf]:
            assert repr(f(value)) == repr(float(value))
        # These are exact in f32, through which the reference for bf16 rounds.
        values = (random((3000,), "f64") * 2.0 ** np.arange(-150, 150, 0.1)).astype(np.float32)
        assert_same(np.array([f(x) for x in values]), values.astype(dtype))
    if name == "bf16":
        assert f(1 + 2**-8 + 2**-40) == 1 + 2**-7


def test_other_scalars():
    assert [identity("i8")(x) for x in (-128, 127, 255, np.int64(3), True)] == [-128, 127, -1, 3, 1]
    assert [identity("index")(x) for x in (-(2**63), 2**64 - 1)] == [-(2**63), -1]
    assert identity("complex<f32>")(1 - 2j) == identity("complex<f64>")(np.complex64(1 - 2j))
    assert identity("i1")(1) is True
    wrong = {"i8": [256, -129, 1.0, "1"], "i64": [2**64, -(2**63) - 1], "i1": [2, -1]}
    for name, values in (wrong | {"f32": [1j, "1", None], "complex<f32>": ["1"]}).items():
        for value in values:
            with pytest.raises(ArgumentError, match="argument 0: expected a"):
                identity(name)(value)
    text = "func.func @save(%x: i8, %y: f32) -> (f32, i8) { return %y, %x : f32, i8 }"
    assert tile_dialect.compile(text)["save"](1, 2.5) == (2.5, 1)


def test_a_call_lets_other_threads_run():
    """The call ends only when another Python thread has seen it start."""
    wait = tile_dialect.compile(
        """func.func @wait(%flags: memref<2xi32>, %spare: memref<2xi32>) {
             %c0 = arith.constant 0 : index
             %c1 = arith.constant 1 : index
             %one = arith.constant 1 : i32
             memref.store %one, %flags[%c0] : memref<2xi32>
             scf.while : () -> () {
               memref.copy %flags, %spare : memref<2xi32> to memref<2xi32>
               %flag = memref.load %spare[%c1] : memref<2xi32>
               %unset = arith.cmpi ne, %flag, %one : i32
               scf.condition(%unset)
             } do { scf.yield }
             return
           }"""
    ).wait
    flags = np.zeros(2, np.int32)
    caller = threading.Thread(target=wait, args=(flags, flags.copy()))
    caller.start()
    while not flags[0]:
        pass
    flags[1] = 1
    caller.join()


@pytest.mark.parametrize("target", ["cpu", "cuda-emulator"])
def test_threads_compile_and_call_at_once(target):
    def work(k):
        x = np.full(5000, k, np.float32)
        module = tile_dialect.compile(example("vector_add") + f"// {k % 3}", target, entry="main")
        array = x if target == "cpu" else module.upload(x)
        for _ in range(10):
            module.main(array, array, array)
        return (x if target == "cpu" else array.download(x)).tolist() == [1024 * k] * 5000

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(12)))


def test_objects_keep_what_they_need_and_no_more():
    x = np.ones(3, np.float32)
    f = copier(x).f
    parameter = copier(x).f.parameters[0]
    gc.collect()
    before = sys.getrefcount(x)
    for _ in range(100):
        f(x, x)
        with pytest.raises(ArgumentError):
            f(x, None)
    gc.collect()
    assert sys.getrefcount(x) == before
    assert (repr(parameter), parameter.dtype, parameter.shape) == (
        "memref<?xf32>",
        "float32",
        (None,),
    )
