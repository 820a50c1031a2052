"""Runs the guard's live scenes, and measures them by the programs' own journals."""

import bisect
import itertools
import math
import os
import statistics
import sys
import time

from harness import PROGRAMS, wait_until
from main_job import CHECKOUT, training
from specinf.demo.children import read_journal

SCENES = (sys.executable, PROGRAMS / "guard_scenes.py")
# The size of the filler's matrices, and the cause that `status` must name.
STRAINS = {
    "long-operators": (2304, "long_kernel"),
    "tensor-parallel": (256, "slowed_communication"),
}
EDGE = 0.05
# Read once, so that a delay between the two readings moves all devices' slots alike.
WALL_AHEAD = time.time() - time.monotonic()


def times_in(journal):
    return [line["time"] for line in read_journal(journal)[1:]]


def start_strained(node, scene, folder, cores, *options):
    """Two pinned ranks and a `--gate-only` filler on each core. Returns once all have attached."""
    if scene == "tensor-parallel":
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        trainer = [*torchrun, "--nproc-per-node=2", SCENES[1], "tensor_parallel", folder]
    else:
        trainer = training(sys.executable, folder)
    filler = [*SCENES, "multiply", folder, "{index}", STRAINS[scene][0]]
    started = [
        node.start(
            *arguments,
            env={**CHECKOUT, "OMP_NUM_THREADS": "1"},
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        for arguments in (
            ("train", "--device", "cpu", "--pin", *options, "--", *trainer),
            ("offline", "--device", "cpu", "--per-device", "--gate-only", "--", *filler),
        )
    ]

    def attached():
        for process in started:
            assert process.poll() is None, process.err
        time.sleep(0.5)
        return len(node.tenants("filler")) == 2

    wait_until(attached, "both fillers to attach", timeout=400)
    return started


def causes_in(devices):
    return {each["reason"] for device in devices for each in device["back_offs"]}


class Rests:
    """A device's unfilled slots on this process's monotonic clock, gathered from `status`."""

    def __init__(self, clock_ahead=0.0):
        self._ahead = WALL_AHEAD + clock_ahead
        self.spans = []

    def add(self, device):
        for slot in device["unfilled_slots"]:
            start, end = slot["from_s"] - self._ahead, slot["until_s"] - self._ahead
            if self.spans and start <= self.spans[-1][1] + 0.01:
                self.spans[-1][1] = max(self.spans[-1][1], end)
            else:
                self.spans.append([start, end])

    def hold(self, start, end, margin=0.0):
        index = bisect.bisect_right(self.spans, [start - margin, math.inf]) - 1
        return index >= 0 and end + margin <= self.spans[index][1]


def own_slowdown(ends, all_rests, block=8.0):
    """The mean step over the mean step with no filler at work, less 1, and its 95% margin.

    They are compared within each `block` of seconds, since the machine's speed drifts.
    """
    ratios = []
    steps = itertools.pairwise(ends)
    for _, group in itertools.groupby(steps, lambda step: (step[0] - ends[0]) // block):
        spans = list(group)
        clean = [b - a for a, b in spans if all(rests.hold(a, b, EDGE) for rests in all_rests)]
        if len(clean) >= 4:
            ratios.append(statistics.fmean(b - a for a, b in spans) / statistics.fmean(clean) - 1)
    assert len(ratios) >= 2, "too few steps lie in unfilled slots; run it for longer"
    quantile = 1.96 + 2.4 / (len(ratios) - 1) + 3 / (len(ratios) - 1) ** 2
    return statistics.fmean(ratios), quantile * statistics.stdev(ratios) / math.sqrt(len(ratios))
