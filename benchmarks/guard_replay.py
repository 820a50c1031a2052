"""Whether the guard keeps its limit, uses it, and reports a true interval, in replay.

Each run is 5,000 steps of a small synthetic job, from a cold start, with 2% step noise and a
drift. Its seed chooses the scene, the job's sizes and how strong the hidden interference is.
"""

import json
import random
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from replay_grid import argument_parser

LIMITS = (0.005, 0.01, 0.05)
STEPS = 5000
SCENES = ("switches", "hidden", "halving", "pauses")
MINUTE = "minute"
MINUTE_EVERY = 25  # These take most of the time.


@dataclass(frozen=True)
class Run:
    scene: str
    limit: float
    slowdown: float
    low: float
    high: float
    binds: bool


def scene_of(seed: int) -> str:
    return MINUTE if seed % MINUTE_EVERY == 0 else SCENES[seed % len(SCENES)]


def options_for(seed: int, limit: float) -> list[str]:
    """The same job costs in proportion to the limit, so that each limit binds."""
    scene, dice = scene_of(seed), random.Random(f"{seed} {limit}")
    step_ms = 60_000 if scene == MINUTE else 60 * 4 ** dice.random()
    bubble_share = 0.06 if scene == MINUTE else dice.uniform(0.15, 0.3)
    parts = 6 if scene == MINUTE else 2
    compute, bubble = (step_ms * share / parts for share in (1 - bubble_share, bubble_share))
    train = f"synthetic:loop,parts={parts},compute={compute:.3f}ms,bubble={bubble:.3f}ms"
    if scene == "pauses":
        train += f",pause-every=200,checkpoint={10 * step_ms:.0f}ms,evaluation=30"
    options = ["--train", train, "--offline", f"synthetic:uniform,kernel={bubble / 8:.3f}ms"]
    if scene == "halving":
        options += ["--bubbles-halve-at", str(STEPS // 2)]
    if scene == "switches":
        # A switch into every bubble would cost 1.2 to 2.4 times the limit.
        cost = min(limit * dice.uniform(1.2, 2.4) * step_ms / parts, bubble / 3)
        return [*options, "--switch-cost", f"{cost:.4f}ms"]
    # Filling every bubble whole would cost 1.5 to 12 times the limit, and no overrun shows it.
    hidden = min(limit * 1.5 * 8 ** dice.random() / bubble_share, 1)
    return [*options, "--hidden-cost", f"{100 * hidden:.3f}%"]


def replay(specinf: Path, seed: int, limit: float, *options: str) -> dict[str, object]:
    command = [str(specinf), "replay", "--json", "--policy", "predictive", "--warm-up", "0"]
    command += ["--seed", str(seed), "--step-noise", "2%", "--drift", "2%", *options]
    done = subprocess.run(
        [*command, *options_for(seed, limit)], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(done.args)} failed: {done.stderr}")
    result: dict[str, object] = json.loads(done.stdout)["results"][0]
    return result


def measure(specinf: Path, seed: int, limit: float) -> Run:
    guarded = ("--steps", str(STEPS), "--control-share", "auto", "--max-slowdown", f"{limit:%}")
    result = replay(specinf, seed, limit, *guarded)
    # The limit binds where a sample of the same job, with no limit to speak of, exceeds it.
    steps = "40" if scene_of(seed) == MINUTE else "200"
    unguarded = replay(specinf, seed, limit, "--steps", steps, "--max-slowdown", "100%")
    seen = result["measured_slowdown"]
    binds = unguarded["slowdown"] > limit
    return Run(scene_of(seed), limit, result["slowdown"], seen["low"], seen["high"], binds)


def row(label: str, runs: list[Run]) -> str:
    used = [run.slowdown / run.limit for run in runs if run.binds]
    within = statistics.mean(run.slowdown <= run.limit for run in runs)
    covered = statistics.mean(run.low <= run.slowdown <= run.high for run in runs)
    width = statistics.median(run.high - run.low for run in runs) / 2
    use = f"{min(used):.0%}, {statistics.median(used):.0%}, {max(used):.0%}" if used else "-"
    cells = [f"{runs[0].limit:.1%}", label, len(runs), f"{within:.1%}", len(used), use]
    return "| " + " | ".join(map(str, [*cells, f"{covered:.1%}", f"±{width:.2%}"])) + " |"


def misses(runs: list[Run]) -> list[str]:
    checks = {
        "within the limit in 95% of runs": (
            statistics.mean(run.slowdown <= run.limit for run in runs) >= 0.95
        ),
        "40% of the limit used wherever it binds": all(
            run.slowdown >= 0.4 * run.limit for run in runs if run.binds
        ),
        "the interval covers the truth in 90% of runs": (
            statistics.mean(run.low <= run.slowdown <= run.high for run in runs) >= 0.9
        ),
    }
    return [f"MISSED at {runs[0].limit:.1%}: {name}" for name, met in checks.items() if not met]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="for each limit (default: 200)")
    parser.add_argument("--first-seed", type=int, default=1001)
    parser.add_argument("--limit", type=float, action="append", help="default: 0.005, 0.01, 0.05")
    parser.add_argument("--runs", action="store_true", help="also print every run")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print("| Limit | Scene | Runs | Within the limit | Runs in which it binds ", end="")
    print("| Used there: least, median, most | Interval covers the truth | Median interval |")
    print("|---" * 8 + "|")
    missed = []
    for limit in arguments.limit or LIMITS:
        with ThreadPoolExecutor(arguments.jobs) as pool:
            pending = [pool.submit(measure, arguments.specinf, seed, limit) for seed in seeds]
            for seed, each in zip(seeds, pending, strict=True):
                if arguments.runs:
                    print(seed, each.result(), file=sys.stderr, flush=True)
        runs = [each.result() for each in pending]
        for scene in (*SCENES, MINUTE):
            if some := [run for run in runs if run.scene == scene]:
                print(row(scene, some))
        print(row("**all**", runs), flush=True)
        missed += misses(runs)
    print("", *missed or ["Every target is met."], sep="\n")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
