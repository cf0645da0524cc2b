"""Runs clang-tidy on the given files, but not on one that has passed with the same inputs."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
PASSED = Path("build/tidy")
COMMANDS = Path("build/compile_commands.json")


def hash_shared_inputs() -> bytes:
    """All that a file may depend on, apart from itself."""
    digest = hashlib.sha256(subprocess.check_output([TIDY, "--version"]))
    paths = [Path(".clang-tidy"), COMMANDS]
    for folder in ("include", "lib", "tools"):
        paths += sorted(p for p in Path(folder).rglob("*") if p.suffix in (".h", ".td"))
    for path in paths:
        digest.update(path.read_bytes())
    return digest.digest()


def find_units(files: list[str]) -> dict[str, list[str]]:
    """What the build compiles to get these files, each with all the files that it holds."""
    units = {}
    for command in json.loads(COMMANDS.read_text()):
        if "/Unity/" in (unit := command["file"]):
            included = re.findall(r'#include "(.*)"', Path(unit).read_text())
            units[unit] = [os.path.relpath(file) for file in included]
    units |= {file: [file] for file in files if all(file not in held for held in units.values())}
    return {unit: held for unit, held in units.items() if set(held) & set(files)}


def check(unit: str, files: list[str], shared: bytes) -> bool:
    texts = b"".join(file.encode() + Path(file).read_bytes() for file in files)
    stamp = PASSED / hashlib.sha256(shared + texts).hexdigest()
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", "--extra-arg=-Wno-unknown-warning-option", unit]
    # The benchmark is not part of the CMake build.
    command += ["--", "-std=c++23", "-Iinclude"] if unit.startswith("bench/") else ["-p", "build"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout, done.stderr, flush=True)
    return done.returncode == 0


def main() -> None:
    PASSED.mkdir(exist_ok=True)
    shared = hash_shared_inputs()
    units = find_units(sys.argv[1:])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, units[unit], shared), units))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
