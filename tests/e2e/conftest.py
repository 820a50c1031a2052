"""Fixtures shared by the end-to-end tests."""

import shutil
import tempfile
from pathlib import Path

import pytest
from harness import TRACES, Node


@pytest.fixture
def node(tmp_path):
    """A run-time folder of its own. Whatever was started on it is ended afterwards."""
    folder = Path(tempfile.mkdtemp(prefix="specinf-test-", dir="/dev/shm"))
    machine = Node(folder / "run", tmp_path)
    yield machine
    machine.close()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def traces():
    if not TRACES.is_dir():
        pytest.skip(f"the public traces are not at {TRACES}")
    return TRACES
