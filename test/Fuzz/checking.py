"""Compiles and runs a random program, and compares it with its own evaluation."""

import ctypes
import mmap
import multiprocessing
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tile_dialect
from harness import BIN, INTEGERS, TYPES, element
from programs import Program
from tracing import LARGEST, Unsuitable, get_epsilon, wrap

os.environ["TILE_ALWAYS_SHARE"] = "1"
# Refusals that the documentation allows. Any other error is a fault.
REFUSALS = "cannot differentiate|but the limit is"


@dataclass(frozen=True)
class Outcome:
    # agrees, refused, or the kind of fault.
    kind: str
    detail: str = ""

    def is_fault(self):
        return self.kind not in ("agrees", "refused", "undecided")


class Expectation:
    def __init__(self, program):
        self.program, self.runs = program, 0
        self.results, self.decisions = program.evaluate(0)
        self.spreads = [np.zeros(x.shape) for x in self.results]
        if not all(x.dtype.kind == "i" or np.all(np.abs(x) < LARGEST * 10) for x in self.results):
            raise Unsuitable
        self.add_runs(2)

    def add_runs(self, count):
        for self.runs in range(self.runs + 1, self.runs + count + 1):  # noqa: B020
            results, decisions = self.program.evaluate(self.runs)
            if decisions != self.decisions:
                raise Unsuitable
            for spread, noisy, plain in zip(self.spreads, results, self.results, strict=True):
                np.maximum(spread, np.abs(noisy - plain), out=spread)

    def find_mismatch(self, number, actual):
        expected, spread, name = self.results[number], self.spreads[number], element(actual)
        if name in INTEGERS:
            wrong = wrap(actual, name) != expected
        else:
            typical = np.sqrt(np.mean(spread**2)) if spread.size else 0
            allowed = 8 * (spread + typical) + 2 * get_epsilon(name) * np.abs(expected)
            allowed += 1e-13  # The rounding of the reference itself.
            # For sums that cancel exactly here, and for results too small for their type.
            allowed += get_epsilon(self.program.get_narrowest()) * 4 + 2e-7 * (name == "f16")
            wrong = ~(np.abs(actual.astype(expected.dtype) - expected) <= allowed)
        if not wrong.any():
            return None
        at = tuple(map(int, np.argwhere(wrong)[0]))
        example = f"as at {at}: {actual[at]} for {expected[at]}"
        return f"{wrong.sum()} elements of result {number}, {example}"


def draw(seed):
    """The first suitable program of a seed, with its expectation."""
    for attempt in range(1000):
        try:
            return Expectation(Program(seed * 1000 + attempt))
        except Unsuitable:
            continue
    raise Unsuitable


def guard(array, at_end):
    """A copy between two pages that may not be touched, right up against one of them."""
    page = mmap.PAGESIZE
    inner = -(-array.nbytes // page) * page
    memory = mmap.mmap(-1, inner + 2 * page)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for address in (start, start + page + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), ctypes.c_size_t(page), 0) == 0
    first = page + (inner - array.nbytes) * at_end
    copy = np.frombuffer(memory, array.dtype, array.size, first).reshape(array.shape)
    copy[...] = array
    return copy


def make_arguments(program, entry):
    def typed(values, i):
        return values.astype(TYPES[program.get_element(i)])

    arguments = [typed(x, i) for i, x in enumerate(program.buffers)] + program.scalars
    if entry == "main":
        return arguments
    accumulates = program.form == "accumulate"
    arguments += [typed(x, i) for i, x in program.seeds.items()]
    arguments += (
        [] if accumulates else [typed(program.seeds[i] * np.nan, i) for i in program.wanted]
    )
    return [*arguments, np.array(0 if accumulates else np.nan, TYPES[program.builder.real])]


