import sys
from pathlib import Path

import pytest

# For the helpers of the execution tests.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Execution"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has a folder to work in, with a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILE_CACHE_DIR", str(tmp_path / "cache"))
