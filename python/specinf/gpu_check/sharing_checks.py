"""Checks of finding bubbles and of filling them, with the stand-ins."""

import contextlib
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence

from specinf.gpu_check.driver_checks import MPS_CONTROL
from specinf.gpu_check.outcome import Outcome, judged
from specinf.gpu_check.probe import Figures, UnavailableError
from specinf.gpu_check.rig import FILLER, PLAIN, TRAINER, Rig
from specinf.gpu_check.stand_ins import gaps_between

LEAST_FOUND = 0.9
MOST_MISTAKEN = 0.02
MOST_SLOWDOWN = 0.03  # The limit of 1%, and the noise of a few seconds' measurement.


def share_covered(spans: Sequence[Sequence[int]], by: Sequence[Sequence[int]]) -> float:
    both = sum(max(0, min(a[1], b[1]) - max(a[0], b[0])) for a in spans for b in by)
    return both / sum(end - start for start, end in spans)


def bubbles(rig: Rig) -> Outcome:
    log = rig.folder / "bubbles.txt"
    log.touch()
    env = {"SPECINF_BUBBLE_LOG": str(log)}
    compute = rig.run("stand_ins.train", TRAINER, env, seconds=rig.machine.seconds)["compute"]
    reported = [[int(word) for word in line.split()[:2]] for line in log.read_text().splitlines()]
    found = share_covered(gaps_between(compute), reported)
    mistaken = share_covered(compute, reported)
    figures = {
        "bubble_time_found": found,
        "compute_taken_for_bubble": mistaken,
        "event_pairs_us": rig.run("basics.event_timing"),
    }
    summary = f"found {found:.1%} of bubble time, and took {mistaken:.1%} of compute for bubble"
    return judged(found >= LEAST_FOUND and mistaken < MOST_MISTAKEN, summary, figures)


@contextlib.contextmanager
def filling(rig: Rig, name: str, kernel_us: int = 100) -> Iterator[Figures]:
    """A plain filler runs meanwhile. Yields what holds its figures afterwards."""
    ready, stop = rig.folder / f"{name}-ready", rig.folder / f"{name}-stop"
    filler = rig.start("stand_ins.fill", ready=str(ready), until=str(stop), kernel_us=kernel_us)
    rig.wait(filler, until=ready)
    figures: Figures = {}
    try:
        yield figures
    finally:
        stop.touch()
    figures |= rig.result(filler)


def batches_a_second(filler: Figures, start: int, end: int) -> float:
    return sum(start < each <= end for each in filler["batch_ends"]) / (end - start) * 1e9


def filler_alone(rig: Rig) -> float:
    with filling(rig, "alone") as filler:
        start = time.monotonic_ns()
        time.sleep(rig.machine.seconds / 2)
        end = time.monotonic_ns()
    return batches_a_second(filler, start, end)


def together(rig: Rig, gated: bool) -> tuple[float, float]:
    """The step time, and the filler's batches a second."""
    name = "gated" if gated else "ungated"
    ready, stop = rig.folder / f"{name}-ready", rig.folder / f"{name}-stop"
    as_trainer, as_filler = (TRAINER, FILLER) if gated else (PLAIN, PLAIN)
    seconds = rig.machine.seconds
    trainer = rig.start(
        "stand_ins.train", as_trainer, meets=name, seconds=seconds, after=str(ready)
    )
    filler = rig.start("stand_ins.fill", as_filler, meets=name, ready=str(ready), until=str(stop))
    try:
        trained = rig.result(trainer, beside=filler)
    finally:
        stop.touch()  # Under MPS, a process that is killed at work can harm the others.
    return trained["step_ms"], batches_a_second(rig.result(filler), *trained["span"])


def compare_sharing(rig: Rig, needs_mps: bool) -> Outcome:
    alone = rig.run("stand_ins.train", seconds=rig.machine.seconds)
    if needs_mps and not alone["mps"]:
        raise UnavailableError("the private MPS daemon started, but processes run without it")
    rate_alone = filler_alone(rig)
    figures = {"mps": alone["mps"], "step_ms": alone["step_ms"], "batches_a_second": rate_alone}
    parts = []
    for name in ("ungated", "gated"):
        step_ms, rate = together(rig, gated=name == "gated")
        slowdown, share = step_ms / alone["step_ms"] - 1, rate / rate_alone
        figures[name] = {"slowdown": slowdown, "offline_share": share}
        parts.append(f"{name}, training slows {slowdown:.1%} and the filler gets {share:.1%}")
    gated = figures["gated"]
    passed = gated["slowdown"] <= MOST_SLOWDOWN and gated["offline_share"] > 0
    return judged(passed, "; ".join(parts), figures)


def time_slicing(rig: Rig) -> Outcome:
    with filling(rig, "slices", kernel_us=10_000):
        slices = rig.run("stand_ins.time_slice")
    outcome = compare_sharing(rig, needs_mps=False)
    outcome.figures["time_slice"] = slices
    return outcome


def control_mps(rig: Rig, *options: str, command: str = "") -> bool:
    quiet = subprocess.DEVNULL  # The daemon would keep a pipe open.
    try:
        done = subprocess.run(
            [MPS_CONTROL, *options],
            input=command.encode(),
            env=rig.env,
            stdout=quiet,
            stderr=quiet,
            timeout=8,
        )
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def mps(rig: Rig) -> Outcome:
    """With a daemon of our own, which no other process on the machine knows how to reach."""
    if shutil.which(MPS_CONTROL) is None:
        raise UnavailableError(f"there is no {MPS_CONTROL}")
    for variable in ("CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"):
        rig.env[variable] = str(rig.folder)
    rig.env["CUDA_VISIBLE_DEVICES"] = rig.machine.facts["uuid"]  # The daemon renumbers devices.
    try:
        if not control_mps(rig, "-d"):
            raise UnavailableError("a private MPS daemon does not start here")
        return compare_sharing(rig, needs_mps=True)
    finally:
        rig.end_probes()
        control_mps(rig, command="quit\n")
