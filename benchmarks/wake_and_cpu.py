"""How soon a waiting filler starts in a bubble, and how much CPU time specinf itself uses.

GPU cases run on the test driver, whose timeline gives each bubble's true start and the filler's
first launch in it. On the CPU the two PyTorch programs share one core, and print their own times.
Run it on an otherwise idle machine.
"""

import argparse
import bisect
import contextlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "e2e"))

from cuda_harness import Gpus
from fast_path_cost import CPU_FILLER, CPU_TRAINER, TORCH_TENANT
from harness import Node, wait_until
from monitor_accuracy import fresh_node
from null_device import TRAINER
from tenants import CUDA_TENANT, processes_on

FILLER = ("offline", "--device", "cuda", "--gate-only", "--")
WARM_UP = 4
# The starts of the bubbles, and of the filler's work.
Times = Callable[[], tuple[list[int], list[int]]]


def on_gpu(node: Node, trainer_command: tuple, filler_mode: str, **settings: str) -> Times:
    gpus = Gpus(node.logs, **settings)
    node.env.update(gpus.env)
    trainer = node.start(*TRAINER, *trainer_command)
    node.start(*FILLER, CUDA_TENANT, filler_mode)

    def times() -> tuple[list[int], list[int]]:
        kernels = gpus.timeline(kind="compute")
        own = [each for each in kernels if each.pid == trainer.pid]
        starts = [one.end for one, then in pairwise(own) if then.start - one.end > 5_000_000]
        return starts, sorted(each.enqueue for each in kernels if each.pid != trainer.pid)

    return times


def gpu_collective(node: Node) -> Times:
    program = Path(__file__).parent / "fast_paths" / "collectives.py"
    return on_gpu(node, (sys.executable, program), "fill", sharing="overlap")


def on_cpu(node: Node, trainer_mode: str, filler_mode: str) -> Times:
    core = ("taskset", "-c", max(os.sched_getaffinity(0)))
    both = [
        node.start(*prefix, *core, *TORCH_TENANT, mode)
        for prefix, mode in ((CPU_TRAINER, trainer_mode), (CPU_FILLER, filler_mode))
    ]

    def times() -> tuple[list[int], list[int]]:
        starts, launches = ([int(line) for line in each.out.split()[:-1]] for each in both)
        return starts, launches

    return times


CASES: dict[str, Callable[[Node], Times]] = {
    "GPU, filling idle gaps": lambda node: on_gpu(node, (CUDA_TENANT, "bubbles"), "fill"),
    "GPU, filling collectives": gpu_collective,
    "GPU, idle": lambda node: on_gpu(node, (CUDA_TENANT, "once"), "once"),
    "CPU, filling": lambda node: on_cpu(node, "bubbles", "fill"),
    "CPU, idle": lambda node: on_cpu(node, "idle", "idle"),
}


def own_nanoseconds(node: Node) -> int:
    """Of the agent, the launcher and its helpers, and our threads in the tenants."""
    total = 0
    for pid in processes_on(node):
        with contextlib.suppress(OSError):
            is_ours = Path(f"/proc/{pid}/exe").resolve().name == "specinf"
            for task in Path(f"/proc/{pid}/task").iterdir():
                name = (task / "comm").read_text()
                if is_ours or name.startswith("specinf-"):
                    total += int((task / "schedstat").read_text().split()[0])
    return total


def delays_of(times: Times, since: int) -> str:
    """A bubble in which the filler does not start counts with its delay to the next start."""
    starts, launches = times()
    filled = [each for each in starts if since <= each < max(launches, default=0)]
    delays = [(launches[bisect.bisect(launches, each)] - each) / 1e3 for each in filled]
    if len(delays) < 10:
        return "MISSED: too few bubbles were filled"
    low, median, high = statistics.quantiles(delays, n=4)
    verdict = "met" if median < 400 else "MISSED"
    return f"{median:.0f} ({low:.0f} to {high:.0f}) in {len(delays)}; 400: {verdict}"


def measure(name: str, seconds: float) -> str:
    with fresh_node() as (node, _):
        times = CASES[name](node)
        wait_until(lambda: node.tenants("filler"), "the filler to attach")
        time.sleep(WARM_UP)
        samples = []
        for part in range(5):
            time.sleep(seconds / 4 if part else 0)
            samples.append((time.monotonic_ns(), own_nanoseconds(node)))
        idle = name.endswith(", idle")
        delays = "" if idle else delays_of(times, samples[0][0])
    shares = [100 * (then[1] - one[1]) / (then[0] - one[0]) for one, then in pairwise(samples)]
    share, target = statistics.mean(shares), 0.5 if idle else 5
    used = f"{share:.2f} ({min(shares):.2f} to {max(shares):.2f}); {target}: "
    return f"{name:26}{used + ('met' if share < target else 'MISSED'):36}{delays}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="of each case (default: 12)")
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    arguments = parser.parse_args()
    print(f"{'':26}{'% of a core (range); target':36}wake-up, us: median (quartiles); target")
    for name in CASES:
        if arguments.only in name:
            print(measure(name, arguments.seconds), flush=True)


if __name__ == "__main__":
    main()
