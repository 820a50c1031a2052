"""Reports what a driver does, through NVIDIA's bindings. Given a size, holds that much memory."""

import contextlib
import ctypes
import json
import signal
import sys
import time
import uuid

from cuda.bindings import driver as cu


def ok(result):
    assert result[0] == 0, result
    return result[1] if len(result) > 1 else None


ok(cu.cuInit(0))
ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
if sys.argv[1:]:
    print(ok(cu.cuMemAlloc(int(sys.argv[1]))), flush=True)
    signal.pause()

identities = [ok(cu.cuDeviceGetUuid(each)) for each in range(ok(cu.cuDeviceGetCount()))]
own_memory = ctypes.c_uint32()
report = {
    "uuids": [f"GPU-{uuid.UUID(bytes=each.bytes)}" for each in identities],
    "free": ok(cu.cuMemGetInfo()),
    "register": cu.cuMemHostRegister(ctypes.addressof(own_memory), 4, 0)[0],
    "exports_names": hasattr(ctypes.CDLL("libcuda.so.1"), "cuFuncGetName"),
    "name": None,
}
spin = ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(b"\0")), b"spin"))
with contextlib.suppress(RuntimeError):
    report["name"] = ok(cu.cuFuncGetName(spin)).decode()

word = ok(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP))
report["launched_ns"] = time.monotonic_ns()
ok(cu.cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, 0, ((5_000_000,), (ctypes.c_uint64,)), 0))
report["write"] = cu.cuStreamWriteValue32(0, word, 7, 0)[0]
ok(cu.cuStreamSynchronize(0))
report["synchronized_ns"] = time.monotonic_ns()
report["word"] = ctypes.c_uint32.from_address(word).value
print(json.dumps(report))
