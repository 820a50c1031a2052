"""Launches COUNT kernels through NVIDIA's cuda-bindings, then stays until the file UNTIL exists."""

import ctypes
import sys
import time
from pathlib import Path

from cuda.bindings import driver


def checked(answer):
    code, *values = answer
    assert code == driver.CUresult.CUDA_SUCCESS, code
    return values[0] if values else None


count, until = int(sys.argv[1]), Path(sys.argv[2])
checked(driver.cuInit(0))
context = checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(0))))
checked(driver.cuCtxSetCurrent(context))
kernel = checked(driver.cuModuleGetFunction(checked(driver.cuModuleLoadData(b"\0")), b"infer"))
for _ in range(count):
    arguments = ((50_000,), (ctypes.c_uint64,))
    checked(driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0))
checked(driver.cuStreamSynchronize(0))
print("waiting", flush=True)
while not until.exists():
    time.sleep(0.02)
