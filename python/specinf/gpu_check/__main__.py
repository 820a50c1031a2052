"""Checks specinf against this machine's GPU and driver, and writes a report to send to us.

It takes under 8 minutes, uses the first visible GPU, which should be otherwise idle, and changes
none of its settings. The exit status is 1 if a check failed.
"""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from specinf.gpu_check import driver_checks, pytorch_checks, report, sharing_checks
from specinf.gpu_check.outcome import Outcome
from specinf.gpu_check.probe import UnavailableError
from specinf.gpu_check.rig import FailedError, Machine, Rig

TOTAL_SECONDS = 430  # Leaves time to end the last check's processes.


class Check(NamedTuple):
    run: Callable[[Rig], Outcome]
    seconds: float
    needs_gpu: bool = True

    @property
    def name(self) -> str:
        return self.run.__name__.replace("_", "-")


# Those that would suffer least from running out of time come last.
CHECKS = (
    Check(driver_checks.driver, 30, needs_gpu=False),
    Check(driver_checks.routes, 30, needs_gpu=False),
    Check(pytorch_checks.transparency, 150),
    Check(pytorch_checks.coverage, 60),
    Check(driver_checks.names, 20),
    Check(driver_checks.markers, 20),
    Check(driver_checks.one_queue, 30),
    Check(driver_checks.capture, 30),
    Check(driver_checks.memory_cap, 20),
    Check(sharing_checks.bubbles, 30),
    Check(sharing_checks.time_slicing, 70),
    Check(sharing_checks.mps, 70),
    Check(pytorch_checks.nccl, 60),
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m specinf.gpu_check", description=__doc__)
    names = [check.name for check in CHECKS]
    parser.add_argument("--out", type=Path, default=Path(), help="the report's folder")
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="CHECK", help=", ".join(names)
    )
    parser.add_argument("--seconds", type=float, default=4, help="of each timed run: 0.5 to 8")
    arguments = parser.parse_args()
    if not 0.5 <= arguments.seconds <= 8:
        parser.error("--seconds must be from 0.5 to 8")
    if not arguments.out.is_dir() or not os.access(arguments.out, os.W_OK):
        parser.error(f"cannot write into {str(arguments.out)!r}; name another folder with --out")
    return arguments


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=60).stdout.strip()


def find_installation(seconds: float) -> Machine | None:
    specinf = Path(os.getenv("SPECINF_BINARY") or Path(sys.executable).with_name("specinf"))
    try:
        shim = json.loads(output_of(specinf, "doctor", "--json"))["cuda_shim"]
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        print(
            f"specinf: cannot run '{specinf} doctor' ({error}); set SPECINF_BINARY", file=sys.stderr
        )
        return None
    if shim is None:
        print("specinf: the CUDA library is unusable; see 'specinf doctor'", file=sys.stderr)
        return None
    return Machine(specinf.absolute(), Path(shim), seconds)


def perform(check: Check, machine: Machine, seconds_left: float) -> Outcome:
    if check.needs_gpu and "gpu" not in machine.facts:
        return Outcome("skipped", "it needs a GPU")
    if seconds_left < check.seconds / 2:
        return Outcome("skipped", f"no time was left; run it with --only {check.name}")
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as folder:
        rig = Rig(machine, Path(folder), min(check.seconds, seconds_left))
        try:
            return check.run(rig)
        except UnavailableError as error:
            return Outcome("skipped", str(error))
        except FailedError as error:
            return Outcome("failed", str(error))
        except Exception:  # A run on a GPU is precious: the other checks still count.
            return Outcome("failed", f"the check itself broke\n{traceback.format_exc()}")
        finally:
            rig.end_probes()


def main() -> int:
    deadline = time.monotonic() + TOTAL_SECONDS
    arguments = parse_arguments()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    machine = find_installation(arguments.seconds)
    if machine is None:
        return 2
    system = {
        "specinf": output_of(machine.specinf, "--version"),
        "linux": f"{platform.release()} {platform.machine()}",
        "libc": " ".join(platform.libc_ver()),
        "python": platform.python_version(),
    }
    document: dict[str, Any] = {"version": 1, "gpu": None, "system": system, "checks": []}
    for check in CHECKS:
        if check.name not in ("driver", *arguments.only):
            continue
        print(f"{check.name:<14}", end="", flush=True)
        start = time.monotonic()
        outcome = perform(check, machine, deadline - start)
        print(f"{outcome.verdict:<16}{report.anonymous(outcome.summary)}", flush=True)
        seconds = round(time.monotonic() - start, 1)
        found = {part: report.anonymous(getattr(outcome, part)) for part in ("summary", "figures")}
        document["gpu"] = machine.facts.get("gpu")
        document["checks"].append(
            {"name": check.name, "verdict": outcome.verdict, "seconds": seconds, **found}
        )
        report.write(document, arguments.out)
    print(f"\n{report.headline(document)}\nReport: {arguments.out / report.NAME}.md and .json")
    return int(any(check["verdict"] == "failed" for check in document["checks"]))


if __name__ == "__main__":
    sys.exit(main())
