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
WEIGHS_MEMORY = "it judges memory, to which a sanitizer adds several times as much"
STANDS_ALONE = "a sanitized build needs the sanitizer's library"
WAITS_IN_GLOO = "ThreadSanitizer hides waits for a condition from the CPU back end"
NEEDS_JOB_CONTROL = "it fails under ThreadSanitizer with bash alone, too"
SKIPPED = {
    "test_on_the_cpu_a_job_over_its_cap_is_evicted": WEIGHS_MEMORY,
    "test_memory_does_not_grow_with_the_text": WEIGHS_MEMORY,
    "test_the_library_needs_only_glibc_and_exports_only_wrappers": STANDS_ALONE,
    "test_the_wheel_is_small_and_needs_only_glibc": STANDS_ALONE,
    "test_the_wheel_runs_the_main_job": STANDS_ALONE,
}
if "libtsan" in RUNTIME[0]:
    SKIPPED |= {
        "test_without_the_hub_the_demo_says_so_and_measures_all_three": WAITS_IN_GLOO,
        "test_ctrl_c_ends_every_process_of_the_demo_stopped_ones_too": WAITS_IN_GLOO,
        "test_losses_and_outputs_are_bit_identical_with_and_without_specinf": WAITS_IN_GLOO,
        "test_a_background_job_that_reads_the_terminal_stops_until_fg": NEEDS_JOB_CONTROL,
    }


def pytest_collection_modifyitems(items):
    for test in items:
        if reason := SKIPPED.get(test.originalname):
            test.add_marker(pytest.mark.skip(reason))


@pytest.fixture(autouse=True)
def preloaded_runtime(request):
    """Our libraries are preloaded into programs that are not sanitized themselves."""
    if "node" in request.fixturenames:
        request.getfixturevalue("node").env["LD_PRELOAD"] = ":".join(RUNTIME)
