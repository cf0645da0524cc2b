"""Gradients through loops, branches, calls and memory within a kernel."""

import numpy as np
import pytest
from gradients import check, check_tiles
from harness import failure, random


def f64(*shape, seed=0):
    return random(shape, "f64", seed)


@pytest.mark.parametrize("counter", ["index", "i8"])
@pytest.mark.parametrize(
    ("begin", "end", "step"),
    [(0, 0, 1), (5, 2, 1), (0, 1, 1), (3, 8, 1), (1, 9, 3), (-128, 127, 100)],
)
def test_loop_bounds_with_carries_that_swap(begin, end, step, counter):
    program = f"""
        !t = tensor<3xf64>
        tile.kernel @main(%x: memref<2x3xf64>, %y: memref<2x3xf64>,
                          %begin: {counter}, %end: {counter}, %step: {counter}) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %a = tile.load %x[%c0, %c0] : memref<2x3xf64> -> !t
          %b = tile.load %x[%c1, %c0] : memref<2x3xf64> -> !t
          %p, %q = scf.for %i = %begin to %end step %step iter_args(%u = %a, %v = %b) -> (!t, !t)
              : {counter} {{
            %n = arith.{"index_cast" if counter == "index" else "extsi"} %i : {counter} to i32
            %f = arith.sitofp %n : i32 to f64
            %fs = tile.broadcast %f : f64 -> !t
            %w = math.fma %u, %a, %fs : !t
            %s = math.sin %w : !t
            scf.yield %v, %s : !t, !t
          }}
          tile.store %p, %y[%c0, %c0] : !t, memref<2x3xf64>
          tile.store %q, %y[%c1, %c0] : !t, memref<2x3xf64>
          tile.return
        }}"""

    def reference(x, y, begin, end, step):
        u, v = x
        for i in range(begin, end, step):
            u, v = v, np.sin(u * x[0] + i)
        y[:] = u, v

    check(program, reference, f64(2, 3), f64(2, 3, seed=1), begin, end, step, grid="1")


# Each is the body of a function from (%x, %k) to %y, in which %x decides how long loops run.
SCALAR_CODE = {
    "for": (
        """%n = arith.fptosi %size : f64 to i32
           %y = scf.for %i = %i0 to %n step %i1 iter_args(%v = %x) -> f64 : i32 {
             %p = arith.mulf %v, %k : f64
             %s = math.cos %p : f64
             scf.yield %s : f64
           }""",
        lambda x, k: repeat(lambda v: np.cos(v * k), x, int(abs(x) * 4)),
    ),
    "nested for": (
        """%n = arith.fptosi %size : f64 to i32
           %y = scf.for %i = %i0 to %n step %i1 iter_args(%v = %x) -> f64 : i32 {
             %inner = scf.for %j = %i0 to %n step %i1 iter_args(%w = %v) -> f64 : i32 {
               %s = math.sin %w : f64
               scf.yield %s : f64
             }
             %p = math.fma %inner, %inner, %k : f64
             scf.yield %p : f64
           }""",
        lambda x, k: repeat(
            lambda v: repeat(np.sin, v, int(abs(x) * 4)) ** 2 + k, x, int(abs(x) * 4)
        ),
    ),
    "while": (
        """%y = scf.while (%v = %size) : (f64) -> f64 {
             %shrunk = arith.mulf %v, %k : f64
             %more = arith.cmpf ogt, %shrunk, %one : f64
             scf.condition(%more) %shrunk : f64
           } do {
           ^bb0(%w: f64):
             %root = math.sqrt %w : f64
             scf.yield %root : f64
           }""",
        lambda x, k: shrink(abs(x) * 4, k),
    ),
    "if": (
        """%large = arith.cmpf ogt, %x, %k : f64
           %y = scf.if %large -> f64 {
             %huge = arith.cmpf ogt, %x, %one : f64
             %inner = scf.if %huge -> f64 {
               %log = math.log %x : f64
               scf.yield %log : f64
             } else {
               scf.yield %k : f64
             }
             %square = arith.mulf %inner, %inner : f64
             scf.yield %square : f64
           } else {
             scf.yield %x : f64
           }""",
        lambda x, k: (np.log(x) if x > 1 else k) ** 2 if x > k else x,
    ),
    "index_switch": (
        """%n = arith.fptosi %size : f64 to i32
           %case = arith.index_cast %n : i32 to index
           %y = scf.index_switch %case -> f64
           case 0 { scf.yield %k : f64 }
           case 2 { %e = math.exp %x : f64
                    scf.yield %e : f64 }
           default { %p = arith.mulf %x, %k : f64
                     scf.yield %p : f64 }""",
        lambda x, k: {0: k, 2: np.exp(x)}.get(int(abs(x) * 4), x * k),
    ),
}


