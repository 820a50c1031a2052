"""Runs one function of this package in a process of its own, and saves what it returns."""

import importlib
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

Figures = dict[str, Any]


class UnavailableError(Exception):
    """This machine lacks something that a check needs."""


def own_launches(at_least: int = 0) -> int:
    """What `specinf status` has counted for this process, once the count has settled."""
    command = [os.environ["SPECINF_BINARY"], "status", "--json"]
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    count, give_up = -1, time.monotonic() + 5
    while True:
        time.sleep(0.25)
        status = json.loads(subprocess.check_output(command, env=env))
        tenants = [each for device in status["devices"] for each in device["tenants"]]
        before, count = count, sum(t["launches"] for t in tenants if t["pid"] == os.getpid())
        if count == before >= at_least or time.monotonic() > give_up:
            return count


def main(name: str, arguments: str, answer: str) -> None:
    module, function = name.rsplit(".", 1)
    try:
        probe = getattr(importlib.import_module(f"specinf.gpu_check.{module}"), function)
        outcome = {"figures": probe(**json.loads(arguments))}
    except UnavailableError as error:
        outcome = {"unavailable": str(error)}
    Path(answer).write_text(json.dumps(outcome))
