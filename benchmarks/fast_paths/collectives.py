"""A GPU trainer whose host is a step ahead: 10 ms of compute, then a collective of 30 ms."""

import itertools

from specinf.gpu_check.driver import MS, Gpu

gpu = Gpu()
stream = gpu.stream()
for before, step_end in itertools.pairwise(itertools.cycle((gpu.event(), gpu.event()))):
    gpu.launch(gpu.compute, stream, 10 * MS)
    gpu.launch(gpu.communication, stream, 30 * MS)
    gpu.record(step_end, stream)
    gpu.call("cuEventSynchronize", before)
