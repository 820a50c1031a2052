"""A trainer and its fillers for the fault tests, and what they did, seen from outside specinf."""

import bisect
import collections
import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

from cuda_harness import Gpus
from harness import PROGRAMS, SPECINF, wait_until
from tenants import CUDA_TENANT, processes_on, state_of

AGAIN_AND_AGAIN = ("sh", "-c", 'while :; do "$@"; done', "sh")


def ungated(busy, launches):
    """The stretches of training, (start, end), in which one filler launched more than once.

    `launches` are (time, pid). One launch may have been admitted just before the stretch began.
    """
    launches = sorted(launches)
    found = []
    for start, end in busy:
        first, last = (bisect.bisect(launches, (time,)) for time in (start, end))
        counts = collections.Counter(pid for _, pid in launches[first:last])
        if max(counts.values(), default=0) > 1:
            found.append((start, end))
    return found


def sums(output):
    return re.findall(r"^sum (\S+)\n", output, re.MULTILINE)


def wait_for_progress(process, count=3):
    """Like `wait_for_steps`, without reading all that a long run has printed."""
    with process.out_path.open() as output:
        output.seek(0, os.SEEK_END)
        news = []

        def progressed():
            assert process.poll() is None, process.err
            news.append(output.read())
            return "".join(news).count("step\n") >= count

        wait_until(progressed, f"steps of {process.args}")


def agents_on(node):
    """The ids of the node's agents. `status` would start one, and so cure what is being tested."""
    found = []
    for pid, name in processes_on(node).items():
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if name == "specinf" and words[1:2] == [b"agent"]:
                found.append(pid)
    return found


def holds_claim(launcher, claimant):
    def claims(pid):
        found = set()
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if ".claim" in os.readlink(link):
                    found.add(link.stat().st_ino)
        return found

    return claims(launcher.pid) & claims(claimant.pid)


def move_to_small_disk(node):
    """Puts the run-time folder on a tmpfs of 64 KiB, and returns its root. None if not allowed.

    It is mounted in a private namespace, which others reach through /proc.
    """
    place = node.folder.parent
    script = 'mount -t tmpfs -o size=64k,nr_inodes=64,mode=700 small "$0" && echo ready && cat'
    unshare = ("unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []))
    holder = node.spawn(*unshare, "sh", "-c", script, place, stdin=subprocess.PIPE)
    wait_until(lambda: holder.out or holder.poll() is not None, "the mount")
    if not holder.out:
        return None
    disk = Path(f"/proc/{holder.pid}/root{place}")
    node.folder = disk / "run"
    node.env["SPECINF_DIR"] = str(node.folder)
    return disk


def fill_up(disk, with_files):
    """Takes every free block, or every free inode. `make_room` undoes it."""
    with contextlib.suppress(OSError):
        for number in range(1000):
            (disk / f"ballast{number}").write_bytes(b"" if with_files else bytes(1 << 20))
        raise AssertionError("the disk is not small")


def make_room(disk):
    for file in disk.glob("ballast*"):
        file.unlink()


class Rig:
    """Subclasses name the device and the program, and say when each tenant computed."""

    def __init__(self, node, **options):
        self.node = node
        self.options = options
        self.jobs = []

    def start(self, *words, around=(), **options):
        return self.node.spawn(*around, SPECINF, *words, **self.options, **options)

    def start_trainer(self, *flags, before=(), **options):
        train = ("train", "--device", self.device, "--max-slowdown", "20%", "--control-share", "0")
        return self.start(*train, *flags, "--", *before, *self.program, "train", **options)

    def start_filler(self, *flags, before=(), **options):
        offline = ("offline", "--device", self.device, "--gate-only", *flags, "--")
        self.jobs.append(self.start(*offline, *before, *self.program, "infer", **options))
        return self.jobs[-1]

    def filler_of(self, job):
        """The id of the job's present filler, if it lives."""
        last = job.out.rpartition("pid ")[2].partition("\n")[0]
        pid = int(last) if last.isdigit() else None
        return pid if pid in processes_on(self.node) and state_of(pid) else None

    def check_result(self, trainer):
        """Ends the training, and compares each step's result with a run without specinf."""
        trainer.terminate()
        assert trainer.wait(60) == 7, trainer.err
        found = sums(trainer.out)
        plain = self.node.spawn(*self.program, "rehearse", len(found), env=self.apart)
        assert found == sums(plain.finish(timeout=600))
        assert len(set(found)) > len(found) / 2 > 0
        return len(found)


class DriverRig(Rig):
    device = "cuda"
    program = (CUDA_TENANT,)
    respawning = AGAIN_AND_AGAIN

    def __init__(self, node, **settings):
        super().__init__(node)
        self.gpus = Gpus(node.logs, **settings)
        self.apart = {"TEST_DRIVER_STATE": "", "TEST_DRIVER_TIMELINE": ""}
        node.env.update(self.gpus.env)

    def activity(self, _trainer):
        rows = self.gpus.timeline(kind="compute")
        busy = [(row.enqueue, row.end) for row in rows if row.name == "train"]
        return busy, [(row.enqueue, row.pid) for row in rows if row.name != "train"]


class TorchRig(Rig):
    device = "cpu"
    program = (sys.executable, PROGRAMS / "torch_under_faults.py")
    respawning = ()
    apart = None

    def __init__(self, node):
        core = min(os.sched_getaffinity(0))
        super().__init__(node, preexec_fn=lambda: os.sched_setaffinity(0, {core}))

    def activity(self, trainer):
        def pairs(word, text):
            return [(int(a), int(b)) for a, b in re.findall(rf"{word} (\d+) (\d+)\n", text)]

        ran = pairs("ran", "".join(job.out for job in self.jobs))
        return pairs("busy", trainer.out), [(time, pid) for pid, time in ran]
