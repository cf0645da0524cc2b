"""The emulator catches the faults that it is there to catch, and lets their repairs pass."""

import ctypes

import numpy as np
import pytest
from driver import MAX_DYNAMIC_SHARED_SIZE_BYTES, DriverError, kernel

X = np.arange(64, dtype=np.int32)
ZEROS = np.zeros(64, np.int32)


def exchange(first, second="bar.sync 0;", distance=32):
    """Each thread reads another's word, and then overwrites its own."""
    return kernel(f"""
        ld.global.b32 %r0, [%xt];
        st.shared.b32 [%st], %r0;
        {first}
        xor.b32 %r1, %st, {4 * distance};
        ld.shared.b32 %r2, [%r1];
        {second}
        st.shared.b32 [%st], -1;
        st.global.b32 [%yt], %r2;""")


@pytest.mark.parametrize("seed", range(4))
def test_a_dropped_barrier_is_a_race_in_any_order(gpu, seed):
    gpu.configure(seed=seed)
    _, y = gpu.run(exchange("bar.sync 0;"), X, ZEROS, threads=[64])
    assert (y == X ^ 32).all()
    with pytest.raises(DriverError, match="race on shared byte"):
        gpu.run(exchange(""), X, ZEROS, threads=[64])


def test_a_write_needs_a_barrier_after_a_read_too(gpu):
    with pytest.raises(DriverError, match=r"race on shared byte .* with no barrier since"):
        gpu.run(exchange("bar.sync 0;", ""), X, ZEROS, threads=[64])


def test_a_warp_barrier_orders_only_its_own_warp(gpu):
    barrier = "bar.warp.sync -1;"
    _, y = gpu.run(exchange(barrier, barrier, distance=1), X, ZEROS, threads=[64])
    assert (y == X ^ 1).all()
    with pytest.raises(DriverError, match="race"):
        gpu.run(exchange(barrier, barrier), X, ZEROS, threads=[64])


def test_lanes_of_one_warp_can_race(gpu):
    with pytest.raises(DriverError, match="race"):
        gpu.run(exchange("", distance=1), X, ZEROS)


@pytest.mark.parametrize("writer", [0, 63])
def test_a_read_by_another_warp_is_not_forgotten(gpu, writer):
    body = f"""ld.shared.b32 %r0, [%s];
               bar.warp.sync -1;
               setp.eq.u32 %p0, %t, {writer};
               @%p0 st.shared.b32 [%s], 1;"""
    with pytest.raises(DriverError, match="race"):
        gpu.run(kernel(body), X, ZEROS, threads=[64])


def test_atomics_and_equal_writes_do_not_race_with_each_other(gpu):
    body = """st.shared.b32 [%s], 5;
              bar.sync 0;
              red.shared.add.u32 [%s], %t;
              {}
              ld.shared.b32 %r0, [%s];
              st.global.b32 [%yt], %r0;"""
    _, y = gpu.run(kernel(body.format("bar.sync 0;")), X, ZEROS, threads=[64])
    assert (y == 5 + X.sum()).all()
    with pytest.raises(DriverError, match="race"):
        gpu.run(kernel(body.format("bar.warp.sync -1;")), X, ZEROS, threads=[64])


def pipeline(wait):
    """Two groups of copies; the second is half padding. Reads the first, and then the second."""
    return kernel(f"""
        cp.async.ca.shared.global [%st], [%xt], 4;
        cp.async.commit_group;
        setp.lt.u32 %p0, %t, 16;
        selp.b32 %r0, 4, 0, %p0;
        cp.async.ca.shared.global [%st+128], [%xt+128], 4, %r0;
        cp.async.commit_group;
        cp.async.wait_group 1;
        ld.shared.b32 %r1, [%st];
        {wait}
        ld.shared.b32 %r2, [%st+128];
        st.global.b32 [%yt], %r1;
        st.global.b32 [%yt+128], %r2;""")


@pytest.mark.parametrize("late", [False, True])
def test_an_early_read_of_an_asynchronous_copy(gpu, late):
    gpu.configure(copies_late=late)
    _, y = gpu.run(pipeline("cp.async.wait_all;"), X, ZEROS + 9)
    assert (y == np.where(X < 48, X, 0)).all()
    with pytest.raises(DriverError, match="before the asynchronous copy"):
        gpu.run(pipeline("cp.async.wait_group 1;"), X, ZEROS)


