"""The replays from which the results page is written."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

from replay_grid import (
    BUSY,
    FILLERS,
    GRAPH,
    LONG_KERNELS,
    OTHER_TRAINING,
    SHARING,
    TRAINING,
    Replayer,
    Result,
)
from replay_targets import Pair, measure

DELAYS = ("push", "absorb")
SYNTHETIC = ("synthetic:tensor-parallel", "synthetic:gpipe", "synthetic:1f1b")
UNGATED = ("coexec", "mps", "mig")

# The sharing mode in which a constant matters, and the two ends of its range.
RANGES = (
    ("timeslice", "--switch-cost", ("25us", "450us")),
    ("timeslice", "--slice", ("1ms", "4ms")),
    ("timeslice", "--transfer-share", ("10%", "90%")),
    ("timeslice", "--wake-up", ("10us", "200us")),
    ("timeslice", "--jitter", ("0", "15%")),
    ("timeslice", "--seed", ("2",)),
    ("mps", "--interference", ("0.1", "1")),
    ("mps", "--transfer-share", ("10%", "90%")),
)
VARIATIONS = [
    (sharing, variation)
    for sharing in SHARING
    for variation in ["", *(f"{o} {v}" for s, o, ends in RANGES if s == sharing for v in ends)]
]
RANGE_FILLER = "qwen"

INSTANCES = (1, 2, 4)
INSTANCE_TRAINING = ("ddp-a100", "recsys-16gpu-a100", "loader-bound-v100", "pipeline-pp4")
INSTANCE_FILLER = "bert"
COUPLED = 64
COUPLED_TRAINING = TRAINING | OTHER_TRAINING | BUSY
COUPLED_FILLERS = (("timeslice", "qwen"), ("mps", "bert"))  # Under MPS, it runs beside compute.
FEWER_STEPS = {"pipeline-tp4pp4": ("--warm-up", 4, "--steps", 4)}  # Each takes 51 s.
RANKS = (1, 8, 64, 1024)
RANK_TRAINING = ("ddp-a100", "ddp-mi300x")
RANK_STEPS = 100


@dataclass
class Evidence:
    pairs: dict[Pair, Result]
    against_tgs: dict[tuple[str, str, str], Result]  # Delay, training, filler.
    ungated: dict[tuple[str, str], Result]  # Training, filler.
    ranges: dict[tuple[tuple[str, str], str], Result]  # Variation, training.
    instances: dict[tuple[str, str, int], Result]  # Sharing, training, instances.
    ranks: dict[tuple[str, int], Result]
    coupled: dict[tuple[tuple[str, str], str, int], Result]  # Sharing and filler, training, ranks.
    tgs_under_mps: dict[tuple[str, str], Result]  # Training, filler.
    graphs: dict[tuple[str, str, str], Result]  # Sharing, training, filler.


def gather(replayer: Replayer) -> Evidence:
    def part(title: str, cases: Iterable[Any], work: Callable[..., Result]) -> dict[Any, Result]:
        print(f"replaying {title}", file=sys.stderr, flush=True)
        return replayer.each(cases, lambda case: work(*case))

    def against_tgs(delay: str, train: str, filler: str) -> Result:
        return replayer.against("tgs", train, filler, "--delay", delay)

    def ungated(train: str, filler: str) -> Result:
        return replayer.baseline(",".join(UNGATED), train, filler)

    def in_range(variation: tuple[str, str], train: str) -> Result:
        options = ["--sharing", variation[0], *variation[1].split(), "--ranks", "1"]
        return replayer.against("clairvoyant", train, RANGE_FILLER, *options)

    def with_instances(sharing: str, train: str, count: int) -> Result:
        options = ["--sharing", sharing, "--instances", str(count)]
        return replayer.ours(train, INSTANCE_FILLER, *options)

    def with_ranks(train: str, count: int) -> Result:
        options = ["--ranks", count, "--steps", RANK_STEPS]
        return replayer.ours(train, "qwen", *options)

    def coupled(how: tuple[str, str], train: str, count: int) -> Result:
        options = ["--sharing", how[0], "--ranks", count, *FEWER_STEPS.get(train, ())]
        return replayer.ours(train, how[1], *options)

    def tgs_under_mps(train: str, filler: str) -> Result:
        return replayer.against("tgs", train, filler, "--sharing", "mps")

    def with_graph(sharing: str, train: str, filler: str) -> Result:
        return replayer.against("clairvoyant", train, filler, "--sharing", sharing)

    tgs_cases = [*product(DELAYS, TRAINING, FILLERS), *product(DELAYS, SYNTHETIC, ["vit"])]
    return Evidence(
        pairs=part(
            "every pair",
            product(SHARING, TRAINING | BUSY, FILLERS | LONG_KERNELS),
            lambda *pair: measure(replayer, pair),
        ),
        against_tgs=part("TGS", tgs_cases, against_tgs),
        ungated=part("with no gate", product(TRAINING, FILLERS), ungated),
        ranges=part("the constants' ranges", product(VARIATIONS, TRAINING), in_range),
        instances=part("instances", product(SHARING, INSTANCE_TRAINING, INSTANCES), with_instances),
        ranks=part("many ranks", product(RANK_TRAINING, RANKS), with_ranks),
        coupled=part(
            "every set's ranks", product(COUPLED_FILLERS, COUPLED_TRAINING, (1, COUPLED)), coupled
        ),
        tgs_under_mps=part("TGS under MPS", product(TRAINING, FILLERS), tgs_under_mps),
        graphs=part("a graph", product(SHARING, TRAINING, GRAPH), with_graph),
    )
