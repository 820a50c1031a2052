"""The replays from which the results page is written."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

from replay_grid import BUSY, FILLERS, LONG_KERNELS, SHARING, TRAINING, Replayer, Result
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
INSTANCE_TRAINING = ("ddp-a100", "loader-bound-v100")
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


def gather(replayer: Replayer) -> Evidence:
    def part(title: str, cases: Iterable[Any], work: Callable[..., Result]) -> dict[Any, Result]:
        print(f"replaying {title}", file=sys.stderr, flush=True)
        return replayer.each(cases, lambda case: work(*case))

    def against_tgs(delay: str, train: str, filler: str) -> Result:
        return replayer.run(train, filler, "--delay", delay, "--policy", "predictive,tgs")

    def ungated(train: str, filler: str) -> Result:
        return replayer.run(train, filler, "--policy", ",".join(UNGATED))

    def in_range(variation: tuple[str, str], train: str) -> Result:
        options = ["--sharing", variation[0], *variation[1].split(), "--ranks", "1"]
        return replayer.run(train, RANGE_FILLER, *options, "--policy", "predictive,clairvoyant")

    def with_instances(sharing: str, train: str, count: int) -> Result:
        options = ["--sharing", sharing, "--instances", str(count)]
        return replayer.run(train, "vit", *options, "--policy", "predictive")

    def with_ranks(train: str, count: int) -> Result:
        options = ["--ranks", count, "--steps", RANK_STEPS]
        return replayer.run(train, "qwen", *options, "--policy", "predictive")

    tgs_cases = [*product(DELAYS, TRAINING, FILLERS), *product(DELAYS, SYNTHETIC, ["vit"])]
    return Evidence(
        pairs=part(
            "every pair",
            product(SHARING, TRAINING | BUSY, FILLERS | LONG_KERNELS),
            lambda *pair: measure(replayer, pair, {}),
        ),
        against_tgs=part("TGS", tgs_cases, against_tgs),
        ungated=part("with no gate", product(TRAINING, FILLERS), ungated),
        ranges=part("the constants' ranges", product(VARIATIONS, TRAINING), in_range),
        instances=part("instances", product(SHARING, INSTANCE_TRAINING, INSTANCES), with_instances),
        ranks=part("many ranks", product(RANK_TRAINING, RANKS), with_ranks),
    )