def test_a_predicate_leaves_out_the_source_of_a_copy(gpu):
    body = """setp.lt.u32 %p0, %t, 16;
              cp.async.ca.shared.global [%st], [%xt], 4, %p0;
              cp.async.wait_all;
              ld.shared.b32 %r0, [%st];
              st.global.b32 [%yt], %r0;"""
    assert (gpu.run(kernel(body), X, ZEROS + 9, threads=[64])[1] == np.where(X < 16, 0, X)).all()


def test_a_wait_is_no_barrier(gpu):
    body = """cp.async.ca.shared.global [%st], [%xt], 4;
              bar.sync 0;
              cp.async.wait_all;
              xor.b32 %r0, %st, 4;
              ld.shared.b32 %r1, [%r0];"""
    with pytest.raises(DriverError, match="race"):
        gpu.run(kernel(body), X, ZEROS)


def test_a_copy_may_read_its_source_early_or_late(gpu):
    body = """cp.async.ca.shared.global [%st], [%xt], 4;
              st.global.b32 [%xt], 77;
              cp.async.wait_all;
              ld.shared.b32 %r0, [%st];
              st.global.b32 [%yt], %r0;"""
    for late, expected in ((False, X), (True, 77)):
        gpu.configure(copies_late=late)
        assert (gpu.run(kernel(body), X, ZEROS, threads=[64])[1] == expected).all()


@pytest.mark.parametrize(("order", "is_right"), [("0123", True), ("0213", False)])
def test_a_wrong_fragment_order_gives_a_wrong_product(gpu, order, is_right):
    """%x holds A, 16x16, and then the transpose of B, 8x16."""
    body = f"""
        shr.u32 %r14, %t, 2;
        and.b32 %r15, %t, 3;
        mad.wide.u32 %d0, %r14, 32, %x;
        mad.wide.u32 %d0, %r15, 4, %d0;
        ld.global.b32 %r0, [%d0];
        ld.global.b32 %r1, [%d0+256];
        ld.global.b32 %r2, [%d0+16];
        ld.global.b32 %r3, [%d0+272];
        ld.global.b32 %r4, [%d0+512];
        ld.global.b32 %r5, [%d0+528];
        mov.b32 %r6, 0;
        mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {{%r8, %r9, %r10, %r11}},
            {{{", ".join(f"%r{i}" for i in order)}}}, {{%r4, %r5}}, {{%r6, %r6, %r6, %r6}};
        mad.wide.u32 %d1, %t, 8, %y;
        st.global.v2.b32 [%d1], {{%r8, %r9}};
        st.global.v2.b32 [%d1+256], {{%r10, %r11}};"""
    x = np.random.default_rng(0).integers(-9, 9, (24, 16)).astype(np.float16)
    _, y = gpu.run(kernel(body), x, np.zeros((16, 8), np.float32))
    assert np.array_equal(y, x[:16] @ x[16:].T) == is_right


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "ld.global.b32 %r0, [%xt+132];",
            r"line 19, .* thread 31: 4 bytes at offset 256 are outside",
        ),
        ("st.global.b32 [%xt+-4], 0;", "thread 0: .* (outside|no allocation)"),
        ("ld.global.b32 %r0, [%st];", "in no allocation"),
        ("ld.global.v2.b32 {%r0, %r1}, [%xt];", "thread 1: .* not aligned to 8 bytes"),
        ("st.shared.b32 [%st+4092], 0;", "thread 1: .* outside the 4096 of shared memory"),
        ("ld.local.b32 %r0, [%s];", "outside the 0 of local memory"),
        ("ld.param.b64 %d0, [y+8];", "outside the 16 of the parameters"),
        ("trap;", "trap"),
    ],
)
def test_a_bad_access_names_its_line_and_stays(gpu, body, message):
    with pytest.raises(DriverError, match=f"cuCtxSynchronize gave 719: main.*{message}"):
        gpu.run(kernel(body), X, ZEROS)
    with pytest.raises(DriverError, match="719"):
        gpu.get("cuMemAlloc", ctypes.c_size_t(4))


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("bar.sync 0;", "bar.sync 0;", "deadlock: other threads wait at the barrier"),
        ("shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;", "bar.sync 0;", "deadlock: it waits for lanes"),
    ],
)
def test_threads_that_wait_in_different_places(gpu, one, other, message):
    body = f"setp.lt.u32 %p0, %t, 7; @%p0 bra OTHER; {one} ret; OTHER: {other}"
    with pytest.raises(DriverError, match=message):
        gpu.run(kernel(body), X, ZEROS)


