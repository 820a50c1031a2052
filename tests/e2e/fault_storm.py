"""Makes faults at random moments, in bursts, on processes and a folder that the test has made."""

import collections
import contextlib
import os
import random
import shutil
import signal
import socket
import struct
import time
from pathlib import Path

from fault_rigs import agents_on, fill_up, holds_claim, make_room, wait_for_progress
from harness import TESTING, wait_until
from tenants import state_of, wait_for_output

OTHER_VERSION = TESTING / "libother_version.so"
AS_OTHER_VERSION = ("sh", "-c", 'LD_PRELOAD="$LD_PRELOAD:$0" exec "$@"', OTHER_VERSION)
# For this long, fillers go on following the last orders of an agent that has stopped.
LEASE = 1.0

ANY_RIG = (
    "kill_filler",
    "stop_filler",
    "kill_agent",
    "stop_agent",
    "spoil_board",
    "spoil_socket",
    "delete_folder",
    "delete_file",
    "fill_folder",
    "other_agent",
)
# These start new programs, which is quick on the test driver.
DRIVER_ONLY = ("kill_launcher", "other_trainer", "other_filler")
# While these last, nothing can be asked of the agent.
OUTAGES = {"kill_agent", "stop_agent", "delete_folder", "delete_file", "other_agent"}