def run_entry(module, program, entry, target, threads):
    """Results by their numbers in `Program.evaluate`."""
    arguments = make_arguments(program, entry)
    arrays = {i: x for i, x in enumerate(arguments) if isinstance(x, np.ndarray)}
    for i, array in arrays.items():
        # NumPy exports no buffer of bf16.
        array = array.view(np.uint16) if element(array) == "bf16" else array
        arguments[i] = guard(array, (i + threads) % 2) if target == "cpu" else module.upload(array)
    module[entry](*arguments, **({"threads": threads} if target == "cpu" else {}))
    after = []
    for i, array in arrays.items():
        raw = np.empty_like(array, np.uint16 if element(array) == "bf16" else None)
        after.append(
            (np.array(arguments[i]) if target == "cpu" else arguments[i].download(raw)).view(
                array.dtype
            )
        )
    count = len(program.buffers)
    if entry == "main":
        return dict(enumerate(after))
    results = dict(enumerate(after[-len(program.wanted) - 1 :], count))
    if program.form != "backward":
        return results | dict(enumerate(after[:count]))
    assert all(a.tobytes() == arrays[i].tobytes() for i, a in enumerate(after[:count])), (
        "it changed an array"
    )
    return results


def run_module(path, program, entries, target, pipe):
    try:
        module = tile_dialect.load(path, target)
        counts = (1, 2) if target == "cpu" else (0,)
        pipe.send(
            [
                (f"@{e} on {n} threads", run_entry(module, program, e, target, n))
                for e in entries
                for n in counts
            ]
        )
    except (tile_dialect.Error, AssertionError) as error:
        pipe.send(str(error))


def in_child(*arguments):
    """What `run_module` sends, or None if it crashes or hangs."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    if (child := os.fork()) == 0:
        try:
            run_module(*arguments, writer)
        finally:
            os._exit(0)
    writer.close()
    try:
        return reader.recv() if reader.poll(120) else None
    except EOFError:
        return None
    finally:
        os.kill(child, 9)
        os.waitpid(child, 0)


def list_builds(program, target):
    """Pairs of options and the entry points to run. The seed chooses among the processors."""
    number = program.seed // 1000
    last = ["main" if program.form is None else "gradients"]
    both = list(dict.fromkeys(["main", *last]))
    if target == "cpu":
        archs = ["native"] * 4 + ["x86-64-v3", "x86-64"] * (os.uname().machine == "x86_64")
        arch = f"--arch={archs[number % len(archs)]}"
        return [([arch], both), ([arch, "--no-fusion", f"--entry={last[0]}"], last)]
    newest = "native" if target == "cuda" else "sm_90a"
    arch, threads = ["sm_80", newest][number % 2], [0, 0, 32, 64, 256][number % 5]
    return [
        ([f"--target={target}", f"--arch={arch}"] + [f"--threads={threads}"] * (threads > 0), both)
    ]


def check(expectation, target):
    program = expectation.program
    with tempfile.TemporaryDirectory() as name:
        source, module = Path(name, "program.mlir"), Path(name, "program.tile")
        source.write_text(program.render())
        for options, entries in list_builds(program, target):
            command = [
                BIN / "tile-run",
                source,
                "--emit=module",
                "--no-gradients",
                "--verify-each",
                "-o",
                module,
            ]
            done = subprocess.run(
                [*command, *options], capture_output=True, text=True, errors="replace"
            )
            context = f"{' '.join(options)}: "
            if done.returncode != 0:
                is_allowed = done.returncode == 1 and re.search(REFUSALS, done.stderr)
                kind = (
                    "refused"
                    if is_allowed
                    else "error"
                    if done.returncode == 1
                    else "compiler crash"
                )
                return Outcome(kind, context + done.stderr[:3000])
            runs = in_child(module, program, entries, target)
            if not isinstance(runs, list):
                return Outcome("failed run" if runs else "crash", context + (runs or ""))
            for what, results in runs:
                for number, actual in results.items():
                    if expectation.find_mismatch(number, actual) and expectation.runs < 40:
                        try:
                            expectation.add_runs(40)
                        except Unsuitable:
                            return Outcome("undecided")
                    if mismatch := expectation.find_mismatch(number, actual):
                        kind = "wrong value" if number < len(program.buffers) else "wrong gradient"
                        return Outcome(kind, f"{context}{what}: {mismatch}")
    return Outcome("agrees")
