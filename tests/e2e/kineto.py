"""Writes small profiler traces for the tests. Times are microseconds."""

import json
import subprocess

from harness import SPECINF

START = 1_700_000_000_000_000
GIB = 1 << 30


def host_range(name, start, length, category="user_annotation", **args):
    times = {"ts": START + start, "dur": length}
    return {"ph": "X", "cat": category, "name": name, "pid": 41, "tid": 41, **times, "args": args}


def kernel(name, start, length, correlation=0, stream=7):
    geometry = {"grid": [8, 4, 1], "block": [128, 1, 1]}
    event = host_range(name, start, length, "kernel", stream=stream, correlation=correlation)
    return {**event, "pid": 0, "tid": stream, "args": {**event["args"], **geometry}}


def training(steps=4, loader=0, communication=6000, host=2000, name="gemm"):
    """A step: wait for a batch, compute 4 ms, all-reduce, compute 2 ms, and wait for the host."""
    events = []
    period = loader + 6000 + communication + host
    for step in range(steps):
        now = step * period
        events.append(host_range(f"ProfilerStep#{step}", now, period))
        events.append(host_range("enumerate(DataLoader)#_Iter.__next__", now, loader))
        now += loader
        for each, length, stream in (
            (name, 4000, 7),
            ("ncclDevKernel_AllReduce", communication, 20),
            ("adam", 2000, 7),
        ):
            call = len(events)
            events.append(host_range("cudaLaunchKernel", now, 5, "cuda_runtime", correlation=call))
            events.append(kernel(each, now, length, call, stream))
            now += length
    return {
        "deviceProperties": [{"id": 0, "name": "Test GPU", "totalGlobalMem": 80 * GIB}],
        "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 8},
        "traceEvents": events,
    }


def as_bytes(document):
    return json.dumps(document, indent=1).encode()


def save(path, content):
    path.write_bytes(content if isinstance(content, bytes) else as_bytes(content))
    return path


def run_analyze(*arguments, **options):
    command = [SPECINF, "analyze", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=False, **options)


def analyze_text(*arguments, **options):
    done = run_analyze(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def analyze(*arguments, **options):
    return json.loads(analyze_text(*arguments, "--json", **options))
