"""Runs programs on the driver that does nothing."""

from harness import TESTING
from tenants import wait_for_output

QUIET_LAUNCHES = TESTING / "quiet-launches"
ENV = {"LD_LIBRARY_PATH": str(TESTING / "null-device"), "CUDA_VISIBLE_DEVICES": "0"}
TRAINER = ("train", "--device", "cuda", "--control-share", "0", "--")
# The driver has no memory to count, so the filler must not wait for a peak.
FILLER = ("offline", "--device", "cuda", "--gate-only", "--memory", "1GiB", "--")


def start_idle_trainer(node):
    """Its one long bubble admits fillers."""
    trainer = node.start(*TRAINER, QUIET_LAUNCHES, "idle", env=ENV)
    wait_for_output(trainer, "idle")
    return trainer
