"""Makes a failing program small, and saves it."""

import numpy as np
from checking import Expectation, check, make_arguments
from syntax import make_constant
from tracing import Unsuitable


def remove_unused(program):
    """Removes statements whose results are all unused, unless they hold regions or have effects."""
    while True:
        used = {x for _, statement in program.host.walk() for x in statement.operands}
        unused = [
            (block, s)
            for block, s in program.host.walk()
            if s.results
            and not used & set(s.results)
            and not s.regions
            and "tile.atomic" not in s.text
        ]
        if not unused:
            return
        for block, statement in unused:
            block.statements.remove(statement)


def list_changes(program, block, statement):
    """Functions that each make the program simpler."""
    users = [s for _, s in program.host.walk() if set(s.operands) & set(statement.results)]

    def replace(values):
        for user in users:
            user.operands = [values.get(x, x) for x in user.operands]

    def by_constants():
        at = block.statements.index(statement)
        block.statements[at : at + 1] = [make_constant(x, 1) for x in statement.results]

    if statement.operands or statement.regions or not statement.results:
        yield by_constants
    for result in statement.results[:1]:
        for operand in statement.operands:
            if str(operand) == str(result) and users and "vector" not in statement.text:
                yield lambda result=result, operand=operand: replace({result: operand})


def shrink(expectation, outcome, target):
    """Returns the smallest expectation that still fails in the same way, and its outcome."""
    program = expectation.program
    for _ in range(3):
        size = len(program.render())
        for block, statement in reversed(
            sorted(program.host.walk(), key=lambda pair: not pair[1].results)
        ):
            for change in [] if statement.is_needed else list_changes(program, block, statement):
                if (block, statement) not in program.host.walk():
                    break
                saved = [
                    (b, list(b.statements), s, list(s.operands)) for b, s in program.host.walk()
                ]
                change()
                remove_unused(program)
                try:
                    smaller = Expectation(program)
                    if (found := check(smaller, target)).kind == outcome.kind:
                        expectation, outcome = smaller, found
                        break
                except Unsuitable:
                    pass
                for b, statements, s, operands in saved:
                    b.statements, s.operands = list(statements), operands
        if len(program.render()) == size:
            break
    return expectation, outcome


def save(expectation, outcome, folder):
    """The program, with the command that runs it; its arguments; and the expected results."""
    program = expectation.program
    folder.mkdir(parents=True, exist_ok=True)
    entry = "main" if program.form is None else "gradients"
    command = f"tile-run program.mlir --entry {entry}"
    for i, argument in enumerate(make_arguments(program, entry)):
        if isinstance(argument, np.ndarray):
            np.save(folder / f"{i}.npy", argument)
        command += f" --arg {i}.npy" if isinstance(argument, np.ndarray) else f" --arg={argument}"
    np.savez(folder / "expected.npz", *expectation.results)
    notes = [f"{outcome.kind}: {outcome.detail}".splitlines()[0], command]
    (folder / "program.mlir").write_text("".join(f"// {n}\n" for n in notes) + program.render())
