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
# They judge or limit a process's memory, to which a sanitizer adds several times as much.
WEIGH_MEMORY = (
    "test_on_the_cpu_a_job_over_its_cap_is_evicted",
    "test_memory_does_not_grow_with_the_text",
)


@pytest.fixture(autouse=True)
def preloaded_runtime(request):
    """Our libraries are preloaded into programs that are not sanitized themselves."""
    if request.node.originalname in WEIGH_MEMORY:
        pytest.skip("it measures memory")
    if "node" in request.fixturenames:
        request.getfixturevalue("node").env["LD_PRELOAD"] = ":".join(RUNTIME)
