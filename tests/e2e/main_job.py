"""The main job, as a user types it: `specinf train` in one shell, `specinf offline` in another."""

import os
import sys
from pathlib import Path

import pytest
from harness import ROOT, SPECINF, wait_until
from specinf.demo.children import read_journal

# The checkout's Python code, run by the Python that runs the tests.
CHECKOUT = {
    "PYTHONPATH": str(ROOT / "python"),
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
}
BATCHES = 8

needs_two_cores = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2, reason="two ranks need two cores"
)


def training(python, folder, *arguments):
    torchrun = [python, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    return [*torchrun, "-m", "specinf.workloads.train", "--cpu", "--journals", folder, *arguments]


def inference(python, journal, *arguments):
    return [python, "-m", "specinf.workloads.infer", "--cpu", "--journal", journal, *arguments]


def column(journal, key):
    return [line[key] for line in read_journal(journal)[1:]]


def run_main_job(node, folder, specinf=SPECINF, python=sys.executable, env=CHECKOUT):
    """Runs until each filler has done BATCHES beside training. Returns the workers' memory maps."""
    folder.mkdir()
    cores = sorted(os.sched_getaffinity(0))[:2]
    options = {"env": env, "cwd": folder, "preexec_fn": lambda: os.sched_setaffinity(0, cores)}
    # No test may depend on what a noisy machine does to the slowdown budget.
    train = ["train", "--device", "cpu", "--pin", "--control-share", "0", "--max-slowdown", "50%"]
    offline = ["offline", "--device", "cpu", "--per-device", "--gate-only"]
    started = [
        node.spawn(
            specinf, *offline, "--", *inference(python, folder / "infer-{index}.jsonl"), **options
        ),
        node.spawn(specinf, *train, "--", *training(python, folder), **options),
    ]
    journals = [folder / f"{name}-{i}.jsonl" for name in ("train", "infer") for i in (0, 1)]

    def progressed():
        for process in started:
            assert process.poll() is None, process.err
        return all(len(read_journal(each)) > BATCHES for each in journals)

    wait_until(progressed, "training steps and inference batches", timeout=300)
    workers = [read_journal(each)[0]["pid"] for each in journals]
    devices = node.status()["devices"]
    counted = {each["pid"] for device in devices for each in device["tenants"] if each["launches"]}
    assert counted == set(workers)
    maps = [Path(f"/proc/{pid}/maps").read_text() for pid in workers]
    for process in started:
        process.terminate()
        process.wait(60)
    return maps
