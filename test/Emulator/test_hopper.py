"""The emulator's checks of TMA, of mbarriers, and of barriers for a part of a block."""

import numpy as np
import pytest
from driver import DriverError, kernel

ROWS = np.arange(4 * 32, dtype=np.int32).reshape(4, 32)
WAIT = """{{ .reg .pred done; again:
             mbarrier.try_wait.parity.shared.b64 done, [{}], %parity; @!done bra again; }}"""
FULL, FREE = WAIT.format("full"), WAIT.format("free")
# Thread 64 copies the rows through one buffer, and two warps add them up.
PIPELINE = f"""
    .version 8.6
    .target sm_90a
    .address_size 64
    .visible .entry main(.param .align 64 .b8 map[128], .param .u64 y) {{
      .reg .pred %p;
      .reg .b32 %t, %i, %parity, %sum, %r;
      .reg .b64 %map, %y;
      .shared .align 128 .b8 row[128];
      .shared .align 8 .b8 full[8];
      .shared .align 8 .b8 free[8];
      mov.u32 %t, %tid.x;
      mov.u32 %i, 0;
      mov.u32 %sum, 0;
      setp.eq.u32 %p, %t, 64;
      @%p mbarrier.init.shared.b64 [full], 1;
      @%p mbarrier.init.shared.b64 [free], 64;
      bar.sync 0;
      setp.lt.u32 %p, %t, 64;
      @%p bra consume;
      mov.b64 %map, map;
      cvta.param.u64 %map, %map;
    produce:
      and.b32 %parity, %i, 1;
      xor.b32 %parity, %parity, 1;
      {FREE}
      mbarrier.arrive.expect_tx.shared.b64 _, [full], 128;
      cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
          [row], [%map, {{0, %i}}], [full];
      add.u32 %i, %i, 1;
      setp.lt.u32 %p, %i, 5;
      @%p bra produce;
      ret;
    consume:
      bar.sync 1, 64;
      and.b32 %parity, %i, 1;
      {FULL}
      and.b32 %r, %t, 31;
      mad.lo.u32 %r, %r, 4, row;
      ld.shared.b32 %r, [%r];
      mbarrier.arrive.shared.b64 _, [free];
      add.u32 %sum, %sum, %r;
      add.u32 %i, %i, 1;
      setp.lt.u32 %p, %i, 5;
      @%p bra consume;
      ld.param.u64 %y, [y];
      mad.wide.u32 %y, %t, 4, %y;
      st.global.b32 [%y], %sum;
      ret;
    }}"""


def add_rows(gpu, ptx):
    return gpu.run(ptx, gpu.map_tensor(ROWS, (1, 32), 0), np.zeros(64, np.int32), threads=[65])[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_producer_and_two_consumers(gpu, seed):
    """The fifth row is outside the array, and so is zero."""
    gpu.configure(90, seed, copies_late=seed % 2)
    assert (add_rows(gpu, PIPELINE) == np.tile(ROWS.sum(axis=0), 2)).all()
    assert gpu.take_counters()["bulk"] == 5


READ, RELEASE = "ld.shared.b32 %r, [%r];", "mbarrier.arrive.shared.b64 _, [free];"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (FULL, "", "asynchronous copy|race"),
        (FREE, "", "too many arrivals|asynchronous copy"),
        (f"{READ}\n      {RELEASE}", RELEASE + READ, "race on shared byte"),
        ("[full], 128", "[full], 144", "deadlock: it waits for bytes"),
        ("bar.sync 1, 64", "bar.sync 0", "deadlock"),
        ("bar.sync 1, 64", "bar.sync 1, 96", "deadlock"),
        ("{0, %i}", "{1, %i}", "must start on a multiple of 16 bytes"),
    ],
)
def test_faults_are_caught(gpu, old, new, message):
    gpu.configure(90)
    assert old in PIPELINE
    with pytest.raises(DriverError, match=message):
        add_rows(gpu, PIPELINE.replace(old, new))


@pytest.mark.parametrize(
    ("array", "box", "swizzle", "message"),
    [
        (ROWS[:, :31].copy(), (1, 4), 0, "a stride of 124 bytes"),
        (ROWS, (257, 4), 0, "bad size, box or step"),
        (np.lib.stride_tricks.as_strided(ROWS, (1, 32), (16, 4)), (1, 4), 0, "does not span"),
        (ROWS, (1, 3), 0, "rows of 12 bytes"),
        (ROWS, (1, 32), 2, "rows of 128 bytes"),
    ],
)
def test_tensor_maps_that_the_driver_refuses(gpu, array, box, swizzle, message):
    gpu.configure(90)
    with pytest.raises(DriverError, match=message):
        gpu.map_tensor(array, box, swizzle)


def test_each_phase_must_be_waited_for(gpu):
    gpu.configure(90)
    arrive = "mbarrier.arrive.shared.b64 _, [%s];"
    start = f".reg .b32 %parity; mov.u32 %parity, 0; mbarrier.init.shared.b64 [%s], 1; {arrive}"
    gpu.run(kernel(start + WAIT.format("%s") + arrive), ROWS, ROWS, threads=[1])
    with pytest.raises(DriverError, match="no thread has waited"):
        gpu.run(kernel(start + arrive), ROWS, ROWS, threads=[1])
