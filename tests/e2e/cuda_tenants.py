"""Runs the programs of the CUDA library's tests, as trainers and fillers on the test driver."""

import ctypes
import glob
import sys

import pytest
from cuda_harness import Gpus
from harness import BUILD, PROGRAMS, ROOT, wait_until

SHIM = BUILD / "lib" / "specinf" / "libspecinf_cuda.so"
TRAINER = ("train", "--device", "cuda", "--control-share", "0")
FILLER = ("offline", "--device", "cuda")
STANDALONE = (*FILLER, "--standalone")
# The test driver's faults, and what the library says of each.
FAULTS = {
    "marker-error": "refuses stream markers",
    "marker-lost": "did not reach host memory",
    "no-host-register": "cannot map host memory",
}


def real_driver_env():
    """Variables with which a process loads NVIDIA's own driver library. Skips if there is none."""
    folder = ROOT / ".deps" / "cuda-compat" / "cuda-compat"
    if glob.glob("/dev/nvidia[0-9]*"):
        return {}
    if not (folder / "libcuda.so.1").exists():
        pytest.skip(f"NVIDIA's libcuda.so.1 is neither installed nor in {folder}")
    return {"LD_LIBRARY_PATH": str(folder)}


def forbid_device_nodes():
    """A `preexec_fn`. As root, NVIDIA's cuInit would leave a /dev/nvidiactl behind, GPU or not."""
    drop_from_bounding_set, cap_mknod = 24, 27
    ctypes.CDLL(None).prctl(drop_from_bounding_set, cap_mknod, 0, 0, 0)


class Bench:
    """A node with stand-in GPUs. Programs that are told to stay do so until `stop` exists."""

    def __init__(self, node, **settings):
        self.node = node
        self.gpus = Gpus(node.logs, **settings)
        self.stop = node.logs / "stop"
        node.env.update(self.gpus.env, PYTHONPATH=str(ROOT / "python"))

    def start(self, role, program, *arguments, **options):
        command = (sys.executable, PROGRAMS / program, *arguments)
        return self.node.start(*role, "--", *command, **options)

    def scene(self, role, *arguments, **options):
        return self.start(role, "cuda_scenes.py", *arguments, **options)

    def waiting(self, process):
        wait_until(lambda: "waiting" in process.out or process.poll() is not None, "the program")
        assert process.poll() is None, process.err
        return process

    def expect_launches(self, role, counts):
        def found():
            return sorted(each["launches"] for each in self.node.tenants(role))

        try:
            wait_until(lambda: found() == counts, "the launches to be counted")
        except AssertionError:
            pytest.fail(f"status counts {found()}, not {counts}")

    def expect_in_status(self, words):
        wait_until(lambda: words in self.node.start("status").finish(), repr(words))

    def finish(self, *processes):
        self.stop.touch()
        for process in processes:
            process.finish()
