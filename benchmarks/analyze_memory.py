"""The peak memory of `specinf analyze` on generated traces of 2 GB, fed through a pipe.

Memory follows the events that are kept, so the traces range from a profiler's usual mix to
nothing but the shortest kernels, or operators, that make sense.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
START = 1_700_000_000_000_000
TIMES = '"ts": %(time)d.125, "dur": 6.5'
HOST = '"pid": 4100, "tid": 4100, ' + TIMES
KERNEL = (
    '{"ph": "X", "cat": "kernel", "name": "%(name)s", "pid": 0, "tid": 7, '
    + TIMES
    + ', "args": {%(details)s"stream": 7, "correlation": %(index)d}},\n'
)
LAUNCH = (
    '{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", '
    + HOST
    + ', "args": {"External id": %(index)d, "cbid": 211, "correlation": %(index)d}},\n'
)
OPERATOR = (
    '{"ph": "X", "cat": "cpu_op", "name": "aten::add", '
    + HOST
    + ', "args": {"External id": %(index)d, "Ev Idx": %(index)d}},\n'
)
USUAL = {
    "name": "void at::native::vectorized_elementwise_kernel<4, at::native::AddFunctor<float>>(int)",
    "details": '"device": 0, "shared memory": 0, "grid": [98, 1, 1], "block": [128, 1, 1], ',
}
SHAPES = {
    "usual mix": (OPERATOR * 3 + LAUNCH + KERNEL, USUAL),
    "bare kernels": (KERNEL, {"name": "gemm", "details": ""}),
    "CPU operators": (OPERATOR, {}),
}


def measure(program: Path, template: str, fixed: dict[str, str], size: int) -> str:
    command = [program, "analyze", "/dev/stdin", "--json"]
    start = time.perf_counter()
    reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert reader.stdin and reader.stdout
    written, count, batch = reader.stdin.write("["), 0, 5000
    while written < size:
        indices = range(count, count + batch)
        events = (template % {**fixed, "index": i, "time": START + 10 * i} for i in indices)
        written += reader.stdin.write("".join(events))
        count += batch
    reader.stdin.write("{}]")
    reader.stdin.close()
    kernels = json.load(reader.stdout)["ranks"][0]["kernels"]
    assert kernels == count, f"{kernels} kernels were found of {count}"
    _, _, usage = os.wait4(reader.pid, 0)
    return (
        f"{written / 1e9:.1f} GB, {kernels:,} kernels: peak {usage.ru_maxrss * 1024 / 1e6:.0f} MB, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU in {time.perf_counter() - start:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--specinf", type=Path, default=ROOT / "build/main/bin/specinf")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--shape", choices=SHAPES, action="append")
    options = parser.parse_args()
    for shape in options.shape or SHAPES:
        result = measure(options.specinf, *SHAPES[shape], int(options.gigabytes * 1e9))
        print(f"{shape}: {result}", flush=True)


if __name__ == "__main__":
    main()
