"""A launch makes no system call, allocates nothing and waits for no other thread."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import wait_until
from null_device import ENV, FILLER, QUIET_LAUNCHES, TRAINER, start_idle_trainer

ROUNDS = 20
ROUND = re.compile(r"^lseek\(-1, -1,[^\n]*\n(.*?)^lseek\(-1, (\d+),", re.MULTILINE | re.DOTALL)
CLOCK = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")


@pytest.mark.parametrize("role", [TRAINER, FILLER], ids=["trainer", "filler"])
def test_launches_from_two_threads_are_quiet(node, role):
    if not shutil.which("strace") or subprocess.run(["strace", "-o/dev/null", "true"]).returncode:
        pytest.skip("strace is missing, or may not trace")
    if CLOCK.exists() and not re.match("tsc|kvm|arch|hyperv", CLOCK.read_text()):
        pytest.skip("on this machine, reading the clock is a system call")
    if role == FILLER:
        start_idle_trainer(node)
    runs = itertools.count()

    # A thread that loses its core may be held, or hold up the other, so not every round is quiet.
    def has_quiet_round():
        log = node.logs / f"calls{next(runs)}"
        process = node.run(*role, "strace", "-ff", "-o", log, QUIET_LAUNCHES, ROUNDS, env=ENV)
        if process.returncode == 77:
            pytest.skip("a sanitizer has the allocator")
        assert process.returncode == 0 and "attach" not in process.err.replace("to attach", "")
        threads = [ROUND.findall(each.read_text()) for each in node.logs.glob(f"{log.name}.*")]
        first, second = filter(None, threads)
        assert "/dev/null" in first[0][0] and first[0][1] != "0", "the control went unseen"
        return (("", "0"), ("", "0")) in zip(first, second, strict=True)

    wait_until(has_quiet_round, "10,000 quiet launches in both threads")


def test_a_fillers_last_short_launches_are_counted_though_none_follows(node):
    start_idle_trainer(node)
    node.start(*FILLER, QUIET_LAUNCHES, "idle", env=ENV)
    wait_until(lambda: [each["launches"] for each in node.tenants("filler")] == [4097], "the count")