def test_a_lane_must_be_in_its_own_mask(gpu):
    with pytest.raises(DriverError, match="not in its own mask"):
        gpu.run(kernel("shfl.sync.bfly.b32 %r0, %t, 1, 31, 0xFFFF;"), X, ZEROS)


def test_lanes_that_diverge_meet_again_at_a_shuffle(gpu):
    body = """mov.b32 %r0, 0;
              setp.eq.u32 %p0, %t, 0;
              @!%p0 bra COUNT;
        MEET: shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;
              st.global.b32 [%yt], %r1;
              ret;
       COUNT: add.u32 %r0, %r0, 1;
              setp.lt.u32 %p1, %r0, %t;
              @%p1 bra COUNT;
              bra MEET;"""
    assert (gpu.run(kernel(body), X, ZEROS)[1][:32] == X[:32] ^ 1).all()


def test_a_warp_may_spin_until_another_sets_a_flag(gpu):
    body = """setp.lt.u32 %p0, %t, 32;
              @%p0 st.volatile.global.b32 [%y], 1;
        SPIN: ld.volatile.global.b32 %r0, [%y];
              setp.eq.u32 %p1, %r0, 0;
              @%p1 bra SPIN;"""
    for seed in range(4):
        gpu.configure(seed=seed)
        assert gpu.run(kernel(body), X, ZEROS, threads=[64])[1][0] == 1


def test_the_seed_varies_the_order_of_blocks_and_warps(gpu):
    body = """mov.u32 %r0, %ctaid.x;
              mad.lo.u32 %r0, %r0, 128, %t;
              atom.global.exch.b32 %r1, [%y], %r0;"""
    last = set()
    for seed in range(20):
        gpu.configure(seed=seed)
        last.add(divmod(gpu.run(kernel(body), X, ZEROS, grid=[5], threads=[128])[1][0] // 32, 4))
    assert all(len(set(part)) > 2 for part in zip(*last, strict=True))


def test_fresh_memory_is_poisoned(gpu):
    body = """ld.shared.b32 %r0, [%st];
              st.global.b32 [%yt], %r0;
              st.global.b32 [%yt+128], %r9;"""
    assert np.isnan(gpu.run(kernel(body), X, ZEROS)[1].view(np.float32)).all()
    fresh = np.zeros(4)
    address = gpu.get("cuMemAlloc", ctypes.c_size_t(32))
    gpu.call("cuMemcpyDtoH", fresh.ctypes, address, ctypes.c_size_t(32))
    assert np.isnan(fresh).all()
    # No host has such an address, and it is not given out again.
    assert address.value >> 60 not in (0, 15)
    gpu.call("cuMemFree", address)
    gpu.get("cuMemAlloc", ctypes.c_size_t(32))
    with pytest.raises(DriverError, match="outside"):
        gpu.call("cuMemcpyDtoH", fresh.ctypes, address, ctypes.c_size_t(32))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("nanosleep.u32 5;", "line 19: unknown instruction nanosleep.u32"),
        ("add.sat.s32 %r0, %t, %t;", "unknown instruction add.sat.s32"),
        ("bar.sync 1, 64, 2;", "unknown instruction bar.sync with 3 operands"),
        ("bar.sync %t;", "unknown instruction bar.sync with 1 operands"),
        ("setp.lt.ftz.f64 %p0, %d0, %d1;", "unknown instruction setp.lt.ftz.f64"),
        ("add.s32 %r16, %t, %t;", "'%r16' is not a register"),
        ("mov.u32 %r0, %clock;", "'%clock' is not a register"),
        ("bra NOWHERE;", "there is no label"),
        ("call __nv_sinf;", "calls __nv_sinf, but does not define it"),
        ("add.s32 %r0, %t %t;", "expected ';'"),
    ],
)
def test_what_is_not_understood_does_not_load(gpu, body, message):
    with pytest.raises(DriverError, match=f"cuModuleLoadData gave 218: .*{message}"):
        gpu.load(kernel(body), "main")


