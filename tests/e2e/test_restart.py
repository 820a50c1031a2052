"""`--restart`, `--replicas`, and fillers beside `train --dry-run`."""

import os
import re
import signal
import time

from harness import wait_until
from tenants import (
    CUDA_TENANT,
    pids_of,
    start_absent_trainer,
    start_gpu_filler,
    start_gpu_trainer,
    use_gpus,
    wait_for_output,
    wait_for_states,
    wait_for_steps,
    wait_until_nothing_is_left,
)

RESTARTING = ("offline", "--device", "cpu", "--standalone", "--gate-only", "--restart")


def test_a_failing_command_comes_back_ever_later_until_it_succeeds(node, tmp_path):
    script = 'echo >>"$0"; runs=$(wc -l <"$0"); echo run $runs; [ $runs = 3 ] || exit 5'
    began = time.monotonic()
    filler = node.run(*RESTARTING, "--", "sh", "-c", script, tmp_path / "runs")
    assert (filler.returncode, filler.out) == (0, "run 1\nrun 2\nrun 3\n")
    assert re.findall(r"status 5; it starts again in (\S+) s", filler.err) == ["1.00", "2.00"]
    assert time.monotonic() - began >= 3


def test_a_request_to_end_brings_no_restart(node):
    filler = node.start(*RESTARTING, "--", "sh", "-c", "echo ready; exec sleep 600")
    wait_for_output(filler, "ready")
    filler.terminate()
    assert filler.wait(60) == -signal.SIGTERM
    assert filler.out == "ready\n" and filler.err == ""


def test_a_request_to_end_cuts_the_back_off_short(node):
    filler = node.start(*RESTARTING, "--", "false")
    wait_for_output(filler, "starts again")
    filler.terminate()
    assert filler.wait(60) != 0
    wait_until_nothing_is_left(node)


def test_a_command_that_cannot_run_is_not_tried_again(node):
    assert node.run(*RESTARTING, "--", "sh", "-c", "exit 127").returncode == 127


def test_only_the_copy_that_failed_comes_back(node, tmp_path):
    script = 'echo {index}/{count}; [ {index} = 0 ] || ! mkdir "$0" 2>/dev/null'
    filler = node.run(*RESTARTING, "--replicas", "2", "--", "sh", "-c", script, tmp_path / "once")
    assert filler.returncode == 0 and "copy 1 exited" in filler.err
    assert sorted(filler.out.split()) == ["0/2", "1/2", "1/2"]


def test_a_killed_filler_fills_again_and_waits_for_a_new_trainer(node):
    use_gpus(node)
    trainer = start_gpu_trainer(node)
    filler = start_gpu_filler(node, "--restart")
    os.kill(pids_of(filler)[0], signal.SIGKILL)
    second = pids_of(filler, 2)[1]
    wait_for_steps(filler)

    start_absent_trainer(node, "cuda")
    trainer.kill()
    wait_until(lambda: not node.tenants("trainer"), "the first trainer to go")
    waits = filler.err.count("waiting for a trainer to attach")
    os.kill(second, signal.SIGKILL)
    wait_until(lambda: filler.err.count("waiting for a trainer to attach") > waits, "the wait")
    assert len(pids_of(filler, 2)) == 2


def test_beside_a_dry_run_the_command_is_not_started(node):
    use_gpus(node)
    trainer = node.start("train", "--device", "cuda", "--dry-run", "--", CUDA_TENANT, "bubbles")
    filler = start_gpu_filler(node)
    wait_for_output(filler, "a trainer without --dry-run")
    wait_for_states(node, "dry_run")
    trainer.kill()
    wait_for_states(node, "waiting_for_trainer")
    assert filler.out == ""
    start_gpu_trainer(node)
    wait_for_steps(filler)
