"""The processes that a measurement starts, and the journals that they write."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG = 1


class MeasurementError(Exception):
    """The message is for the user."""


class Child:
    """A command in a session of its own, as if it had been typed into another shell.

    `ending` is the signal that ends it, also when this process dies without cleaning up.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[object],
        folder: Path,
        env: Mapping[str, str],
        cores: Sequence[int],
        ending: signal.Signals,
    ) -> None:
        self.name = name
        self._ending = ending
        self._output = folder / f"{name}.txt"

        def prepare() -> None:
            os.sched_setaffinity(0, cores)
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(ending))

        with self._output.open("w") as output:
            self._process = subprocess.Popen(
                [str(word) for word in command],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=prepare,
            )
        self.pid = self._process.pid

    def check(self) -> None:
        if (status := self._process.poll()) is not None:
            last = "\n".join(self._output.read_text(errors="replace").splitlines()[-40:])
            raise MeasurementError(f"'{self.name}' ended early, with status {status}:\n{last}")

    def ask_to_end(self) -> None:
        self._process.send_signal(self._ending)

    def ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def read_journal(path: Path) -> list[dict[str, Any]]:
    """The complete lines so far. The first describes the process; each other one is a step."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def send(pids: Sequence[int], number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
