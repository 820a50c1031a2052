"""Trainers and fillers that strain the guard: guard_scenes.py SCENE FOLDER [NAME SIZE]

Each writes a journal in FOLDER, with a line for each step or operator.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from specinf.workloads.journal import Journal, exit_on_sigterm
from torch import nn


def join(folder):
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo")
    return Journal(folder / f"train-{dist.get_rank()}.jsonl")


class SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        x = x.clone()
        dist.all_reduce(x)
        return x

    @staticmethod
    def backward(context, gradient):
        return SumOverRanks.forward(context, gradient)


def tensor_parallel(folder):
    """Each rank holds half of every layer, so all its waits are transfers by Gloo's threads."""
    journal = join(folder)
    layers = nn.ModuleList(
        nn.Sequential(nn.LayerNorm(512), nn.Linear(512, 256), nn.GELU(), nn.Linear(256, 512))
        for _ in range(4)
    )
    optimizer = torch.optim.SGD(layers.parameters(), lr=1e-3)
    while True:
        x = torch.randn(512, 512)
        for layer in layers:
            x = x + SumOverRanks.apply(layer(x))
        x.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        journal.add()


def data_bound(folder):
    """Ranks that wait 30 ms for their data, and meet once in a step."""
    journal = join(folder)
    while True:
        x = torch.ones(128, 128)
        for _ in range(20):
            x = (x @ x).tanh()
        dist.all_reduce(x)
        time.sleep(0.03)
        journal.add()


def multiply(folder, name, size):
    x = torch.ones(int(size), int(size))
    product = torch.empty_like(x)
    journal = Journal(folder / f"fill-{name}.jsonl")
    while True:
        torch.mm(x, x, out=product)
        journal.add()


if __name__ == "__main__":
    exit_on_sigterm()
    torch.set_num_threads(1)
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
