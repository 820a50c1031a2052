"""How well the CUDA monitor finds bubbles, judged by the test driver's own timeline.

Real training traces play under `specinf train`, beside an inference trace under
`specinf offline`. Every figure is from the test driver, and says nothing about a GPU's speed.
Run it on an otherwise idle machine.
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "e2e"))

from cuda_harness import PLAYER, Gpus
from harness import TRACES, Node
from monitor_judge import QUEUE, play_together, player

TRAINERS = {
    "recsys-16gpu-a100": "training/recsys-16gpu-a100/rank0.json.gz",
    "ddp-mi300x": "training/ddp-mi300x/rank0.json.gz",
    "loader-bound-v100": "training/loader-bound-v100/workers0.json.gz",
}
FILLER = "inference/qwen-0.5b-h100/forward.json.gz"
HOSTS = ["recorded", "ahead"]
LEAST_FOUND = 0.90
MOST_FALSE = 0.02
COLUMNS = ["bubbles", "found", "false", "filler_share", "slowdown"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--traces", type=Path, default=TRACES, help="the folder of public traces")
    add("--trainer", choices=TRAINERS, action="append", help="default: all")
    add("--host", choices=HOSTS, action="append", help="default: both")
    add("--slow", type=float, default=1, help="multiplies every duration (default: 1)")
    add("--warm-up", type=float, default=3, help="seconds, times --slow (default: 3)")
    add("--seconds", type=float, default=5, help="of each run, times --slow (default: 5)")
    add("--runs", type=int, default=3, help="of each case (default: 3)")
    add("--policy", default="predictive")
    add("--json", action="store_true")
    arguments = parser.parse_args()
    if not PLAYER.is_file():
        parser.error(f"{PLAYER} is not there; run 'make test-env'")
    if not (arguments.traces / FILLER).is_file():
        parser.error(f"{arguments.traces / FILLER} is not there; name the folder with --traces")
    return arguments


@contextlib.contextmanager
def fresh_node() -> Iterator[tuple[Node, Path]]:
    with tempfile.TemporaryDirectory(prefix="specinf-benchmark-", dir="/dev/shm") as name:
        folder = Path(name)
        with contextlib.closing(Node(folder / "run", folder)) as node:
            yield node, folder


def alone(command: list, seconds: float) -> tuple[float, float]:
    """The step time and the kernels a second, without specinf."""
    with fresh_node() as (node, folder):
        gpus = Gpus(folder, queue=QUEUE)
        played = json.loads(node.spawn(*command, "--seconds", seconds, env=gpus.env).finish())
        ends = played["step_ends_ns"]
        kernels = sum(ends[0] <= each.end < ends[-1] for each in gpus.timeline(kind="compute"))
        taken = (ends[-1] - ends[0]) / 1e9
        return taken / (len(ends) - 1), kernels / taken


def measure(arguments: argparse.Namespace, trainer: list, filler: list, filler_rate: float) -> dict:
    seconds, warm_up = arguments.seconds * arguments.slow, arguments.warm_up * arguments.slow
    step_alone, _ = alone(trainer, seconds)
    with fresh_node() as (node, folder):
        options = ["--policy", arguments.policy]
        run = play_together(node, folder, trainer, filler, warm_up, seconds, options)
    delays = run.marker_delays
    return {
        "bubbles": run.accuracy.bubble_share,
        "found": run.accuracy.found,
        "false": run.accuracy.false,
        "filler_share": run.filler_kernels_per_second / filler_rate,
        "slowdown": run.step_seconds / step_alone - 1,
        "marker_delay_p99_us": delays[len(delays) * 99 // 100] / 1e3 if delays else None,
    }


def meets_targets(run: dict) -> bool:
    return run["found"] >= LEAST_FOUND and run["false"] < MOST_FALSE


def line_of(case: dict) -> str:
    cells = []
    for column in COLUMNS:
        values = [100 * run[column] for run in case["runs"]]
        cells.append(f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})")
    met = sum(map(meets_targets, case["runs"]))
    verdict = "met" if met == len(case["runs"]) else f"MISSED in {len(case['runs']) - met}"
    return table_line(case["trainer"], case["host"], cells, verdict)


def table_line(trainer: str, host: str, cells: list[str], verdict: str) -> str:
    return f"{trainer:19}{host:10}{''.join(f'{cell:22}' for cell in cells)}{verdict}"


def main() -> None:
    arguments = parse_arguments()
    filler = player(arguments.traces / FILLER, arguments.slow)
    _, filler_rate = alone(filler, arguments.slow)
    if not arguments.json:
        print(
            f"On the test driver, slowed {arguments.slow:g} times. Percent: median (range) of "
            f"{arguments.runs} runs. Targets: found at least {LEAST_FOUND:.0%}, "
            f"false under {MOST_FALSE:.0%}."
        )
        print(table_line("trainer", "host", COLUMNS, "targets"))
    cases = []
    for name in arguments.trainer or TRAINERS:
        for host in arguments.host or HOSTS:
            trainer = player(arguments.traces / TRAINERS[name], arguments.slow, host == "ahead")
            runs = [measure(arguments, trainer, filler, filler_rate) for _ in range(arguments.runs)]
            cases.append({"trainer": name, "host": host, "runs": runs})
            if not arguments.json:
                print(line_of(cases[-1]), flush=True)
    if arguments.json:
        print(json.dumps({"version": 1, "slow": arguments.slow, "cases": cases}, indent=2))
    sys.exit(0 if all(meets_targets(run) for case in cases for run in case["runs"]) else 1)


if __name__ == "__main__":
    main()
