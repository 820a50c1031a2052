"""The devices that a measurement runs on."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from specinf.demo.children import MeasurementError

RANKS = 2
LIST_GPUS = """
import torch
for index in range(torch.cuda.device_count()):
    print(torch.cuda.get_device_name(index))
"""


@dataclass(frozen=True)
class Machine:
    cores: list[int]
    gpus: list[str]  # As CUDA_VISIBLE_DEVICES names them; none for a run on the CPU.
    description: str

    @property
    def devices(self) -> int:
        return len(self.gpus or self.cores)

    def idle_seconds(self) -> float:
        """How long the average core has been idle, by the kernel's count."""
        rows = {row[0]: row for row in map(str.split, Path("/proc/stat").read_text().splitlines())}
        ticks = sum(int(field) for core in self.cores for field in rows[f"cpu{core}"][4:6])
        return ticks / os.sysconf("SC_CLK_TCK") / len(self.cores)


def missing_packages(*needed: str) -> str | None:
    """The end of a sentence that names them, with the remedy."""
    missing = [name for name in needed if importlib.util.find_spec(name) is None]
    remedy = shlex.join([sys.executable, "-m", "pip", "install", *missing])
    return f"needs {', '.join(missing)}; run: {remedy}" if missing else None


def gpu_names() -> list[str]:
    if not any(Path("/dev").glob("nvidia[0-9]*")) and not Path("/dev/dxg").exists():
        return []
    # In another process, so that this one holds no GPU memory.
    answer = subprocess.run([sys.executable, "-c", LIST_GPUS], capture_output=True, text=True)
    return answer.stdout.splitlines()


def separate_cores(allowed: list[int]) -> list[int]:
    """One hardware thread of each core where possible: siblings would slow each other."""
    first_of: dict[str, int] = {}
    for core in allowed:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        first_of.setdefault(siblings.read_text() if siblings.exists() else str(core), core)
    return list(first_of.values()) if len(first_of) >= RANKS else allowed


def find_machine(device: str) -> Machine:
    """`device` is auto, cuda or cpu."""
    allowed = sorted(os.sched_getaffinity(0))
    if device != "cpu" and (names := gpu_names()[:RANKS]):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")
        rest = "" if len(names) == RANKS else ", with the pipeline's second stage on the CPU"
        return Machine(allowed, visible[: len(names)], f"{len(names)} x {names[0]}{rest}")
    if device == "cuda":
        raise MeasurementError("PyTorch finds no GPU here; use --device cpu")
    if len(allowed) < RANKS:
        raise MeasurementError(f"{RANKS} CPU cores are needed, one for each rank; there is one")
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    description = f"{RANKS} CPU cores" + (f" ({model[1]})" if model else "")
    return Machine(separate_cores(allowed)[:RANKS], [], description)
