"""Judges the benchmark's kernels for sm_90a with no GPU: by ptxas, their code and the emulator."""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import triton

from bench.case import ROOT
from bench.gpu.rows import Row, get_rows
from bench.gpu.running import TILE_RUN, Trial

PTXAS = ROOT / "build/venv/cuda/bin/ptxas"
CUOBJDUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
PRODUCTS = {"HGMMA", "HMMA", "FFMA"}
CLASSES = {
    "matrix": "HGMMA|HMMA",
    "float": "[FDH](FMA|ADD|MUL|MNMX)|MUFU|F2F",
    "shared": "LDS|STS",
    "global": "UTMALDG|LDG|STG|RED|ATOM",
}


@dataclass
class Kernel:
    name: str
    registers: int
    spilled_bytes: int
    is_serialised: bool
    # The opcodes of the main loop, and of a producer's.
    loop: list[str]
    producer: list[str]
    # The length of a loop inside the main one.
    inner: int
    threads: int = 0
    shared_bytes: int = 0
    teams: int = 1

    def get_occupancy(self) -> float:
        """The share of an H100 multiprocessor's 64 warps."""
        warps = self.threads * self.teams // 32
        by_registers = 16384 // (-(-self.registers // 8) * 256) * 4 // warps
        by_memory = (228 << 10) // (self.teams * self.shared_bytes + 1024)
        return min(by_registers, by_memory, 32, 64 // warps) * warps / 64

    def compare(self, rival: "Kernel") -> float:
        """For one trip, in which an inner loop repeats until it has done the rival's products."""
        repeats = rival.loop.count("FFMA") / self.loop.count("FFMA") if self.inner else 1
        return (len(self.loop) + (repeats - 1) * self.inner) / len(rival.loop)

    def describe_loop(self) -> str:
        counts = Counter(
            next((name for name, form in CLASSES.items() if re.match(form, opcode)), "other")
            for opcode in self.loop
        )
        mix = ", ".join(f"{counts[name]} {name}" for name in [*CLASSES, "other"] if counts[name])
        special = sorted({"HGMMA", "HMMA", "UTMALDG", "LDGSTS"} & set(self.loop))
        text = f"loop of {len(self.loop)} ({mix}) {' '.join(special)}" if self.loop else ""
        text += f"; inner loop of {self.inner}" * bool(self.inner)
        return text + f"; producer's of {len(self.producer)} UTMALDG" * bool(self.producer)

    def __str__(self) -> str:
        return (
            f"{self.name:<26}{self.threads:>4} threads {self.registers:>3} registers"
            f" {self.spilled_bytes} spilled {self.shared_bytes:>6} shared"
            f" {self.get_occupancy():>4.0%} occupied  {self.describe_loop()}"
            + " SERIALISED"
            * self.is_serialised
        )


def find_loops(code: str) -> list[list[str]]:
    """Those that multiply, or that copy by TMA. The longest comes first."""
    lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(@\S+ )?([A-Z0-9_]+)([^;]*);", code)
    loops = []
    for end, (_, _, opcode, operands) in enumerate(lines):
        body = lines[int(operands.split()[-1], 16) // 16 : end + 1] if opcode == "BRA" else []
        # A retry of a wait lies past the exit, and jumps back from there.
        if not any(op == "EXIT" and not guard for _, guard, op, _ in body):
            loops.append([op for _, _, op, _ in body])
    return sorted((loop for loop in loops if (PRODUCTS | {"UTMALDG"}) & set(loop)), key=len)[::-1]


def assemble(ptx: Path) -> list[Kernel]:
    cubin = ptx.with_suffix(".cubin")
    command = [str(PTXAS), "--verbose", "-arch=sm_90a", str(ptx), "-o", str(cubin)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    form = r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    kernels = []
    for name, spilled, registers in re.findall(form, log, re.S):
        code = subprocess.check_output([CUOBJDUMP, "-sass", "-fun", name, cubin], text=True)
        is_serialised = bool(re.search(rf"serialized.*'{name}'", log))
        loops = find_loops(code)
        main = next((loop for loop in loops if PRODUCTS & set(loop)), [])
        producer = next((loop for loop in loops if not PRODUCTS & set(loop)), [])
        producer *= "USETMAXREG" in code
        inner = [len(loop) for loop in loops if loop.count("FFMA") == main.count("FFMA") > 0][1:]
        numbers = int(registers), int(spilled), is_serialised
        kernels.append(Kernel(name, *numbers, main, producer, min(inner, default=0)))
    return kernels


def inspect_ours(trial: Trial) -> list[Kernel]:
    """The kernels that aligned arrays get: those that use TMA, where there is a choice."""
    options = [o for o in trial.options if not o.startswith(("--save", "--graph"))]
    command = [str(TILE_RUN), *options, "--arch=sm_90a", "--emit=threads"]
    text = subprocess.check_output(command, cwd=trial.folder, text=True)
    kernels = sorted(assemble(trial.folder / "ours.ptx"), key=lambda kernel: kernel.name)
    for kernel in kernels:
        header = text[text.index(f"gpu.func @{kernel.name}(") :].partition("\n")[0]
        for name in ("threads", "shared_bytes", "teams"):
            setattr(kernel, name, int(re.findall(rf"tile_gpu\.{name} = (\d+)", header)[0]))
    stems = [kernel.name.rpartition("_")[0] for kernel in kernels]
    return [
        kernel for kernel, stem in zip(kernels, stems, strict=True) if f"{stem}_tma" not in stems
    ]


def report(row: Row, folder: Path) -> None:
    trial = Trial(row, "cpu", folder)
    counts = trial.run(
        "--target=cuda-emulator", "--arch=sm_90a", "--save-ptx=ours.ptx", "--counters"
    )
    line = f"{row.name}: {counts['bank_conflicts']} bank conflicts in {counts['shared']} accesses"
    line += f" ({counts['loop_conflicts']} in loops)"
    line += (
        f", {1 - counts['narrow_sectors'] / counts['sectors']:.1%} of sectors by 16 bytes or TMA"
    )
    if row.is_memory_bound:
        share = 32 * counts["distinct_sectors"] / trial.count_least_bytes()
        line += f", {share:.2f} of the least traffic"
    print(line)
    for kernel in inspect_ours(trial):
        print(f"  {kernel}")
        if build := next((b for part, b in row.rivals.items() if part in kernel.name), None):
            compiled = build()
            (folder / "rival.ptx").write_text(
                re.sub(r"\.version \S+", ".version 8.8", compiled.asm["ptx"])
            )
            (rival,) = assemble(folder / "rival.ptx")
            rival.name = f"  Triton (ours: {kernel.compare(rival):.2f})"
            rival.threads = 32 * compiled.metadata.num_warps
            rival.shared_bytes = compiled.metadata.shared
            print(f"  {rival}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="only those whose name contains one of these")
    parts = parser.parse_args().rows or [""]
    print("Counts from ptxas and the emulator. None of this is a GPU's result, or a time.")
    for row in get_rows(small=True):
        if any(part in row.name for part in parts):
            with tempfile.TemporaryDirectory() as folder:
                report(row, Path(folder))


main()
