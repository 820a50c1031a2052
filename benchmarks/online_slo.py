"""The share of requests that the bubbles take, and how many of those meet `--slo`, live.

The busiest stretch of each Azure trace arrives at a gateway with a spill server, beside a trainer
that is idle for 60 ms of each 200. A request is 20 kernels of 1 ms. Latency is timed by the
clients. It runs on the test driver, and says nothing about a GPU's speed.
"""

import argparse
import bisect
import contextlib
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "e2e"))

from cuda_harness import PLAYER, Gpus, write_trace
from gateway_rig import Gateway, start_spill_server
from harness import TRACES, Node

AZURE = TRACES / "arrivals" / "azure-llm-2023"
STEP_MS, COMPUTE_MS, REQUEST_MS = 200, 140, 20


def busiest_stretch(file: Path, seconds: float) -> list[float]:
    rows = file.read_text().splitlines()[1:]
    times = [datetime.fromisoformat(row[:26]).timestamp() for row in rows]
    ends = [bisect.bisect(times, start + seconds) for start in times]
    first = max(range(len(times)), key=lambda index: ends[index] - index)
    return [each - times[first] for each in times[first : ends[first]]]


def start(node: Node, options: argparse.Namespace) -> Gateway:
    node.env.update(Gpus(node.logs).env)
    kernels = [(f"layer{at}", 7, 0, at, 10) for at in range(0, COMPUTE_MS, 10)]
    trace = write_trace(node.logs / "train.json", kernels, STEP_MS)
    train = ("train", "--device", "cuda", "--control-share", options.control_share, "--")
    node.start(*train, PLAYER, trace)
    flags = ("--slo", f"{options.slo_ms}ms", "--spill", start_spill_server(node)[0])
    return Gateway(node, *flags, server=["gpu"], place=("--device", "cuda"))


def play(gateway: Gateway, arrivals: list[float]) -> list[tuple[str, float]]:
    """Who answered each request, and after how many milliseconds."""

    def ask() -> tuple[str, float]:
        sent = time.monotonic()
        answer = gateway.post(f"/infer?ms={REQUEST_MS}")
        return answer.by if answer.status == 200 else "nobody", 1e3 * (time.monotonic() - sent)

    began, pending = time.monotonic(), []
    with ThreadPoolExecutor(256) as clients:
        for arrival in arrivals:
            time.sleep(max(0.0, began + arrival - time.monotonic()))
            pending.append(clients.submit(ask))
    return [each.result() for each in pending]


def measure(name: str, options: argparse.Namespace) -> None:
    arrivals = busiest_stretch(AZURE / f"{name}.csv", options.seconds)
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        contextlib.closing(Node(Path(folder) / "run", Path(folder))) as node,
    ):
        gateway = start(node, options)
        time.sleep(options.warm_up)
        answers = play(gateway, arrivals)
        local = [latency for by, latency in answers if by == "replica"]
        shown = gateway.wait_for(local=len(local), connections=0)
    unanswered = sum(by == "nobody" for by, _ in answers)
    print(f"{name}: {len(answers)} requests in {options.seconds:g} s, {unanswered} not served")
    print(f"  local {len(local) / len(answers):.1%} (status says {shown['local_share']:.1%})")
    if len(local) > 1:
        met = sum(latency <= options.slo_ms for latency in local)
        p50, p99 = (statistics.quantiles(local, n=100, method="inclusive")[at] for at in (49, 98))
        print(
            f"  within {options.slo_ms} ms: {met} of {len(local)}, {met / len(local):.1%} "
            f"(status says {shown['slo']['met_share']:.1%}); p50 {p50:.0f} ms, p99 {p99:.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=75, help="of each trace")
    parser.add_argument("--warm-up", type=float, default=5, help="seconds, with no request")
    parser.add_argument("--slo-ms", type=int, default=500)
    parser.add_argument("--control-share", default="10%", help="as in a long run")
    options = parser.parse_args()
    if not AZURE.is_dir():
        print(f"skipped: the arrivals are not at {AZURE}")
        return
    if not PLAYER.exists():
        sys.exit(f"{PLAYER} is missing; 'make bench-online_slo' builds it")
    for name in ("conv", "code"):
        measure(name, options)


if __name__ == "__main__":
    main()
