"""Runs clang-tidy on the given files, but not on one that has passed with the same inputs."""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
PASSED = Path("build/tidy")


def hash_shared_inputs() -> bytes:
    """All that a file may depend on, apart from itself."""
    digest = hashlib.sha256(subprocess.check_output([TIDY, "--version"]))
    paths = [Path(".clang-tidy"), Path("build/compile_commands.json")]
    for folder in ("cmake", "include", "lib", "tools"):
        paths += sorted(p for p in Path(folder).rglob("*") if p.suffix in (".h", ".td"))
    for path in paths:
        digest.update(path.read_bytes())
    return digest.digest()


def check(file: str, shared: bytes) -> bool:
    stamp = PASSED / hashlib.sha256(shared + file.encode() + Path(file).read_bytes()).hexdigest()
    if stamp.exists():
        return True
    # The benchmark is not part of the CMake build.
    flags = ["--", "-std=c++23", "-Iinclude"] if file.startswith("bench/") else ["-p", "build"]
    done = subprocess.run([TIDY, "--quiet", file, *flags], capture_output=True, text=True)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout, done.stderr, flush=True)
    return done.returncode == 0


def main() -> None:
    PASSED.mkdir(exist_ok=True)
    shared = hash_shared_inputs()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda file: check(file, shared), sys.argv[1:]))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
