"""profiled.py FOLDER MODULE ARGUMENT...: runs an example workload on one core under PyTorch's
profiler, and writes FOLDER/RANK.trace.json. A line of its journal ends a step."""

import importlib
import os
import sys
from pathlib import Path

import torch
from specinf.workloads.journal import Journal

folder, rank = Path(sys.argv[1]), int(os.environ.get("RANK", 0))
workload = importlib.import_module(sys.argv[2])
del sys.argv[1:3]
os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
write_line = Journal.add

with torch.profiler.profile(
    activities=[torch.profiler.ProfilerActivity.CPU],
    schedule=torch.profiler.schedule(wait=8, warmup=2, active=12, repeat=1),
    on_trace_ready=lambda done: done.export_chrome_trace(str(folder / f"{rank}.trace.json")),
) as profiler:

    def end_step(journal: Journal, **fields: object) -> None:
        write_line(journal, **fields)
        profiler.step()

    Journal.add = end_step
    workload.main()
