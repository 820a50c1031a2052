"""Whether the guard keeps its limit on CPU cores where fillers would do most harm, and says why.

Two scenes run with --gate-only: a pipeline beside operators longer than any bubble, and tensor
parallelism, whose transfers need the core. The training program times its own steps. Run it on an
otherwise idle machine.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "tests" / "e2e")]

from guard_judge import STRAINS, Rests, causes_in, own_slowdown, start_strained, times_in  # noqa: E402
from harness import Node  # noqa: E402
from specinf.demo.rig import give_idle_priority  # noqa: E402

TOLERANCE = 0.02


def keep_awake(node: Node, core: int) -> None:
    """A core that sleeps in a bubble wakes slowly, which would flatter any filler."""
    loop = node.spawn("sh", "-c", "while :; do :; done")
    os.sched_setaffinity(loop.pid, [core])
    give_idle_priority(loop.pid)


def measure(scene: str, node: Node, folder: Path, seconds: float, limit: float) -> list[str]:
    """Prints the scene's figures, and returns the targets that it missed."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    start_strained(node, scene, folder, cores, "--max-slowdown", f"{limit:%}")
    for core in cores:
        keep_awake(node, core)
    start, rests = time.monotonic(), [Rests(), Rests()]
    while True:
        devices = node.status()["devices"]
        for each, device in zip(rests, devices, strict=True):
            each.add(device)
        if (now := time.monotonic()) > start + seconds:
            break
        time.sleep(3)

    ends = [end for end in times_in(folder / "train-0.jsonl") if start <= end <= now]
    own, margin = own_slowdown(ends, rests)
    print(f"{scene}: {len(ends)} steps of {1000 * (ends[-1] - ends[0]) / (len(ends) - 1):.0f} ms")
    print(f"  by the training's own timings  {own:.2%} ± {margin:.2%}")
    agrees = True
    for index, device in enumerate(devices):
        seen, operators = device["slowdown"], len(times_in(folder / f"fill-{index}.jsonl"))
        if seen is None:
            return [f"{scene}: the slowdown is not known yet; run it for longer"]
        print(f"  by status on {device['id']:<17} {seen['estimate']:.2%}", end=" ")
        print(f"({seen['low']:.2%} to {seen['high']:.2%}); {operators} operators filled")
        for each in device["back_offs"]:
            print(f"    {each['reason']}, {each['seconds']:.0f} s: {each['detail']}")
        agrees &= seen["low"] <= own + margin and own - margin <= seen["high"]
    checks = {
        "within 2 points of the limit": own <= limit + TOLERANCE,
        "status names the cause": STRAINS[scene][1] in causes_in(devices),
        "the intervals overlap": agrees,
    }
    return [f"{scene}: {name}" for name, met in checks.items() if not met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=70, help="of each scene (default: 70)")
    parser.add_argument("--limit", type=float, default=0.01, help="a fraction (default: 0.01)")
    parser.add_argument("--scene", choices=STRAINS, help="default: both")
    arguments = parser.parse_args()
    if arguments.seconds < 30:
        parser.error("--seconds must be at least 30")
    missed = []
    for scene in [arguments.scene] if arguments.scene else STRAINS:
        with tempfile.TemporaryDirectory(prefix="specinf-") as name:
            node = Node(Path(name) / "run", Path(name))
            try:
                missed += measure(scene, node, Path(name), arguments.seconds, arguments.limit)
            finally:
                node.close()
    print("", *[f"MISSED {each}" for each in missed] or ["Every target is met."], sep="\n")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
