"""The streams and collectives of one pipeline stage of Megatron-Core 0.16, as spin kernels.

Each process group has a stream of its own, which waits for the compute stream before a collective.
"""

import sys
import time

from specinf.gpu_check.driver import MS, Gpu

gpu = Gpu()
main, tensor_group, pipeline_group, data_group = (gpu.stream() for _ in range(4))
event = gpu.event()


def compute():
    gpu.launch(gpu.compute, main, 20 * MS)


def begin_collective(group, length):
    gpu.follow(group, main, event)
    gpu.launch(gpu.communication, group, length * MS)


def wait_for(group):
    gpu.follow(main, group, event)


def exchange_with_neighbour():
    """Batched sends and receives end in a wait for the whole device (batch_p2p_sync)."""
    begin_collective(pipeline_group, 40)
    wait_for(pipeline_group)
    gpu.call("cuCtxSynchronize")


def forward():
    """A row-parallel layer's all-reduce has nothing to hide behind."""
    compute()
    begin_collective(tensor_group, 20)
    wait_for(tensor_group)
    compute()


def backward():
    """The input's gradient is reduced beside the weight's, and so is all but the last bucket."""
    for _ in range(2):
        compute()
        begin_collective(tensor_group, 15)
        compute()
        wait_for(tensor_group)
        begin_collective(data_group, 30)


for _ in range(int(sys.argv[1])):
    exchange_with_neighbour()
    forward()
    exchange_with_neighbour()
    backward()
    wait_for(data_group)
    compute()
gpu.call("cuCtxSynchronize")
time.sleep(0.3)
