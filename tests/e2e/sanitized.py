"""A pytest plug-in for a sanitized build. `scripts/test-sanitized` loads it."""

import fnmatch
import re
import subprocess

import pytest
from harness import SPECINF

# Patterns of the tests that cannot run so, with the reason.
UNFIT = {}
UNFIT_FOR_THREAD = {}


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


def pytest_collection_modifyitems(items):
    unfit = UNFIT | (UNFIT_FOR_THREAD if "libtsan" in RUNTIME[0] else {})
    for item in items:
        for pattern, reason in unfit.items():
            if fnmatch.fnmatch(item.nodeid, f"*/{pattern}"):
                item.add_marker(pytest.mark.skip(reason=f"not under a sanitizer: {reason}"))
