"""Random ops with regions: maps, lanes, branches, loops and calls."""

import elementwise as ew
import memory
import numpy as np
import tiles
from syntax import list_types
from tracing import PARTS, Number, move, where


def bind(values):
    return ", ".join(f"{value.name} = ${i}" for i, value in enumerate(values))


def spread(number, shape):
    return move(lambda p: np.broadcast_to(p, shape), number)


def emit_map(b, inputs, fill):
    """`fill` takes the scalars, and returns those to yield."""
    shape = inputs[0].shape
    with b.open([b.new(x.element) for x in inputs], region="map") as block:
        yielded = fill(*block.arguments)
        b.finish("tile.yield", yielded)
    results = [b.new(y.element, shape) for y in yielded]
    text = (
        f"tile.map ({bind(block.arguments)}) : {list_types(inputs)} -> {list_types(results)} {{^0}}"
    )

    def meaning(state, *numbers):
        return [spread(y, shape) for y in block.run(state, *numbers)]

    return b.emit(text, inputs, results, meaning, [block])


def map_elements(b, x):
    def fill(*_):
        b.fill(b.random.randint(1, 4))
        return [b.scope[-1], *[b.find(lambda _: True)] * b.chance(0.3)]

    others = [b.get(b.random.choice(b.elements), x.shape) for _ in range(b.random.randrange(3))]
    emit_map(b, [*others, x], fill)


def use_vector(b, argument, source):
    """Scalars from the vector that a lane has of a matrix."""
    count, vector = source.shape[0], f"vector<{source.shape[0]}x{source.element}>"
    at = b.random.randrange(count)
    text = f"vector.extract $0[{at}] : {source.element} from {vector}"
    b.emit(text, [argument], b.new(source.element), lambda _, p: move(lambda q: q[at], p))
    if b.chance(0.5):

        def meaning(state, p):
            return tiles.combine_all(state, "add", move(np.transpose, p), True, source.element)

        text = f"vector.reduction <add>, $0 : {vector} into {source.element}"
        b.emit(text, [argument], b.new(source.element), meaning)


def simt(b, x):
    if len(x.shape) > 2 or (len(x.shape) == 2 and (x.element in PARTS or x.shape[0] > 8)):
        x = b.get(x.element, x.shape[-1:])
    count, lane, argument = x.shape[-1], b.new("index"), b.new(x.element)
    with b.open([lane, argument], region="lanes") as block:
        b.lane, b.lane_arrays = lane, {}
        if len(x.shape) == 2:
            b.scope.remove(argument)
            use_vector(b, argument, x)
        b.fill(b.random.randint(1, 5))
        y = b.scope[-1]
        if y.element in PARTS or b.chance(0.6):
            result = b.new(y.element, (count,))
            b.finish("tile.yield", [y])
        else:
            result, vector = b.new(y.element, (2, count)), f"vector<2x{y.element}>"
            b.emit(
                f"%_v = vector.from_elements $0, $1 : {vector}\n=> tile.yield %_v : {vector}",
                [y, b.get(y.element, None)],
                [],
                lambda _, *pair: move(lambda *p: np.stack(p), *(spread(n, count) for n in pair)),
                is_needed=True,
            )

    def meaning(state, p):
        return spread(block.run(state, Number(np.arange(count)), p)[0], result.shape)

    text = f"tile.simt {count} {lane.name} ({argument.name} = $0) : ({x}) -> {result} {{^0}}"
    b.emit(text, [x], result, meaning, [block])


def fill_like(b, arguments, models, terminator="scf.yield", lead=()):
    """A block that yields values of the types of `models`."""
    with b.open(arguments) as block:
        b.positions += [v for v in lead if not b.region and v.element == "index"]
        b.fill(b.random.randint(1, 3))
        b.finish(terminator, [b.get(x.element, x.shape) for x in models])
    return block


def run_masked(state, block, mask, *arguments):
    saved = state.active
    state.active = saved & mask
    results = block.run(state, *arguments)
    state.active = saved
    return results


def choose_carried(b, x):
    return [x, *(b.find(lambda _: True) for _ in range(b.random.choice([0, 0, 1, 2])))]


def branch(b, x):
    condition, models = b.get("i1", None), choose_carried(b, x)
    blocks = [fill_like(b, [], models) for _ in range(2)]

    def meaning(state, test):
        holds = test.value != 0
        if holds.ndim == 0:
            return blocks[0 if holds else 1].run(state)
        both = [
            run_masked(state, block, mask)
            for block, mask in zip(blocks, (holds, ~holds), strict=True)
        ]
        return [where(holds, p, q) for p, q in zip(*both, strict=True)]

    text = f"scf.if $0 -> ({list_types(models)}) {{^0}} else {{^1}}"
    b.emit(text, [condition], [b.new(m.element, m.shape) for m in models], meaning, blocks)


def repeat(state, block, counters, carried):
    """`counters` has a value and a mask for each trip."""
    for counter, goes_on in counters:
        results = run_masked(state, block, goes_on, Number(counter), *carried)
        carried = [
            p if np.all(goes_on) else where(goes_on, p, q)
            for p, q in zip(results, carried, strict=True)
        ]
    return carried


