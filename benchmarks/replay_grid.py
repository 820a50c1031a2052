"""The pairs of public traces that the replay benchmarks use, and how to run them."""

import argparse
import hashlib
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
OTHER_TRAINING = {
    "dlrm-8gpu": "training/dlrm-8gpu",
    "recsys-128gpu": "training/recsys-128gpu-sampled",
    "loader-4-workers": "training/loader-bound-v100/workers4.json.gz",
    "loader-bound-2020": "training/loader-bound-2020",
    "pipeline-tp4pp4": "training/pipeline-tp4pp4-oplevel",
}
FILLERS = {
    "qwen": "inference/qwen-0.5b-h100",
    "vit": "inference/vit-h100",
    "bert": "inference/bert-small-h100",
}
LONG_KERNELS = {"2ms": "synthetic:uniform,kernel=2ms"}
GRAPH = {"graph": "inference/vllm-graphs-rocm/decode.json.gz"}
SOURCES = TRAINING | BUSY | OTHER_TRAINING | FILLERS | LONG_KERNELS | GRAPH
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
    add(
        "--baselines",
        type=Path,
        metavar="DIR",
        help="keep the results of all policies but predictive there, and reuse them",
    )
    return parser


class Replayer:
    def __init__(self, arguments: argparse.Namespace, options: Sequence[str] = ()) -> None:
        self.specinf: Path = arguments.specinf
        self.traces: Path = arguments.traces
        self.jobs: int = arguments.jobs
        self.baselines: Path | None = arguments.baselines
        self.options = list(options)
        if not self.traces.is_dir():
            sys.exit(f"the public traces are not at {self.traces}; name their folder with --traces")

    def source(self, name: str) -> str:
        source = SOURCES.get(name, name)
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

    def ours(self, train: str, filler: str, *options: object) -> Result:
        return self.run(train, filler, *options, "--policy", "predictive")

    def baseline(self, policies: str, train: str, filler: str, *options: object) -> Result:
        if self.baselines is None:
            return self.run(train, filler, *options, "--policy", policies)
        key = " ".join(map(str, [policies, train, filler, *options, *self.options]))
        kept = self.baselines / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
        if not kept.exists():
            self.baselines.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(self.run(train, filler, *options, "--policy", policies)))
        result: Result = json.loads(kept.read_text())
        return result

    def against(self, policies: str, train: str, filler: str, *options: object) -> Result:
        """One document with the results of `predictive` and of those policies."""
        theirs = self.baseline(policies, train, filler, *options)
        return theirs | {"predictive": self.ours(train, filler, *options)["predictive"]}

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
