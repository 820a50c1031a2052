"""Data-parallel training that waits for its data."""

import itertools
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
print(f"rank {dist.get_rank()} of {dist.get_world_size()} ranks", flush=True)
weights = torch.ones(256, 256, requires_grad=True)
for _ in itertools.count():
    time.sleep(0.1)
    (torch.ones(64, 256) @ weights).sum().backward()
    dist.all_reduce(weights.grad)
    weights.grad = None
