"""PyTorch tenants for the fault test: torch_under_faults.py train | rehearse STEPS | infer

They print what `cuda-tenant` does in those modes, and the times at which they computed. The filler
is a child that is forked again whenever it dies, since importing PyTorch takes seconds.
"""

import itertools
import os
import signal
import sys
import time

import torch


def say(line):
    os.write(1, f"{line}\n".encode())


def train(steps, pause):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
    torch.manual_seed(1)
    layers = [torch.nn.Linear(256, 256), torch.nn.Tanh(), torch.nn.Linear(256, 256)]
    model = torch.nn.Sequential(*layers)
    for _ in steps:
        batch = torch.randn(512, 256)
        start = time.monotonic_ns()
        loss = (model(batch) - batch.roll(1, 1)).square().mean()
        loss.backward()
        with torch.no_grad():
            for weights in model.parameters():
                weights -= weights.grad
                weights.grad = None
        say(f"busy {start} {time.monotonic_ns()}\nsum {loss.item().hex()}\nstep")
        time.sleep(pause)


def infer():
    say(f"pid {os.getpid()}")
    x = torch.ones(128, 128)
    while True:
        x @ x
        say(f"ran {os.getpid()} {time.monotonic_ns()}\nstep")
        time.sleep(0.001)


torch.set_num_threads(1)
if sys.argv[1] == "train":
    train(itertools.count(), 0.04)
elif sys.argv[1] == "rehearse":
    train(range(int(sys.argv[2])), 0)
else:
    while os.fork():
        os.wait()
    infer()