def signal_if_alive(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
        return True
    return False


class Storm:
    """Each kind of fault is a method, which returns whether it found something to strike."""

    def __init__(self, rig, disk, kinds, seed):
        self.rig, self.node, self.disk = rig, rig.node, disk
        self.kinds = [kind for kind in kinds if disk or kind != "fill_folder"]
        self.dice = random.Random(seed)
        self.made = collections.Counter()
        self.burst, self.stopped_fillers, self.stopped_agents, self.visitors = [], [], [], []
        self.trainer = rig.start_trainer()
        self.steady = [rig.start_filler(before=rig.respawning) for _ in range(2)]
        self.restarting = [rig.start_filler("--restart")] if "kill_launcher" in kinds else []
        for job in self.steady + self.restarting:
            wait_for_progress(job)

    def run(self, count, longest_burst):
        """Deals the kinds like cards, so that even a short run has them all."""
        deck = []
        while self.made.total() < count:
            for _ in range(min(self.dice.randint(1, longest_burst), count - self.made.total())):
                deck = deck or self.dice.sample(self.kinds, len(self.kinds))
                time.sleep(self.dice.uniform(0, self.dice.choice([0.002, 0.05, 0.3])))
                kind = deck.pop()
                if not getattr(self, kind)():
                    deck.append(kind)
                    break
                self.made[kind] += 1
                self.burst.append(kind)
            print(time.monotonic_ns(), *self.burst)
            self.await_recovery()
        for job in self.restarting:
            wait_for_progress(job)

    def await_recovery(self):
        """The test frees the disk and ends its visitors. The rest is up to specinf."""
        wait_for_progress(self.trainer)
        for visitor, must_run in self.visitors:
            if must_run:
                wait_for_progress(visitor, 8)
            else:
                assert "step" not in visitor.out, "a filler of another version ran"
            visitor.kill()
            visitor.wait()
        if self.disk:
            make_room(self.disk)
        if self.stopped_agents:
            time.sleep(LEASE)
        wait_until(self.running_agents, "a new agent")
        for job in self.steady:
            if self.rig.filler_of(job) not in self.stopped_fillers:
                wait_for_progress(job)
        for pid in self.stopped_fillers + self.stopped_agents:
            signal_if_alive(pid, signal.SIGCONT)
        wait_until(lambda: len(agents_on(self.node)) == 1, "the old agents to leave")
        if any(job.poll() is not None for job in self.restarting):
            # A job that starts when no agent can be had ends with an error.
            assert "kill_launcher" in self.burst, self.restarting[0].err
            self.kill_launcher()
        for job in self.steady:
            wait_for_progress(job)
        self.burst, self.stopped_fillers, self.stopped_agents, self.visitors = [], [], [], []

    def running_agents(self):
        return [pid for pid in agents_on(self.node) if state_of(pid) != "T"]

    def some_filler(self):
        pids = [self.rig.filler_of(job) for job in self.steady + self.restarting]
        pids = [pid for pid in pids if pid and pid not in self.stopped_fillers]
        return self.dice.choice(pids) if pids else None

    def stop(self, pid, stopped):
        """For a moment, or until specinf has got over it."""
        if not pid or not signal_if_alive(pid, signal.SIGSTOP):
            return False
        if self.dice.random() < 0.5:
            stopped.append(pid)
        else:
            time.sleep(self.dice.uniform(0, 0.3))
            signal_if_alive(pid, signal.SIGCONT)
        return True

    def kill_filler(self):
        return (pid := self.some_filler()) and signal_if_alive(pid, signal.SIGKILL)

    def stop_filler(self):
        return self.stop(self.some_filler(), self.stopped_fillers)

    def kill_launcher(self):
        old = self.restarting.pop()
        old.kill()
        old.wait()
        self.restarting.append(self.rig.start_filler("--restart"))
        return True

    def kill_agent(self):
        return any([signal_if_alive(pid, signal.SIGKILL) for pid in self.running_agents()])

    def stop_agent(self):
        return self.stop(next(iter(self.running_agents()), None), self.stopped_agents)

    def noise(self, size):
        return self.dice.choice([bytes(size), b"\xff" * size, *[self.dice.randbytes(size)] * 3])

    def spoil_board(self):
        """As a wild pointer in the filler would. It may then be stopped, with its board spoilt."""
        pid = self.some_filler()
        with contextlib.suppress(OSError, StopIteration):
            lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
            own = next(line for line in lines if "specinf-board" in line and " rw-s " in line)
            # The file is shorter than its page.
            size = max(
                link.stat().st_size
                for link in Path(f"/proc/{pid}/fd").iterdir()
                if "specinf-board" in os.readlink(link)
            )
            start = self.dice.choice([0, self.dice.randrange(size)])
            length = self.dice.choice([size - start, self.dice.randint(1, size - start)])
            with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
                memory.seek(int(own.partition("-")[0], 16) + start)
                memory.write(self.noise(length))
            if self.dice.random() < 0.3 and signal_if_alive(pid, signal.SIGSTOP):
                self.stopped_fillers.append(pid)
            return True
        return False

    def spoil_socket(self):
        """Noise, some behind a plausible head and some with descriptors, or nothing at all."""
        with contextlib.suppress(OSError), open(os.devnull) as useless:
            for _ in range(self.dice.randint(1, 20)):
                with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
                    line.setblocking(False)
                    line.connect(str(self.node.folder / "agent.sock"))
                    head = struct.pack("II", self.dice.randint(1, 3), self.dice.randrange(8))
                    body = self.noise(self.dice.choice([1, 9, 300, 10_000, 40_000]))
                    words = self.dice.choice([b"", body, head + body])
                    socket.send_fds(line, [words], [useless.fileno()] * self.dice.randint(1, 40))
            return True
        return False

    def delete_folder(self):
        existed = self.node.folder.exists()
        shutil.rmtree(self.node.folder, ignore_errors=True)
        return existed

    def delete_file(self):
        with contextlib.suppress(OSError, IndexError):
            self.dice.choice(sorted(self.node.folder.iterdir())).unlink()
            return True
        return False

    def fill_folder(self):
        fill_up(self.disk, with_files=self.dice.random() < 0.5)
        return True

    def other_agent(self):
        if not self.kill_agent():
            return False
        self.node.start("agent", env=self.node.preloading(OTHER_VERSION))
        return True

    def other_trainer(self):
        """It cannot attach, so only its claim keeps fillers off, through the faults that follow."""
        if OUTAGES.intersection(self.burst):
            return False
        visitor = self.rig.start_trainer(before=AS_OTHER_VERSION)
        wait_for_output(visitor, "another specinf version")
        wait_until(lambda: all(holds_claim(job, visitor) for job in self.steady), "the claim")
        self.visitors.append((visitor, True))
        return True

    def other_filler(self):
        if OUTAGES.intersection(self.burst) or self.visitors:
            return False
        visitor = self.rig.start_filler(before=AS_OTHER_VERSION)
        wait_for_output(visitor, "another specinf version")
        self.visitors.append((visitor, False))
        return True
