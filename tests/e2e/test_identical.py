"""specinf changes when work runs, and never what it computes."""

import sys

from main_job import BATCHES, CHECKOUT, column, inference, needs_two_cores, run_main_job, training


@needs_two_cores
def test_losses_and_outputs_are_bit_identical_with_and_without_specinf(node, tmp_path):
    shared, plain = tmp_path / "shared", tmp_path / "plain"
    run_main_job(node, shared)
    losses = column(shared / "train-1.jsonl", "loss")
    outputs = [column(shared / f"infer-{index}.jsonl", "digest")[:BATCHES] for index in (0, 1)]

    references = [
        training(sys.executable, plain, "--steps", len(losses)),
        inference(sys.executable, plain / "infer.jsonl", "--batches", BATCHES),
    ]
    for process in [node.spawn(*command, env=CHECKOUT) for command in references]:
        process.finish(timeout=300)

    assert losses == column(plain / "train-1.jsonl", "loss")
    assert outputs == [column(plain / "infer.jsonl", "digest")] * 2
    # The comparison means something only if each step and each batch has its own result.
    assert losses[-1] < losses[0]
    assert len(set(outputs[0])) == BATCHES
