"""Starts probes, plain or under specinf, and ends them when their check's time is up."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from specinf.gpu_check.probe import Figures, UnavailableError

PLAIN: tuple[str, ...] = ()
TRAINER = ("train", "--device", "cuda", "--control-share", "0")
FILLER = ("offline", "--device", "cuda")
ROLES = {"plain": PLAIN, "trainer": TRAINER, "filler": (*FILLER, "--standalone")}

START_PROBE = "import sys; from specinf.gpu_check.probe import main; main(*sys.argv[1:])"
GIVING_UP = ("stepping aside", "may not run", "go unseen")


class FailedError(Exception):
    """A probe did not come to a result."""


@dataclass
class Machine:
    specinf: Path
    shim: Path
    seconds: float  # How long each timed run measures.
    facts: Figures = field(default_factory=dict)


class Probe:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], stem: Path) -> None:
        self.name = stem.name
        self._answer, self._output = stem.with_suffix(".json"), stem.with_suffix(".txt")
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*command, str(self._answer)],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def failure(self, what: str) -> FailedError:
        last = [line[:300] for line in self._output.read_text(errors="replace").splitlines()[-12:]]
        return FailedError("\n".join([": ".join([f"{self.name} {what}", *last[-1:]]), *last[:-1]]))

    def figures(self) -> Figures:
        """Of a probe that has ended."""
        if self.process.returncode != 0:
            raise self.failure(f"ended with status {self.process.returncode}")
        if any(words in self._output.read_text(errors="replace") for words in GIVING_UP):
            raise self.failure("was not followed by specinf")
        outcome = json.loads(self._answer.read_text())
        if "unavailable" in outcome:
            raise UnavailableError(outcome["unavailable"])
        return dict(outcome["figures"])

    def end(self) -> None:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            if self.process.poll() is None:
                os.killpg(self.process.pid, ending)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(2)


class Rig:
    """What one check runs on. Its probes see one GPU, and none of the user's own tenants."""

    def __init__(self, machine: Machine, folder: Path, seconds: float) -> None:
        self.machine = machine
        self.folder = folder
        self._deadline = time.monotonic() + seconds
        self._probes: list[Probe] = []
        self.env = {name: v for name, v in os.environ.items() if not name.startswith("SPECINF_")}
        self.env["SPECINF_BINARY"] = str(machine.specinf)
        self.env["CUDA_VISIBLE_DEVICES"] = os.getenv("CUDA_VISIBLE_DEVICES", "0").split(",")[0]

    def start(
        self,
        probe: str,
        under: Sequence[str] = PLAIN,
        env: Mapping[str, str] | None = None,
        meets: str | None = None,
        **arguments: object,
    ) -> Probe:
        """Probes with the same `meets` share a run-time folder; otherwise each is alone."""
        role = under[0] if under else "plain"
        stem = self.folder / f"{len(self._probes)}-{probe.replace('.', '-')}-{role}"
        prefix = [str(self.machine.specinf), *under, "--"] if under else []
        command = [*prefix, sys.executable, "-c", START_PROBE, probe, json.dumps(arguments)]
        runtime = self.folder / f"run-{meets or len(self._probes)}"
        variables = {**self.env, "SPECINF_DIR": str(runtime), **(env or {})}
        self._probes.append(Probe(command, variables, stem))
        return self._probes[-1]

    def wait(self, probe: Probe, until: Path | None = None, beside: Probe | None = None) -> None:
        """Until the probe ends or the file exists. The probe `beside` it must go on meanwhile."""
        while probe.process.poll() is None and not (until and until.exists()):
            if beside is not None and beside.process.poll() is not None:
                raise beside.failure(f"ended early, with status {beside.process.returncode}")
            if time.monotonic() > self._deadline:
                raise probe.failure("ran out of time")
            time.sleep(0.02)

    def result(self, probe: Probe, beside: Probe | None = None) -> Figures:
        self.wait(probe, beside=beside)
        return probe.figures()

    def run(
        self,
        probe: str,
        under: Sequence[str] = PLAIN,
        env: Mapping[str, str] | None = None,
        **arguments: object,
    ) -> Figures:
        return self.result(self.start(probe, under, env, None, **arguments))

    def end_probes(self) -> None:
        for probe in reversed(self._probes):
            probe.end()
