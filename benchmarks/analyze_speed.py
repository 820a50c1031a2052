"""How many times as fast `specinf analyze` is as HolisticTraceAnalysis, file by file.

specinf is timed as a whole process. HolisticTraceAnalysis is timed for loading the trace and its
temporal breakdown, without starting Python or importing it. The two take turns.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TRACES = ROOT.parent / "shared" / "traces" / "training"
DEFAULT_SETS = ("allreduce-v100", "busy-v100", "ddp-a100", "ddp-mi300x", "recsys-16gpu-a100")
BASELINE = """
import os, sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
analysis = TraceAnalysis({0: sys.argv[1]}, os.path.dirname(sys.argv[1]))
assert len(analysis.get_temporal_breakdown(visualize=False)) == 1
print(time.perf_counter() - start)
"""


def baseline_python(venv: Path) -> Path:
    python = venv / "bin" / "python"
    if not any(venv.glob("lib/*/site-packages/hta")):
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        packages = ["HolisticTraceAnalysis==0.5.0", "pandas<3"]  # It fails on some traces with 3.
        subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    return python


def baseline_seconds(python: Path, trace: Path) -> float:
    done = subprocess.run([python, "-c", BASELINE, trace], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"HolisticTraceAnalysis failed on {trace}:\n{done.stderr[-2000:]}")
    return float(done.stdout.split()[-1])


def specinf_seconds(program: Path, trace: Path) -> float:
    """The mean of ten runs, since one is shorter than the machine's hiccups."""
    command, runs = [program, "analyze", trace, "--json"], 10
    start = time.perf_counter()
    for _ in range(runs):
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help=f"default: five sets in {TRACES}")
    parser.add_argument("--specinf", type=Path, default=ROOT / "build/main/bin/specinf")
    parser.add_argument("--venv", type=Path, default=ROOT / "build/hta", help="made if missing")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    traces = options.traces or [file for name in DEFAULT_SETS for file in TRACES.glob(f"{name}/*")]
    if not traces:
        print(f"skipped: no trace was named, and there are none in {TRACES}")
        return

    python = baseline_python(options.venv)
    print(f"{'trace':36} {'HTA s':>7} {'specinf s':>10} {'ratio':>7}  range")
    for trace in traces:
        rounds = [
            (baseline_seconds(python, trace.resolve()), specinf_seconds(options.specinf, trace))
            for _ in range(options.rounds)
        ]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        ratios = [baseline / specinf for baseline, specinf in rounds]
        print(
            f"{trace.parent.name + '/' + trace.name:36} {theirs:7.2f} {ours:10.3f} "
            f"{statistics.median(ratios):7.1f}  {min(ratios):.1f} to {max(ratios):.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
