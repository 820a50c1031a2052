"""Over a long run with fillers that come and go, nothing that stays grows. `make soak` runs it."""

import os
import statistics
import time
from pathlib import Path

import pytest
from fault_rigs import AGAIN_AND_AGAIN, DriverRig, wait_for_progress
from tenants import CUDA_TENANT, start_gpu_filler, start_gpu_trainer

MINUTES = float(os.environ.get("SPECINF_SOAK_MINUTES", "2"))
# How far the last quarter's median may lie above the second quarter's. Tables fill in the first.
ALLOWED_GROWTH = {"memory_kib": 256, "descriptors": 4, "mappings": 4, "threads": 0}


def measure(pid):
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {
        "memory_kib": sum(int(status[key].split()[0]) for key in ("RssAnon", "RssShmem", "VmSwap")),
        "descriptors": len(list((process / "fd").iterdir())),
        "mappings": (process / "maps").read_text().count("\n"),
        "threads": int(status["Threads"]),
    }


@pytest.mark.long
@pytest.mark.timeout(60 * MINUTES + 600)
def test_memory_and_descriptors_stay_flat(node):
    rig = DriverRig(node, timeline="")
    trainer = start_gpu_trainer(node, "train")
    steady = rig.start_filler()
    churning = start_gpu_filler(node, command=(*AGAIN_AND_AGAIN, CUDA_TENANT, "infer", 20))
    for job in (steady, churning):
        wait_for_progress(job)
    agent = node.status()["agent_pid"]
    watched = {
        "agent": agent,
        "trainer": trainer.pid,
        "filler": rig.filler_of(steady),
        "launcher": steady.pid,
        "churning launcher": churning.pid,
    }

    samples = []
    end = time.monotonic() + 60 * MINUTES
    while time.monotonic() < end:
        start_gpu_filler(node, command=(CUDA_TENANT, "infer", 5)).finish()
        node.start("train", "--device", "cuda", "--", CUDA_TENANT, "bubbles", 2).finish()
        assert node.status()["agent_pid"] == agent
        samples.append({name: measure(pid) for name, pid in watched.items()})
        time.sleep(1)
    for process in (trainer, steady, churning):
        wait_for_progress(process)

    fillers = churning.out.count("pid") + len(samples)
    print(f"\n{MINUTES:g} minutes, {fillers} fillers, {len(samples)} claims and status calls")
    quarter, grown = len(samples) // 4, []
    for name in watched:
        for what, allowed in ALLOWED_GROWTH.items():
            early, late = (
                statistics.median_low(sample[name][what] for sample in part)
                for part in (samples[quarter : 2 * quarter], samples[-quarter:])
            )
            print(f"{name:18} {what:12} {early:6} -> {late:6}")
            grown += [(name, what)] * (late - early > allowed)
    assert grown == []
    assert trainer.err == ""
