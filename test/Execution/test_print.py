"""tile.print."""

import numpy as np
from harness import attempt, wrap


def printed(program, *arguments, options=("--grid=1",)):
    done, _ = attempt(program, *arguments, options=options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_each_type_and_text_that_printf_would_read():
    tiles = [
        np.array([x]) for x in (True, np.int8(-3), np.float16(0.1), np.float32(0.1), 0.1, 1 - 2j)
    ]
    body = (
        'tile.print "100%s %n {} {é}" %c3, %a, %b, %c, %d, %e, %f : index, !a, !b, !c, !d, !e, !f'
    )
    program, arguments = wrap(body, tiles, [])
    assert printed(program, *arguments) == [
        "[0] 100%s %n 3 {é} 1 -3 0.099976 0.100000001 0.10000000000000001 (1, -2)"
    ]


def test_tiles_lanes_blocks_and_the_host():
    program = """
    tile.kernel @talk() {
      %block = tile.block_id 0
      %t = tile.iota 1 : tensor<1x2xf32>
      tile.print "block {}:" %block, %t : index, tensor<1x2xf32>
      tile.simt 3 %lane () : () -> () {
        %mine = arith.cmpi ne, %lane, %block : index
        scf.if %mine {
          tile.print "lane" %block, %lane : index, index
        }
        tile.yield
      }
      tile.return
    }
    func.func @main() {
      %c2 = arith.constant 2 : index
      tile.print "start"
      tile.launch @talk[%c2]()
      return
    }"""
    expected = [f"[0, {i}] block {b}: {i}" for b in (0, 1) for i in (0, 1)]
    expected += ["lane 0 1", "lane 0 2", "lane 1 0", "lane 1 2", "start"]
    assert sorted(printed(program, options=())) == sorted(expected)


def test_a_differentiated_kernel_prints_once():
    body = '%r0 = math.sin %a : !a\ntile.print "x" %a : !a'
    program, arguments = wrap(body, [np.float32([0])], [((1,), "f32")])
    lines = printed(program, *arguments, options=["--grid=1", "--cotangent=1=1", "--print-grad=0"])
    assert lines.count("[0] x 0") == 1
