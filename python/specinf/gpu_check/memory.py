"""Every way to allocate device memory, and a probe of a filler's cap."""

import ctypes
import functools
import struct
from collections.abc import Callable

from specinf.gpu_check.driver import DriverError, Gpu, invoke
from specinf.gpu_check.probe import Figures

MIB = 1 << 20
OUT_OF_MEMORY = 2
ROW = 1 << 16  # Bytes, in the routes that take a shape.
FLOAT = 0x20
SIZE = 8  # Of a handle or a size_t.

Free = Callable[[], None]


def on_device(device: int, length: int) -> "ctypes.Array[ctypes.c_char]":
    """The properties of a pool or of physical memory: pinned, on that device."""
    return ctypes.create_string_buffer(struct.pack("4i", 1, 0, 1, device), length)


class Allocator:
    """Each route takes a multiple of 2 MiB, and returns what frees it or raises DriverError."""

    ROUTES = (
        "plain",
        "managed",
        "pitched",
        "array",
        "array_3d",
        "mipmapped",
        "stream_ordered",
        "own_pool",
        "physical",
        "mapped",
        "graph",
    )

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._stream = gpu.stream()

    def take(self, route: str, size: int) -> Free:
        free: Free = getattr(self, route)(size)
        return free

    def attempt(self, route: str, size: int) -> tuple[int, Free | None]:
        try:
            return 0, self.take(route, size)
        except DriverError as error:
            return error.code, None

    def free_and_total(self) -> tuple[int, int]:
        total = ctypes.c_size_t()
        return self.gpu.get("cuMemGetInfo_v2", ctypes.byref(total)), total.value

    def _pair(self, free: str, create: str, *arguments: object) -> Free:
        return functools.partial(self.gpu.call, free, self.gpu.get(create, *arguments))

    def plain(self, size: int) -> Free:
        return self._pair("cuMemFree_v2", "cuMemAlloc_v2", size)

    def managed(self, size: int) -> Free:
        return self._pair("cuMemFree_v2", "cuMemAllocManaged", size, 1)

    def pitched(self, size: int) -> Free:
        pitch = ctypes.byref(ctypes.c_size_t())
        return self._pair("cuMemFree_v2", "cuMemAllocPitch_v2", pitch, ROW, size // ROW, 4)

    def array(self, size: int) -> Free:
        shape = struct.pack("2N2I", ROW // 4, size // ROW, FLOAT, 1)
        return self._pair("cuArrayDestroy", "cuArrayCreate_v2", shape)

    def _volume(self, size: int) -> bytes:
        return struct.pack("3N4I", 1024, 512, size // (2 * MIB), FLOAT, 1, 0, 0)

    def array_3d(self, size: int) -> Free:
        return self._pair("cuArrayDestroy", "cuArray3DCreate_v2", self._volume(size))

    def mipmapped(self, size: int) -> Free:
        return self._pair(
            "cuMipmappedArrayDestroy", "cuMipmappedArrayCreate", self._volume(size), 1
        )

    def _free_in_order(self, address: int) -> None:
        self.gpu.call("cuMemFreeAsync", address, self._stream)
        self.gpu.finish(self._stream)

    def stream_ordered(self, size: int) -> Free:
        address = self.gpu.get("cuMemAllocAsync", size, self._stream)
        return functools.partial(self._free_in_order, address)

    def own_pool(self, size: int) -> Free:
        pool = self.gpu.get("cuMemPoolCreate", on_device(self.gpu.device, 11 * SIZE))
        try:
            address = self.gpu.get("cuMemAllocFromPoolAsync", size, pool, self._stream)
        finally:
            self.gpu.call("cuMemPoolDestroy", pool)  # It lasts until its pointer is freed.
        return functools.partial(self._free_in_order, address)

    def _handle(self, size: int) -> int:
        return self.gpu.get("cuMemCreate", size, on_device(self.gpu.device, 4 * SIZE), 0)

    def physical(self, size: int) -> Free:
        return functools.partial(self.gpu.call, "cuMemRelease", self._handle(size))

    def mapped(self, size: int) -> Free:
        """The handle is released at once, so only the mapping holds the memory."""
        handle = self._handle(size)
        address = self.gpu.get("cuMemAddressReserve", size, 0, 0, 0)
        self.gpu.call("cuMemMap", address, size, 0, handle, 0)
        self.gpu.call("cuMemRelease", handle)

        def free() -> None:
            self.gpu.call("cuMemUnmap", address, size)
            self.gpu.call("cuMemAddressFree", address, size)

        return free

    def graph(self, size: int) -> Free:
        with self.gpu.capture(self._stream) as graph:
            address = self.gpu.get("cuMemAllocAsync", size, self._stream)
            self.gpu.call("cuMemFreeAsync", address, self._stream)
        self.gpu.call("cuGraphLaunch", graph.executable, self._stream)
        self.gpu.finish(self._stream)

        def free() -> None:
            self.gpu.call("cuGraphExecDestroy", graph.executable)
            self.gpu.call("cuGraphDestroy", graph.source)
            self.gpu.call("cuDeviceGraphMemTrim", self.gpu.device)

        return free


def nvml_totals(gpu: Gpu) -> list[int] | None:
    """The device's size by both versions of NVML's call. None without NVML, or under MIG."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    uuid, device = ctypes.create_string_buffer(16), ctypes.c_uint64()
    gpu.call("cuDeviceGetUuid_v2", uuid, gpu.device)
    parts = (
        uuid.raw[start:end].hex() for start, end in ((0, 4), (4, 6), (6, 8), (8, 10), (10, 16))
    )
    name = "-".join(("GPU", *parts)).encode()
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByUUID(name, ctypes.byref(device)):
        return None
    first, second = (ctypes.c_uint64 * 3)(), (ctypes.c_uint64 * 5)(5 * SIZE | 2 << 24)
    invoke(nvml.nvmlDeviceGetMemoryInfo, device, first)
    invoke(nvml.nvmlDeviceGetMemoryInfo_v2, device, second)
    return [first[0], second[1]]


def under_cap(fits_mib: int) -> Figures:
    """By each route, takes that much, tries for as much again, and frees it."""
    gpu = Gpu()
    allocator = Allocator(gpu)
    free, total = allocator.free_and_total()
    routes = {}
    for route in Allocator.ROUTES:
        first, release = allocator.attempt(route, fits_mib * MIB)
        taken = free - allocator.free_and_total()[0]
        second, surplus = allocator.attempt(route, fits_mib * MIB)
        for each in filter(None, (surplus, release)):
            each()
        kept = free - allocator.free_and_total()[0]
        routes[route] = {"codes": [first, second], "mib": taken // MIB, "kept_mib": kept // MIB}
    sizes = [total, gpu.get("cuDeviceTotalMem_v2", gpu.device), *(nvml_totals(gpu) or [])]
    return {"sizes_mib": [each // MIB for each in sizes], "routes": routes}
