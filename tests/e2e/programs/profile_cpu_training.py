"""Profiles four steps of training with a slow data loader, into the file named."""

import sys
import time

import torch


class SlowSamples(torch.utils.data.Dataset):
    def __len__(self):
        return 5

    def __getitem__(self, index):
        time.sleep(0.04)
        return torch.ones(16)


model = torch.nn.Linear(16, 16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
with torch.profiler.profile(
    activities=[torch.profiler.ProfilerActivity.CPU],
    schedule=torch.profiler.schedule(wait=0, warmup=1, active=4, repeat=1),
    on_trace_ready=lambda done: done.export_chrome_trace(sys.argv[1]),
) as profiler:
    for batch in torch.utils.data.DataLoader(SlowSamples()):
        model(batch).sum().backward()
        time.sleep(0.01)
        optimizer.step()
        profiler.step()
