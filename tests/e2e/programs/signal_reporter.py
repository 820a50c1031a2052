"""Prints each signal that it gets and the first line typed on its terminal, until SIGUSR2."""

import os
import select
import signal

REPORTED = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGWINCH", "SIGCONT", "SIGUSR2"]


def report(line):
    """In one write: a shell's prompt could land between the two that `print` makes."""
    os.write(1, f"{line}\n".encode())


# Python merges repeats of a signal before it runs a handler; this pipe gets a byte for each.
arrivals, wake = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(wake)
for name in REPORTED:
    signal.signal(signal.Signals[name], lambda *_: None)
report(f"pid {os.getpid()}")
sources = [arrivals, 0] if os.isatty(0) else [arrivals]
while True:
    for source in select.select(sources, [], [])[0]:
        if source == 0:
            report(f"read {os.read(0, 100).decode().strip()}")
            sources.remove(0)
        elif (number := os.read(arrivals, 1)[0]) == signal.SIGUSR2:
            raise SystemExit(3)
        else:
            report(f"got {signal.Signals(number).name}")
