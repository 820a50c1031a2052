"""What a workload records about itself: a line of JSON on start, then one for each step."""

import json
import os
import signal
import sys
import time
from pathlib import Path


class Journal:
    """Each line is one write, so a reader never has to wait for a buffer."""

    def __init__(self, path: Path, **about: object) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb", buffering=0)
        self.add(pid=os.getpid(), cores=sorted(os.sched_getaffinity(0)), **about)

    def add(self, **fields: object) -> None:
        """`time` is in seconds of CLOCK_MONOTONIC, which all processes of a machine share."""
        self._file.write(json.dumps({"time": time.monotonic(), **fields}).encode() + b"\n")


def exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
