"""The test driver between processes, and the player on it."""

import json
import shutil
import signal
import subprocess
import sys
from itertools import pairwise

import pytest
from cuda_harness import PLAYER, Gpus, device_uuid, write_trace
from harness import PROGRAMS, wait_until

MS = 1_000_000
DATA_PARALLEL = [
    ("backward", 7, 0, 0, 4),
    ("ncclDevKernel_AllReduce", 9, 0.1, 4, 5),
    ("update", 7, 0.2, 9, 1),
]


@pytest.fixture
def busy_trace(tmp_path):
    return write_trace(tmp_path / "busy.json", [("gemm", 7, 0, 0, 100)], step_ms=100)


def probe(node, gpus, *arguments, **env):
    program = [sys.executable, PROGRAMS / "driver_probe.py", *arguments]
    return node.spawn(*program, env={**gpus.env, **env})


def report_of(node, gpus, **env):
    return json.loads(probe(node, gpus, **env).finish())


def test_cuda_bindings_launch_and_the_timeline_says_so(node, tmp_path):
    gpus = Gpus(tmp_path, devices=3)
    report = report_of(node, gpus, CUDA_VISIBLE_DEVICES=f"{device_uuid(2)[:12]},0,9,1")
    assert report["uuids"] == [device_uuid(2), device_uuid(0)]
    assert (report["name"], report["register"], report["write"], report["word"]) == (
        "spin",
        0,
        0,
        7,
    )
    (kernel,) = gpus.timeline(kind="compute")
    assert (kernel.device, kernel.name, kernel.end - kernel.start) == (2, "spin", 5 * MS)
    assert report["launched_ns"] <= kernel.enqueue <= kernel.end <= report["synchronized_ns"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"faults": "marker-error"}, {"write": 801, "word": 0}),
        ({"faults": "marker-lost"}, {"write": 0, "word": 0}),
        ({"faults": "no-host-register"}, {"register": 801, "word": 7}),
        ({"old": True}, {"name": None, "exports_names": False, "word": 7}),
    ],
)
def test_faults_can_be_switched_on(node, tmp_path, settings, expected):
    report = report_of(node, Gpus(tmp_path, **settings))
    assert {key: report[key] for key in expected} == expected


def test_a_bad_setting_is_named(node, tmp_path, busy_trace):
    player = node.spawn(PLAYER, busy_trace, env=Gpus(tmp_path, faults="gremlins").env)
    assert player.wait(60) == 1
    assert "TEST_DRIVER_FAULTS" in player.err


def test_memory_is_shared_and_a_killed_process_gives_it_back(node, tmp_path):
    gpus = Gpus(tmp_path, memory_mib=100)
    holder = probe(node, gpus, 60 << 20)
    wait_until(lambda: holder.out, "the allocation")
    assert report_of(node, gpus)["free"] == 40 << 20
    holder.kill()
    holder.wait()
    assert report_of(node, gpus)["free"] == 100 << 20


@pytest.mark.parametrize("sharing", ["timeslice", "overlap"])
def test_two_processes_take_turns_or_overlap(node, tmp_path, busy_trace, sharing):
    gpus = Gpus(tmp_path, sharing=sharing)
    rival = node.spawn(PLAYER, busy_trace, "--ahead", env=gpus.env)
    wait_until(gpus.timeline, "the rival's first kernel")
    player = node.spawn(PLAYER, busy_trace, "--steps", 3, env=gpus.env)
    player.finish()
    assert rival.poll() is None
    longest = max(each.end - each.start for each in gpus.timeline(player.pid))
    assert longest > 105 * MS if sharing == "timeslice" else longest == 100 * MS


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_stopped_process_does_not_keep_the_device(node, tmp_path, busy_trace, ending):
    gpus = Gpus(tmp_path)
    rival = node.spawn(PLAYER, busy_trace, "--ahead", env=gpus.env)
    wait_until(gpus.timeline, "the rival's first kernel")
    rival.send_signal(ending)
    player = node.spawn(PLAYER, busy_trace, "--steps", 2, env=gpus.env)
    player.finish()
    rival.kill()
    last = gpus.timeline(player.pid)[-1]
    assert last.end - last.start == 100 * MS


def test_the_player_keeps_waits_and_host_gaps(node, tmp_path):
    gpus = Gpus(tmp_path)
    trace = write_trace(tmp_path / "trace.json", DATA_PARALLEL, step_ms=20)
    played = json.loads(node.spawn(PLAYER, trace, "--steps", 5, "--slow", 2, env=gpus.env).finish())
    assert (played["steps"], played["launches"], played["planned_seconds"]) == (5, 15, 0.2)
    kernels = gpus.timeline()
    assert [each.name for each in kernels] == [
        "backward_0",
        "ncclDevKernel_AllReduce_1",
        "update_2",
    ] * 5
    assert all(first.end <= second.start for first, second in pairwise(kernels))
    assert all(end - start >= 40 * MS for start, end in pairwise(played["step_ends_ns"]))


def test_with_the_host_ahead_the_device_alone_makes_the_gaps(node, tmp_path):
    gpus = Gpus(tmp_path)
    trace = write_trace(tmp_path / "trace.json", DATA_PARALLEL, step_ms=20)
    node.spawn(PLAYER, trace, "--steps", 4, "--slow", 20, "--ahead", env=gpus.env).finish()
    firsts = [each for each in gpus.timeline() if each.name == "backward_0"]
    assert [second.start - first.start for first, second in pairwise(firsts)] == [400 * MS] * 3
    assert firsts[3].enqueue < firsts[2].start


def test_the_players_code_assembles_for_a_gpu(node, tmp_path, traces):
    assembler = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")
    if not assembler:
        pytest.skip("NVIDIA's ptxas is not installed")
    trace = traces / "training" / "ddp-mi300x" / "rank0.json.gz"
    code = tmp_path / "kernels.ptx"
    code.write_text(node.spawn(PLAYER, trace, "--ptx", env=Gpus(tmp_path).env).finish())
    subprocess.run([assembler, "-arch=sm_80", code, "-o", tmp_path / "kernels.cubin"], check=True)


def test_the_player_refuses_a_missing_trace(node, tmp_path):
    player = node.spawn(PLAYER, tmp_path / "absent.json", env=Gpus(tmp_path).env)
    assert player.wait(60) == 2
    assert "absent.json" in player.err