def test_no_prefix_of_a_module_crashes_the_parser(gpu):
    text = pipeline("/* all */ cp.async.wait_all; // now")
    for length in range(len(text)):
        with pytest.raises(DriverError):
            gpu.load(text[:length], "main")


def test_a_module_for_a_later_device_does_not_load(gpu):
    text = kernel("").replace("sm_80", "sm_90")
    with pytest.raises(DriverError, match="for sm_90, but the device is sm_80"):
        gpu.load(text, "main")
    gpu.configure(architecture=90)
    gpu.load(text, "main")


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"grid": [0]}, "axis 0 of the grid is 0"),
        ({"grid": [1, 65536]}, "axis 1 of the grid is 65536"),
        ({"threads": [64, 32]}, "cannot have 2048 threads"),
        ({"shared": 45057}, "past the 45056 that main is allowed"),
    ],
)
def test_launch_limits(gpu, launch, message):
    with pytest.raises(DriverError, match=f"cuLaunchKernel gave 1: .*{message}"):
        gpu.run(kernel(""), X, ZEROS, **launch)


@pytest.mark.parametrize(("architecture", "kibibytes"), [(80, 163), (86, 99), (90, 227)])
def test_the_limit_on_shared_memory(gpu, architecture, kibibytes):
    gpu.configure(architecture)
    request = "cuFuncSetAttribute", gpu.load(kernel(""), "main"), MAX_DYNAMIC_SHARED_SIZE_BYTES
    gpu.call(*request, (kibibytes - 4) * 1024)
    with pytest.raises(DriverError, match="past the limit"):
        gpu.call(*request, (kibibytes - 4) * 1024 + 1)


def test_a_function_is_missing_at_versions_with_another_signature(gpu):
    assert gpu.find("cuCtxSynchronize", 12000)
    assert not gpu.find("cuCtxSynchronize", 13000)
    assert not gpu.find("cuMemAlloc", 2000)


@pytest.mark.parametrize(
    ("width", "stride", "sectors", "conflicts"),
    [(4, 0, 1, 0), (4, 4, 4, 0), (4, 8, 8, 1), (4, 128, 32, 31), (4, 132, 32, 0)]
    + [(16, 16, 16, 0), (16, 32, 32, 4), (16, 128, 32, 28)],
)
def test_counters(gpu, width, stride, sectors, conflicts):
    load = "b32 %r1" if width == 4 else "v4.b32 {%r1, %r2, %r3, %r4}"
    body = f"""mad.wide.u32 %d0, %t, {stride}, %x;
               ld.global.{load}, [%d0];
               mad.lo.u32 %r0, %t, {stride}, %s;
               ld.shared.{load}, [%r0];"""
    gpu.run(kernel(body), np.zeros(2048, np.int32), ZEROS)
    counters = gpu.take_counters()
    assert (counters["sectors"], counters["conflicts"]) == (sectors, conflicts)
    assert (counters["global"], counters["shared"], counters["control"]) == (1, 1, 1)


def test_counters_of_traffic_and_of_loops(gpu):
    """Three trips read the same four sectors, and conflict once each."""
    body = """mad.lo.u32 %r0, %t, 8, %s;
              mov.u32 %r2, 0;
              again:
              ld.global.b32 %r1, [%xt];
              ld.shared.b32 %r1, [%r0];
              add.u32 %r2, %r2, 1;
              setp.lt.u32 %p0, %r2, 3;
              @%p0 bra again;
              st.global.b32 [%xt], %r2;"""
    gpu.run(kernel(body), X, ZEROS)
    counters = gpu.take_counters()
    names = "sectors", "narrow", "distinct", "conflicts", "loop"
    assert [counters[name] for name in names] == [16, 16, 8, 3, 2]


def test_a_capture_keeps_to_its_own_memory_and_events(gpu):
    stream, event = gpu.get("cuStreamCreate", 1), gpu.get("cuEventCreate", 0)
    memory = gpu.upload(X)
    gpu.call("cuEventRecord", event, stream)
    gpu.call("cuStreamBeginCapture", stream, 2)
    with pytest.raises(DriverError, match="free only what a graph has allocated"):
        gpu.call("cuMemFreeAsync", memory, stream)
    with pytest.raises(DriverError, match="cannot wait for work outside it"):
        gpu.call("cuStreamWaitEvent", stream, event, 0)