def repeat(function, value, count):
    for _ in range(count):
        value = function(value)
    return value


def shrink(value, factor):
    while (value := value * factor) > 1:
        value = np.sqrt(value)
    return value


PLACES = {
    "map": """%r0 = tile.map (%x = %a) : !a -> !a {
                %y = func.call @f(%x, %k) : (f64, f64) -> f64
                tile.yield %y : f64
              }""",
    "lanes": """%r0 = tile.simt 19 %lane (%x = %a) : (!a) -> !a {
                  %y = func.call @f(%x, %k) : (f64, f64) -> f64
                  tile.yield %y : f64
                }""",
    "block": """%n = arith.constant 19 : index
                %r0 = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !a {
                  %x = tile.extract %t[%i] : !a -> f64
                  %y = func.call @f(%x, %k) : (f64, f64) -> f64
                  %one = tile.broadcast %y : f64 -> tensor<1xf64>
                  %next = tile.update %one, %t[%i] : tensor<1xf64>, !a
                  scf.yield %next : !a
                }""",
}


def make_function(code):
    return f"""
        func.func private @f(%x: f64, %k: f64) -> f64 {{
          %i0 = arith.constant 0 : i32
          %i1 = arith.constant 1 : i32
          %one = arith.constant 1.0 : f64
          %four = arith.constant 4.0 : f64
          %abs = math.absf %x : f64
          %size = arith.mulf %abs, %four : f64
          {code}
          return %y : f64
        }}"""


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("form", SCALAR_CODE)
def test_scalar_control_flow(form, place):
    code, function = SCALAR_CODE[form]
    check_tiles(
        "%k = tile.extract %b[] : !b -> f64\n" + PLACES[place],
        lambda a, k: np.array([function(x, k) for x in a]),
        f64(19),
        np.array(0.6),
        prelude=make_function(code),
    )


@pytest.mark.parametrize("form", SCALAR_CODE)
def test_scalar_control_flow_on_the_host(form):
    code, function = SCALAR_CODE[form]
    program = f"""{make_function(code)}
        func.func @main(%a: memref<19xf64>, %k: f64) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %n = arith.constant 19 : index
          scf.for %i = %c0 to %n step %c1 {{
            %x = memref.load %a[%i] : memref<19xf64>
            %y = func.call @f(%x, %k) : (f64, f64) -> f64
            memref.store %y, %a[%i] : memref<19xf64>
          }}
          return
        }}"""

    def reference(a, k):
        a[:] = [function(x, k) for x in a]

    check(program, reference, f64(19), 0.6)


