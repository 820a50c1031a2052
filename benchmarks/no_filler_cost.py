"""What specinf costs the example pipeline on two CPU cores when nothing fills it.

Two jobs differ by far more than that, so neighbouring steps of one job are paired: one with the
operator callbacks and one without. The agent, specinf's threads and its wrapped waits are in both;
`wake_and_cpu.py` has their cost. Run it on an otherwise idle machine.
"""

import argparse
import sys
import time
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "tests" / "e2e")]

from harness import wait_until  # noqa: E402
from monitor_accuracy import fresh_node  # noqa: E402
from specinf.bench.comparison import JOBS  # noqa: E402
from specinf.demo.children import read_journal  # noqa: E402
from specinf.demo.windows import paired_ratio  # noqa: E402

TOGGLED = Path(__file__).parent / "fast_paths" / "toggled.py"
TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--standalone")
WARM_STEPS = 10  # Even, so that pairs stay whole.
TARGET = 0.005


def paired_steps(journal: list[dict]) -> list[tuple[float, float]]:
    """Each pair's seconds with the callbacks, and without."""
    lines = pairwise(journal[WARM_STEPS:])
    steps = [(then["watched"], then["time"] - one["time"]) for one, then in lines]
    pairs = [dict(pair) for pair in zip(steps[::2], steps[1::2], strict=False)]
    return [(pair[True], pair[False]) for pair in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=JOBS, default="gpipe")
    parser.add_argument("--seconds", type=float, default=300, help="default: 300")
    parser.add_argument(
        "--floor", action="store_true", help="callbacks that do nothing: PyTorch's part of the cost"
    )
    arguments = parser.parse_args()
    with fresh_node() as (node, _):
        node.env |= {"PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
        node.env["EMPTY_CALLBACKS"] = "1" if arguments.floor else ""
        ranks = (*TORCHRUN, "--local-addr=127.0.0.1", "--nproc-per-node=2", TOGGLED)
        program = (*JOBS[arguments.job], "--journals", node.logs)
        node.start("train", "--device", "cpu", "--pin", "--", *ranks, *program)
        journal = node.logs / "train-0.jsonl"
        wait_until(lambda: len(read_journal(journal)) > WARM_STEPS, "the first steps")
        time.sleep(arguments.seconds)
        operators = [each["launches"] for each in node.tenants("trainer")]
        if len(operators) != (0 if arguments.floor else 2) or 0 in operators:
            sys.exit(f"the ranks' operator counts are {operators}, so the wrong thing was measured")
        pairs = paired_steps(read_journal(journal))
    ratio = paired_ratio(pairs)
    cost = ratio.value - 1
    verdict = "MISSED" if cost - ratio.margin > TARGET else "not resolved; run it for longer"
    print(f"{cost:.2%} ± {ratio.margin:.2%} in {len(pairs)} pairs of steps", end="; ")
    print(f"{TARGET:.1%}: {'met' if cost + ratio.margin < TARGET else verdict}")


if __name__ == "__main__":
    main()
