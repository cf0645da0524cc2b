import harness
import pytest


def pytest_addoption(parser):
    parser.addoption("--arch", help="compile for this processor, which the machine must run")
    parser.addoption("--every", type=int, default=1, help="run only one test in this many")


def pytest_configure(config):
    if arch := config.getoption("arch"):
        harness.OPTIONS += ["--arch", arch]
        done, _ = harness.attempt("func.func @main() { return }")
        if "cannot run" in done.stderr:
            pytest.exit(done.stderr, returncode=77)


def pytest_collection_modifyitems(config, items):
    items[:] = items[:: config.getoption("every")]
