"""`python -m specinf.gpu_check`, as far as it goes without a GPU."""

import getpass
import json
import os
import socket
import sys
from pathlib import Path

import pytest
from cuda_harness import Gpus
from cuda_tenants import SHIM, forbid_device_nodes, real_driver_env
from harness import ROOT, SPECINF
from specinf.gpu_check import report
from specinf.gpu_check.pytorch_checks import compare_results
from specinf.gpu_check.rig import PLAIN, FailedError, Machine, Rig


def gpu_check(node, env, *options):
    """The process, and the report's checks by name."""
    env = {"PYTHONPATH": str(ROOT / "python"), "SPECINF_BINARY": str(SPECINF), **env}
    command = (sys.executable, "-m", "specinf.gpu_check", "--out", node.logs, "--seconds", 0.5)
    process = node.spawn(*command, *options, env=env, preexec_fn=forbid_device_nodes)
    process.wait(300)
    document = node.logs / "gpu-check-report.json"
    checks = json.loads(document.read_text())["checks"] if document.exists() else []
    return process, {check["name"]: check for check in checks}


def verdicts(checks):
    return {name: check["verdict"] for name, check in checks.items()}


def test_the_checks_that_need_no_pytorch_run_on_the_test_driver(node):
    exact = ("routes", "names", "markers", "capture", "memory-cap")
    timed = ("one-queue", "bubbles", "time-slicing")  # Their verdicts depend on the machine's load.
    _, checks = gpu_check(node, Gpus(node.logs).env, "--only", *exact, *timed)
    assert {checks[name]["verdict"] for name in ("driver", *exact)} == {"passed"}, checks
    assert checks["routes"]["figures"]["launches_counted"] == 48
    assert checks["memory-cap"]["figures"]["sizes_mib"] == [1024] * 4  # Twice through NVML.
    assert len(checks["one-queue"]["figures"]["ms"]) == 4
    found = checks["bubbles"]["figures"]
    assert found["bubble_time_found"] > found["compute_taken_for_bubble"]
    sharing = checks["time-slicing"]["figures"]
    assert sharing["ungated"]["slowdown"] > 0 and sharing["ungated"]["offline_share"] > 0
    assert set(sharing["gated"]) == {"slowdown", "offline_share"}
    assert "On Test device 0" in (node.logs / "gpu-check-report.md").read_text()


def test_a_broken_driver_fails_with_the_reason_and_no_private_names(node):
    env = Gpus(node.logs, faults="marker-error").env
    process, checks = gpu_check(node, env, "--only", "markers", "capture", "names")
    assert process.returncode == 1
    expected = {"driver": "passed", "names": "passed", "markers": "failed", "capture": "failed"}
    assert verdicts(checks) == expected
    assert "refuses stream markers" in checks["capture"]["summary"]
    for written in node.logs.glob("gpu-check-report.*"):
        assert str(ROOT) not in written.read_text() and "7e7e" not in written.read_text()


def test_a_private_mps_daemon_is_stopped_even_if_nothing_reaches_it(node):
    control = node.logs / "nvidia-cuda-mps-control"
    control.write_text('#!/bin/sh\necho "$*$(cat) $CUDA_MPS_PIPE_DIRECTORY" >> "$0.log"\n')
    control.chmod(0o755)
    env = {**Gpus(node.logs).env, "PATH": f"{node.logs}:{os.environ['PATH']}"}
    _, checks = gpu_check(node, env, "--only", "mps")
    assert checks["mps"]["verdict"] == "skipped" and "without it" in checks["mps"]["summary"]
    started, stopped = map(str.split, Path(f"{control}.log").read_text().splitlines())
    assert (started[0], stopped[0]) == ("-d", "quit") and started[1] == stopped[1]


def test_with_no_gpu_it_says_so_and_still_checks_the_routes(node):
    process, checks = gpu_check(node, {**real_driver_env(), "CUDA_VISIBLE_DEVICES": ""})
    assert process.returncode == 0 and "No GPU was found" in process.out
    found = verdicts(checks)
    assert found.pop("routes") == "passed"
    assert set(found.values()) == {"skipped"}


@pytest.mark.parametrize(
    ("env", "options", "remedy"),
    [
        ({"SPECINF_BINARY": "/nonexistent"}, (), "set SPECINF_BINARY"),
        ({}, ("--out", "/nonexistent"), "name another folder"),
        ({}, ("--seconds", "nan"), "from 0.5 to 8"),
    ],
)
def test_bad_input_names_the_remedy(node, env, options, remedy):
    process, checks = gpu_check(node, env, *options)
    assert (process.returncode, checks) == (2, {}) and remedy in process.err


def rig_in(node, seconds):
    rig = Rig(Machine(SPECINF, SHIM, 1), node.logs, seconds)
    rig.env |= {**Gpus(node.logs).env, **node.preloading(), "PYTHONPATH": str(ROOT / "python")}
    return rig


def test_a_probe_that_hangs_is_ended(node):
    rig = rig_in(node, seconds=0.5)
    probe = rig.start("stand_ins.train", seconds=1000)
    with pytest.raises(FailedError, match="ran out of time"):
        rig.result(probe)
    rig.end_probes()
    assert probe.process.poll() is not None


def test_the_pytorch_workloads_that_need_no_gpu_run_on_the_cpu(node):
    rig, names = rig_in(node, seconds=120), ["matmul", "convolution", "forking_loader"]
    try:
        found = rig.run("pytorch.results", PLAIN, device="cpu", only=[*names, "graph"])
    finally:
        rig.end_probes()
    assert (list(found["digests"]), list(found["errors"])) == (names, ["graph"])

    assert compare_results({"plain": found, "trainer": found}).verdict == "passed"
    changed = {**found, "digests": {**found["digests"], "matmul": "0"}}
    outcome = compare_results({"plain": found, "filler": changed})
    assert outcome.verdict == "failed" and "matmul as filler" in outcome.summary


def test_the_report_keeps_no_names_of_the_machine(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "node7.lab.example")
    monkeypatch.setattr(getpass, "getuser", lambda: "kim")
    monkeypatch.setenv("HOME", "/data/Kim Lee")
    said = "node7:12 kim@10.0.0.7 '/data/Kim Lee/env/x.py' /tmp/a/b torchinductor_kim skim 1/2\x1b"
    expected = "<host>:12 <user>@<address> '.../x.py' .../b torchinductor_<user> skim 1/2?"
    assert report.anonymous({"lines": [said, 3]}) == {"lines": [expected, 3]}
