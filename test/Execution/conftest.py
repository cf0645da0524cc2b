import random
import time

import harness
import pytest

START = time.monotonic()


def pytest_addoption(parser):
    parser.addoption("--target", default="cpu", help="as tile-run takes it")
    parser.addoption("--arch", help="compile for this processor, which the target must run")
    parser.addoption("--threads", help="as tile-run takes it")
    parser.addoption("--emulator-seed", help="as tile-run takes it")
    parser.addoption("--ptxas", help="pass all PTX through this assembler")
    parser.addoption("--every", type=int, default=1, help="run only one test in this many")
    parser.addoption("--first", type=int, default=0, help="the number of the first such test")
    parser.addoption("--seconds", type=float, help="shuffle the tests, and skip any that are late")


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu_only(reason): about what only the CPU promises")
    config.addinivalue_line("markers", "gpu_only: about the GPU back end")
    harness.TARGET, harness.PTXAS = config.getoption("target"), config.getoption("ptxas")
    for name in ("target", "arch", "threads", "emulator-seed"):
        if value := config.getoption(f"--{name}"):
            harness.OPTIONS.append(f"--{name}={value}")
    done, _ = harness.attempt("func.func @main() { return }")
    if done.returncode != 0:
        pytest.exit(done.stderr, returncode=77 if "cannot run" in done.stderr else 1)


def pytest_collection_modifyitems(config, items):
    other = "gpu_only" if harness.TARGET == "cpu" else "cpu_only"
    fitting = [item for item in items if not item.get_closest_marker(other)]
    items[:] = fitting[config.getoption("first") :: config.getoption("every")]
    if config.getoption("seconds"):
        random.Random(0).shuffle(items)


def pytest_runtest_setup(item):
    if time.monotonic() - START > (item.config.getoption("seconds") or float("inf")):
        pytest.skip("out of time")