def test_while_carrying_tiles():
    body = """%limit = arith.constant 0.05 : f64
              %r0, %r1 = scf.while (%t = %a) : (!a) -> (!a, !r1) {
                %top = tile.reduce max %t axes [0] : !a -> !r1
                %s = tile.extract %top[%c0] : !r1 -> f64
                %more = arith.cmpf ogt, %s, %limit : f64
                scf.condition(%more) %t, %top : !a, !r1
              } do {
              ^bb0(%u: !a, %unused: !r1):
                %p = arith.mulf %u, %b : !a
                %next = math.tanh %p : !a
                scf.yield %next : !a
              }"""

    def reference(t, b):
        while t.max() > 0.05:
            t = np.tanh(t * b)
        return t, t.max(keepdims=True)

    check_tiles(body, reference, f64(5), np.linspace(0.4, 0.8, 5))


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_block_reads_what_it_wrote(blocks):
    program = """
        !t = tensor<4xf64>
        tile.kernel @main(%x: memref<?x?xf64>, %n: index) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %row = tile.block_id 0
          scf.for %i = %c0 to %n step %c1 {
            %t = tile.load %x[%row, %i] : memref<?x?xf64> -> !t
            %s = memref.load %x[%row, %c0] : memref<?x?xf64>
            %ss = tile.broadcast %s : f64 -> !t
            %p = arith.mulf %t, %ss : !t
            %u = math.cos %p : !t
            %next = arith.addi %i, %c1 : index
            tile.store %u, %x[%row, %next] : !t, memref<?x?xf64>
            tile.atomic_add %t, %x[%row, %c0] : !t, memref<?x?xf64>
          }
          tile.return
        }"""

    def reference(x, n):
        for row in x:
            for i in range(n):
                t = np.pad(row, (0, 4))[i : i + 4]
                row[i + 1 : i + 5] = np.cos(t * row[0])[: 5 - i]
                row[:4] += t

    check(program, reference, f64(blocks, 6), 4, grid=str(blocks))


def test_views_and_carried_arrays_in_a_kernel():
    program = """
        !row = memref<3xf64, strided<[?], offset: ?>>
        !t = tensor<3xf64>
        tile.kernel @main(%x: memref<3x3xf64>, %y: memref<6xf64>, %n: index) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %column = memref.subview %x[0, 1] [3, 1] [1, 1]
              : memref<3x3xf64> to memref<3xf64, strided<[3], offset: 1>>
          %odd = memref.subview %y[1] [3] [2]
              : memref<6xf64> to memref<3xf64, strided<[2], offset: 1>>
          %a = memref.cast %column : memref<3xf64, strided<[3], offset: 1>> to !row
          %b = memref.cast %odd : memref<3xf64, strided<[2], offset: 1>> to !row
          %end:2 = scf.for %i = %c0 to %n step %c1 iter_args(%from = %a, %to = %b) -> (!row, !row) {
            %t = tile.load %from[%c0] : !row -> !t
            %u = math.cos %t : !t
            tile.store %u, %to[%c0] : !t, !row
            scf.yield %to, %from : !row, !row
          }
          tile.return
        }"""

    def reference(x, y, n):
        source, target = x[:, 1], y[1::2]
        for _ in range(n):
            target[:] = np.cos(source)
            source, target = target, source

    check(program, reference, f64(3, 3), f64(6), 3, grid="1")


def test_a_call_that_takes_tiles_and_arrays_twice():
    prelude = """
        func.func private @layer(%t: !a, %w: memref<?xf64>) -> !a {
          %c0 = arith.constant 0 : index
          %weights = tile.load %w[%c0] : memref<?xf64> -> !a
          %p = arith.mulf %t, %weights : !a
          %s = math.sin %p : !a
          return %s : !a
        }"""
    body = """%h = func.call @layer(%a, %b_array) : (!a, memref<?xf64>) -> !a
              %r0 = func.call @layer(%h, %b_array) : (!a, memref<?xf64>) -> !a"""
    check_tiles(
        body, lambda a, w: np.sin(np.sin(a * w) * w), f64(7), f64(7, seed=1), prelude=prelude
    )


def test_a_long_loop_grows_the_tape():
    body = """%n = arith.constant 20000 : index
              %rate = arith.constant dense<1.0e-4> : !a
              %r0 = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !a {
                %s = math.sin %t : !a
                %next = math.fma %s, %rate, %t : !a
                scf.yield %next : !a
              }"""
    check_tiles(body, lambda a: repeat(lambda t: t + np.sin(t) * 1e-4, a, 20000), f64(50))


