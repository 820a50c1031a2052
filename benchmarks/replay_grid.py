"""The pairs of public traces that the replay benchmarks use, and how to run them."""

import argparse
import json
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[1]

TRAINING = {
    "ddp-a100": "training/ddp-a100",
    "ddp-mi300x": "training/ddp-mi300x",
    "allreduce-v100": "training/allreduce-v100",
    "recsys-16gpu-a100": "training/recsys-16gpu-a100",
    "loader-bound-v100": "training/loader-bound-v100/workers0.json.gz",
    "pipeline-pp4": "training/pipeline-pp4-oplevel",
}
BUSY = {"busy-v100": "training/busy-v100"}
FILLERS = {
    "qwen": "inference/qwen-0.5b-h100",
    "vit": "inference/vit-h100",
    "bert": "inference/bert-small-h100",
}
LONG_KERNELS = {"2ms": "synthetic:uniform,kernel=2ms"}
SHARING = ("timeslice", "mps")
LIMIT = 0.01

Result = dict[str, Any]
Item = TypeVar("Item")
Value = TypeVar("Value")


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--specinf", type=Path, default=ROOT / "build/main/bin/specinf", help="the program")
    add("--traces", type=Path, default=ROOT.parent / "shared/traces", help="the public traces")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="replays at a time")
    return parser


class Replayer:
    def __init__(self, arguments: argparse.Namespace, options: Sequence[str] = ()) -> None:
        self.specinf: Path = arguments.specinf
        self.traces: Path = arguments.traces
        self.jobs: int = arguments.jobs
        self.options = list(options)
        if not self.traces.is_dir():
            sys.exit(f"the public traces are not at {self.traces}; name their folder with --traces")

    def source(self, name: str) -> str:
        source = {**TRAINING, **BUSY, **FILLERS, **LONG_KERNELS}.get(name, name)
        return source if source.startswith("synthetic:") else str(self.traces / source)

    def run(self, train: str, filler: str, *options: object) -> Result:
        """The JSON document, with each result also under its policy's name."""
        command = [str(self.specinf), "replay", "--json", "--control-share", "0"]
        command += ["--train", self.source(train), "--offline", self.source(filler)]
        command += [*map(str, options), *self.options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed: {done.stderr}")
        document: Result = json.loads(done.stdout)
        return document | {result["policy"]: result for result in document["results"]}

    def each(self, items: Iterable[Item], work: Callable[[Item], Value]) -> dict[Item, Value]:
        listed = list(items)
        with ThreadPoolExecutor(self.jobs) as pool:
            return dict(zip(listed, pool.map(work, listed), strict=True))


def geometric_mean(values: Iterable[float]) -> float:
    listed = list(values)
    if min(listed) <= 0:
        return 0.0
    return math.exp(sum(map(math.log, listed)) / len(listed))


def ratio(ours: float, theirs: float) -> float:
    return ours / theirs if theirs > 0 else math.inf


def share_of(results: Result, policy: str, other: str) -> float:
    return ratio(results[policy]["offline_share"], results[other]["offline_share"])


def tokens_at(frontier: list[Result], slowdown: float) -> float:
    """The offline share of `tokens` at that slowdown, if it may alternate between two tunings."""
    points = [(0.0, 0.0)] + [(each["slowdown"], each["offline_share"]) for each in frontier]
    mixes = [
        y0 + (y1 - y0) * (slowdown - x0) / (x1 - x0)
        for (x0, y0), (x1, y1) in combinations(points, 2)
        if x0 <= slowdown < x1
    ]
    return float(max(mixes, default=points[-1][1]))
