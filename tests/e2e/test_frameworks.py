"""The examples, unmodified, on two CPU cores: each gives the same numbers with and without
specinf, and its bubbles are filled."""

import importlib.util
import os
import re
import sys

import pytest
from harness import ROOT, wait_until
from main_job import needs_two_cores

pytestmark = [pytest.mark.frameworks, needs_two_cores, pytest.mark.timeout(1800)]

EXAMPLES = ROOT / "examples"
OLDEST_TORCH = ROOT / ".deps" / "oldest-torch" / "bin" / "python"
STEPS, BATCHES = 12, 4
PATIENCE = 900
outputs_alone = {}


def on_two_cores():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def printed(process, word):
    return re.findall(rf"^{word} (\S+)\n", process.out, re.MULTILINE)


def check(node, python, program, model, threads=1):
    script, *arguments = program.split()
    torchrun = (python, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2")
    training = (*torchrun, EXAMPLES / "training" / script, *arguments)
    inference = (python, EXAMPLES / "inference" / "infer.py", model)
    node.env |= {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    node.env["PATH"] = f"{os.path.dirname(python)}:{node.env['PATH']}"
    ranks = {"env": {"OMP_NUM_THREADS": str(threads)}, "preexec_fn": on_two_cores}

    alone = node.spawn(*training, "--steps", STEPS, **ranks)
    alone.finish(PATIENCE)
    if (python, model) not in outputs_alone:
        plain = node.spawn(*inference, "--batches", BATCHES)
        plain.finish(PATIENCE)
        outputs_alone[python, model] = printed(plain, "sum")

    # No test may depend on what a noisy machine does to the slowdown budget.
    train = ("train", "--pin", "--control-share", "0", "--max-slowdown", "50%", "--")
    trainer = node.start(*train, *training, **ranks)
    first_core = ("taskset", "-c", min(os.sched_getaffinity(0)))
    filler = node.start("offline", "--gate-only", "--", *first_core, *inference)

    def progressed():
        assert trainer.poll() is None, trainer.err
        assert filler.poll() is None, filler.err
        return len(printed(filler, "sum")) >= BATCHES and len(printed(trainer, "loss")) >= STEPS

    wait_until(progressed, "training steps and inference batches", PATIENCE)
    assert printed(trainer, "loss")[:STEPS] == printed(alone, "loss")
    assert printed(filler, "sum")[:BATCHES] == outputs_alone[python, model]
    wait_until(lambda: all(each["step_ms"] for each in node.tenants("trainer")), "found steps")
    totals = node.status()["totals"]
    assert len(totals) == 2 and all(each["bubble_seconds"] > 0 for each in totals)
    assert sum(each["filler_launches"] for each in totals) > 0
    assert "specinf:" not in trainer.err


@pytest.mark.parametrize(
    ("package", "program", "model"),
    [
        ("torch", "ddp.py", "resnet"),
        ("torch", "fsdp2.py", "bert"),
        ("torch", "tensor_parallel.py", "bert"),
        ("torch", "pipeline.py --schedule gpipe", "gpt2"),
        ("torch", "pipeline.py --schedule 1f1b", "bert"),
        ("accelerate", "accelerate_ddp.py", "bert"),
        ("deepspeed", "deepspeed_zero.py", "bert"),
        ("deepspeed", "deepspeed_pipeline.py", "bert"),
    ],
)
def test_on_the_newest_pytorch(node, package, program, model):
    if not importlib.util.find_spec(package):
        pytest.skip(f"install {package}, as 'make test-frameworks' does")
    check(node, sys.executable, program, model)


def test_with_ranks_of_several_threads(node):
    check(node, sys.executable, "ddp.py", "bert", threads=2)


@pytest.mark.parametrize(("program", "threads"), [("ddp.py", 2), ("colossalai_booster.py", 1)])
def test_on_the_oldest_pytorch(node, program, threads):
    if not OLDEST_TORCH.exists():
        pytest.skip("'make test-frameworks' installs the oldest PyTorch")
    check(node, OLDEST_TORCH, program, "bert", threads)