def test_blocks_and_lanes_that_store_the_same_value():
    program = """
        tile.kernel @main(%x: memref<?xf64>, %y: memref<?xf64>, %z: memref<?x?xf64>) {
          %c0 = arith.constant 0 : index
          %c5 = arith.constant 5 : index
          %i = tile.block_id 0
          %j = tile.block_id 1
          %t = tile.load %x[%i] : memref<?xf64> -> tensor<1xf64>
          %s = math.sin %t : tensor<1xf64>
          tile.store %s, %y[%i] : tensor<1xf64>, memref<?xf64>
          tile.simt 19 %lane () : () -> () {
            %later = arith.cmpi ugt, %lane, %c5 : index
            scf.if %later {
              %v = memref.load %x[%j] : memref<?xf64>
              memref.store %v, %z[%i, %j] : memref<?x?xf64>
            }
            tile.yield
          }
          tile.return
        }"""

    def reference(x, y, z):
        y[:] = np.sin(x)
        z[:] = x[:3]

    check(program, reference, f64(4), f64(4, seed=1), f64(4, 3), grid="4,3")


@pytest.mark.parametrize("in_kernel", [False, True])
def test_a_store_to_a_view_that_repeats_an_element_is_refused(in_kernel):
    view = "%v = memref.subview %y[%c0] [%n] [%c0] : !v to !v"
    program = f"""
        !v = memref<?xf64, strided<[?], offset: ?>>
        tile.kernel private @copy(%x: !v, %y: !v, %n: index) {{
          %c0 = arith.constant 0 : index
          {view}
          %t = tile.load %x[%c0] : !v -> tensor<4xf64>
          tile.store %t, {"%v" if in_kernel else "%y"}[%c0] : tensor<4xf64>, !v
          tile.return
        }}
        func.func @main(%x: !v, %y: !v, %n: index) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          {view}
          tile.launch @copy[%c1](%x, {"%y" if in_kernel else "%v"}, %n) : !v, !v, index
          return
        }}"""
    message = failure(program, f64(4), f64(4), 4, options=["--check-grad"])
    assert ("a stride of 0" if in_kernel else "argument 1 of @copy overlaps itself") in message


@pytest.mark.parametrize("place", ["host", "block", "lanes"])
def test_scalar_atomic_additions(place):
    body = """%v = memref.load %x[%i] : memref<?xf64>
              %s = math.sin %v : f64
              %j = arith.remui %i, %c3 : index
              %old = memref.atomic_rmw addf %s, %y[%j] : (f64, memref<?xf64>) -> f64"""
    if place == "lanes":
        body = f"tile.simt 19 %i () : () -> () {{ {body}\ntile.yield }}"
    else:
        body = f"scf.forall (%i) in (19) {{ {body} }}"
    kind, end = ("func.func", "return") if place == "host" else ("tile.kernel", "tile.return")
    program = f"""
        {kind} @main(%x: memref<?xf64>, %y: memref<?xf64>) {{
          %c3 = arith.constant 3 : index
          {body}
          {end}
        }}"""

    def reference(x, y):
        np.add.at(y, np.arange(19) % 3, np.sin(x))

    check(program, reference, f64(19), f64(4), grid=None if place == "host" else "1")


@pytest.mark.parametrize("first", [0, 1])
def test_selecting_arrays_and_complex_tiles(first):
    program = """
        !v = memref<?xcomplex<f64>>
        !t = tensor<8xcomplex<f64>>
        tile.kernel @main(%a: !v, %b: !v, %y: !v, %first: i1) {
          %c0 = arith.constant 0 : index
          %chosen = arith.select %first, %a, %b : !v
          %other = scf.if %first -> !v { scf.yield %b : !v } else { scf.yield %a : !v }
          %t = tile.load %chosen[%c0] : !v -> !t
          %u = tile.load %other[%c0] : !v -> !t
          %mask = arith.constant dense<[1, 0, 0, 1, 1, 0, 1, 0]> : tensor<8xi1>
          %mixed = arith.select %mask, %t, %u : tensor<8xi1>, !t
          tile.store %mixed, %y[%c0] : !t, !v
          tile.return
        }"""

    def reference(a, b, y, first):
        y[:] = np.where(np.array([1, 0, 0, 1, 1]) == first, a, b)

    arrays = (random((5,), "complex<f64>", seed) for seed in range(3))
    check(program, reference, *arrays, first, grid="1")