def emit_for(b, block, initial, begin, end, step):
    counter, *carried = block.arguments

    def meaning(state, *numbers):
        trips = range(begin, int(numbers[-1].value.max()), step)
        return repeat(state, block, [(i, i < numbers[-1].value) for i in trips], numbers[:-1])

    text = f"%_begin = arith.constant {begin} : index\n%_step = arith.constant {step} : index\n"
    text += f"=> scf.for {counter.name} = %_begin to ${len(initial)} step %_step"
    text += f" iter_args({bind(carried)}) -> ({list_types(initial)}) {{^0}}"
    return b.emit(
        text, [*initial, end], [b.new(x.element, x.shape) for x in initial], meaning, [block]
    )


def get_end(b, most):
    """A bound of a loop, known at compile time or not."""
    if b.chance(0.3):
        return b.constant("index", b.random.randint(0, most))
    end = ew.binary(b, "remui", b.get("index", None), b.constant("index", most + 1))
    b.block.statements[-1].is_needed = b.block.statements[-2].is_needed = True
    return end


def loop(b, x):
    initial, end = choose_carried(b, x), get_end(b, 4)
    arguments = [b.new("index"), *(b.new(v.element, v.shape) for v in initial)]
    block = fill_like(b, arguments, initial, lead=arguments[:1])
    if b.chance(0.75):
        return emit_for(
            b, block, initial, b.random.choice([0, 0, 0, -1, 1]), end, b.random.choice([1, 1, 2, 3])
        )

    # The same as an scf.while.
    count = len(initial)
    passed = ", ".join(f"%_w{i}" for i in range(count))
    text = "%_zero = arith.constant 0 : index\n=> scf.while ("
    text += ", ".join([*(f"%_w{i} = ${i}" for i in range(count)), "%_n = %_zero"])
    types = f"{list_types(initial)}, index"
    text += f") : ({types}) -> ({types}) {{\n  %_more = arith.cmpi slt, %_n, ${count} : index\n"
    text += f"  scf.condition(%_more) {passed}, %_n : {types}\n}} do {{\n^bb0("
    text += ", ".join(f"{v.name}: {v}" for v in [*arguments[1:], arguments[0]]) + "):^0}"
    last = block.statements[-1]
    last.text = (
        f"%_1 = arith.constant 1 : index\n%_next = arith.addi {arguments[0].name}, %_1 : index\n"
    )
    last.text += f"=> scf.yield {', '.join(f'${i}' for i in range(count))}, %_next : {types}"

    def meaning(state, *numbers):
        ends = numbers[-1].value
        counters = [(i, i < ends) for i in range(ends.max())]
        return [*repeat(state, block, counters, numbers[:-1]), Number(ends)]

    results = [*(b.new(v.element, v.shape) for v in initial), b.new("index")]
    b.emit(text, [*initial, end], results, meaning, [block])
    b.scope.append(results[0])


def sum_products(b, x):
    """The loop of a matmul kernel, which both back ends and autodiff treat in their own ways."""
    if len(x.shape) != 2:
        return
    depth = b.random.choice([*b.extents, 16])
    elements = tiles.choose_factors(b, x.element)
    counter, acc = b.new("index"), b.new(x.element, x.shape)
    if max(x.shape) * depth > tiles.MOST_ELEMENTS:
        return
    end = get_end(b, 3 * depth)
    with b.open([counter, acc]) as block:
        operands = []
        for side, element in enumerate(elements):
            shape = (x.shape[0], depth) if side == 0 else (depth, x.shape[1])
            is_turned = b.chance(0.25)
            array = memory.pick_array(b, ["read"], shape, element)
            if not array:
                operands.append(b.get(element, shape))
                continue
            tile = memory.read(b, array, shape[::-1] if is_turned else shape)
            b.block.statements[-1].operands[2 if (side == 0) != is_turned else 1] = counter
            tile = tiles.transpose(b, tile, [1, 0]) if is_turned else tile
            operands.append(
                ew.binary(b, "add", tile, tile) if element not in PARTS and b.chance(0.2) else tile
            )
        b.finish("scf.yield", [tiles.multiply(b, *operands, x.element, acc)])
    result = emit_for(b, block, [x], 0, end, depth)
    if b.chance(0.5):
        memory.store(b, result)


def call(b, x):
    """A function of tiles or scalars, which sees no arrays."""
    saved, b.arrays = b.arrays, []
    parameter, position = b.new(x.element, x.shape), b.new("index")
    b.positions.append(position)
    with b.open([position, parameter], is_isolated=True) as block:
        b.fill(b.random.randint(1, 2))
        result = b.scope[-1]
        b.finish("return", [result])
    b.arrays = saved
    name = f"@f{next(b.serial)}"
    b.functions.append(
        (
            f"func.func private {name}({position.name}: index, {parameter.name}: {x}) -> {result}",
            block,
        )
    )
    b.emit(
        f"func.call {name}($0, $1) : (index, {x}) -> {result}",
        [b.get("index", None), x],
        b.new(result.element, result.shape),
        block.run,
        [block],
    )


def through_tape(b, x):
    if not b.has_gradients:
        text = f"tile.push $0 : {x}\n=> tile.pop : {x}"
        b.emit(text, [x], b.new(x.element, x.shape), lambda _, p: p)


NESTED = {branch: 2, loop: 3, call: 0.7}
OPS = {map_elements: 6, simt: 3, sum_products: 2.5, through_tape: 0.5} | NESTED
