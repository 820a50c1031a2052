"""A pytest plug-in for a sanitized build. `scripts/test-sanitized` loads it."""

import re
import subprocess

import pytest
from harness import SPECINF


def runtime():
    """The sanitizer's library, then the C++ library, whose exceptions it must find at start."""
    needed = subprocess.run(["ldd", SPECINF], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"=> (\S+/lib(?:asan|tsan|stdc\+\+)\.so\S*)", needed)
    assert len(found) == 2, f"{SPECINF} is not sanitized"
    return found


RUNTIME = runtime()


@pytest.fixture(autouse=True)
def preloaded_runtime(request):
    """Our libraries are preloaded into programs that are not sanitized themselves."""
    if "node" in request.fixturenames:
        request.getfixturevalue("node").env["LD_PRELOAD"] = ":".join(RUNTIME)
