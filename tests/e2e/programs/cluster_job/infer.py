"""Inference without end."""

import torch

torch.set_num_threads(1)
weights = torch.ones(128, 128)
while True:
    torch.relu(weights @ weights)
