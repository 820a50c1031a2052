"""A PyTorch loop that prints a line for each step, and exits with 7 on SIGINT or SIGTERM.

With the argument "bubbles" it sleeps between steps, as a trainer that waits for data.
"""

import os
import signal
import sys
import time

import torch


def say(line):
    os.write(1, f"{line}\n".encode())


def leave(number, _frame):
    say(f"handled {number}")
    os._exit(7)


signal.signal(signal.SIGINT, leave)
signal.signal(signal.SIGTERM, leave)
torch.set_num_threads(1)
say(f"pid {os.getpid()}")
while True:
    x = torch.ones(128, 128)
    for _ in range(20):
        x = (x @ x).tanh()
    if "bubbles" in sys.argv:
        time.sleep(0.05)
    say("step")
