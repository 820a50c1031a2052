"""Probe: the 48 ways to reach a launch. 4 calls, 6 ways to resolve them, 2 default streams."""

import ctypes
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from specinf.gpu_check.driver import Driver, DriverError, Gpu, invoke, parameters
from specinf.gpu_check.probe import Figures, own_launches

CALLS = ("cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel", "cuGraphLaunch")
PER_THREAD_FLAG = 2
OLD_RESOLVER, NEW_RESOLVER = 11030, 12000

Resolve = Callable[[str, bool], int]


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def function_at(address: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int)(address)


def export_name(call: str, per_thread: bool) -> str:
    return call + "_ptsz" if per_thread else call


def ask(resolver: Any, name: str, version: int, flags: int = 0) -> int:
    """The old resolver has no last argument, and does not mind getting one."""
    found = ctypes.c_uint64()
    if code := invoke(resolver, name.encode(), ctypes.byref(found), version, flags, None):
        raise DriverError(f"cuGetProcAddress({name})", code)
    return found.value


def ways_to_resolve(driver: Driver, shim: Path) -> dict[str, Resolve]:
    bound = ctypes.CDLL(str(shim.with_name("libspecinf_linked_routes.so"))).specinf_bound_address
    bound.restype = ctypes.c_uint64
    old, new = driver.library.cuGetProcAddress, driver.library.cuGetProcAddress_v2

    def through(resolver: Any) -> Resolve:
        return lambda call, own: ask(resolver, call, NEW_RESOLVER, PER_THREAD_FLAG * own)

    def resolved(version: int) -> Resolve:
        return through(function_at(ask(new, "cuGetProcAddress", version)))

    return {
        "linked": lambda call, own: bound(export_name(call, own).encode()),
        "dlsym": lambda call, own: address_of(driver.library[export_name(call, own)]),
        "cuGetProcAddress": through(old),
        "cuGetProcAddress_v2": through(new),
        "resolved cuGetProcAddress": resolved(OLD_RESOLVER),
        "resolved cuGetProcAddress_v2": resolved(NEW_RESOLVER),
    }


def launch_by(routes: list[tuple[str, int]]) -> None:
    gpu = Gpu()
    stream = gpu.stream()
    with gpu.capture(stream) as graph:
        gpu.launch(gpu.compute, stream, 1000)
    shape, values = (1, 1, 1, 1, 1, 1, 0), parameters(1000)
    arguments = {
        "cuLaunchKernel": (gpu.compute, *shape, None, values, None),
        "cuLaunchKernelEx": (struct.pack("7IPPI4x", *shape, 0, 0, 0), gpu.compute, values, None),
        "cuLaunchCooperativeKernel": (gpu.compute, *shape, None, values),
        "cuGraphLaunch": (graph.executable, None),
    }
    for call, address in routes:
        if code := invoke(function_at(address), *arguments[call]):
            raise DriverError(call, code)
    gpu.call("cuCtxSynchronize")


def survey(shim: str, launch: bool) -> Figures:
    """With `launch`, it also launches once by each route, and asks how many were counted."""
    wrappers = ctypes.CDLL(shim)
    routes, missed = [], []
    for way, resolve in ways_to_resolve(Driver(), Path(shim)).items():
        for call in CALLS:
            for per_thread in (False, True):
                name = export_name(call, per_thread)
                routes.append((call, address := resolve(call, per_thread)))
                if address != address_of(wrappers[name]):
                    missed.append(f"{name} by {way}")
    figures = {"routes": len(routes), "wrapped": len(routes) - len(missed), "missed": missed}
    if launch:
        launch_by(routes)
        figures["launches_counted"] = own_launches(len(routes))
    return figures
