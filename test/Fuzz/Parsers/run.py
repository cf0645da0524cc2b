"""Seeds the libFuzzer targets of the `sanitize` preset, and runs them side by side."""

import argparse
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
BIN = ROOT / "build/sanitize/bin"
# Large arrays are legal but slow, so here they fail to allocate.
SANITIZER = "allow_user_poisoning=0:detect_container_overflow=0:allocator_may_return_null=1"
SANITIZER += ":max_allocation_size_mb=32"
# Clang links the C++ library of libFuzzer first.
SANITIZER += ":verify_asan_link_order=0"


def seed_npy():
    for code in ["?", "i1", ">u2", "<f2", "f4", ">c16", "V2", "i4,f4"]:
        for shape, version in [((), 1), ((0,), 2), ((2, 3), 1), ((2, 1, 2), 3)]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros(shape, code, order="F"), (version, 0))
            yield file.getvalue()


def seed_argument():
    texts = ["-3", "0x1f", "true", "1e-3", "-inf", "nan", "1+2j", "2x3xf32=random", "i1=true"]
    texts += ["0x3xi8=-128", "1x3xcomplex<f64>=1-2j", "4x3xbf16=0.5", "2x3xindex=random"]
    return [bytes([choice]) + text.encode() for choice in range(22) for text in texts]


def seed_module():
    for target in ("cpu", "cuda-emulator"):
        for name in ("sin_add", "row_sums"):
            command = [BIN / "tile-run", ROOT / f"examples/{name}.mlir", "--emit=module"]
            yield subprocess.check_output([*command, "--no-gradients", f"--target={target}"])
    source = b"func.func @f(%x: memref<?x3xf32>, %s: f32) -> f32 { return %s : f32 }"
    yield subprocess.check_output([BIN / "tile-run", "-", "--emit=module"], input=source)


def seed_syntax():
    for path in (ROOT / "test/IR").glob("*.mlir"):
        for part in path.read_text().split("// -----"):
            text = re.sub(r"(?m)^\s*//.*\n", "", part)
            yield text.encode()
            yield from (piece.encode() for piece in re.findall(r"(?ms)^\w+\.\w+ .*?^}", text))


SEEDS = {"argument": seed_argument, "module": seed_module, "npy": seed_npy, "syntax": seed_syntax}


def start(name, seconds):
    folder = ROOT / "build/fuzz" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for i, seed in enumerate(SEEDS[name]()):
        (folder / f"corpus/seed{i}").write_bytes(seed)
    command = [BIN / f"fuzz-{name}", "corpus", f"-max_total_time={seconds}", "-timeout=60"]
    with open(folder / "log", "w") as log:
        return folder, subprocess.Popen(command, cwd=folder, stderr=log)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(SEEDS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    os.environ["ASAN_OPTIONS"] = SANITIZER
    runs = [start(name, options.seconds) for name in options.names or SEEDS]
    for folder, process in runs:
        process.wait()
        print(f"{folder}/log:", (folder / "log").read_text(errors="replace").splitlines()[-2:])
    sys.exit(any(process.returncode for _, process in runs))


if __name__ == "__main__":
    main()
