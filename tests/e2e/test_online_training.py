"""The gateway beside a trainer, on the test driver."""

import os
import signal

from gateway_rig import Gateway, lines_of, start_spill_server
from harness import wait_until
from tenants import (
    CUDA_TENANT,
    pids_of,
    start_gpu_filler,
    start_gpu_trainer,
    use_gpus,
    wait_for_states,
    wait_for_steps,
)

ON_GPUS = ("--device", "cuda", "--per-device")
# It outlasts the time that the gateway takes to find a new replica's device.
FIRST = "/infer?sleep=0.3"


def start_beside_training(node, *flags):
    use_gpus(node)
    trainer = start_gpu_trainer(node)
    return trainer, Gateway(node, *flags, server=["gpu"], place=ON_GPUS)


def pause(node):
    node.run("pause").finish()
    wait_until(lambda: node.status()["paused"], "the pause")


def test_requests_wait_in_the_gateway_while_there_is_no_window(node):
    trainer, gateway = start_beside_training(node)
    offline = start_gpu_filler(node)
    wait_for_steps(offline)
    assert gateway.post("/infer?ms=100").status == 200  # Longer than any window.

    pause(node)
    waiting = gateway.ask("/infer", "waiting")
    gateway.wait_for(queued=1)
    wait_for_steps(trainer, 10)
    assert gateway.seen() == []
    assert gateway.get("/health").status == gateway.get("/v1/models").status == 200
    node.run("resume").finish()
    assert waiting.answer().status == 200
    wait_for_steps(offline)


def test_a_request_goes_to_the_device_that_has_windows(node):
    use_gpus(node, devices=2)
    train = ("train", "--device", "cuda", "--max-slowdown", "20%", "--control-share", "0", "--")
    then_rest = ("sh", "-c", '"$0" bubbles; sleep 1000', CUDA_TENANT)
    first = node.start(*train, *then_rest, env={"CUDA_VISIBLE_DEVICES": "0"})
    start_gpu_trainer(node, env={"CUDA_VISIBLE_DEVICES": "1"})
    wait_until(lambda: len(node.tenants("trainer")) == 2, "both trainers")
    gateway = Gateway(node, "--concurrency", "1", server=["gpu"], place=ON_GPUS, ready=2)
    both = [gateway.ask("/infer?until=go", name) for name in "ab"]
    gateway.wait_for(in_flight=2)
    gateway.release()
    assert {client.answer().json["gpu"] for client in both} == {"0", "1"}

    os.kill(*pids_of(first), signal.SIGTERM)  # Its claim stays, and offers nothing.
    wait_until(lambda: len(node.tenants("trainer")) == 1, "the trainer to end")
    assert {gateway.post("/infer").json["gpu"] for _ in range(10)} == {"1"}


def test_what_would_miss_the_objective_is_spilled(node):
    url, notes = start_spill_server(node)
    _, gateway = start_beside_training(node, "--slo", "1h", "--spill", url)
    wait_until(lambda: gateway.post(FIRST).by == "replica", "a request to be served locally")
    pause(node)
    assert gateway.post("/infer", "paused").by == "spill"
    assert "paused" in lines_of(notes / "seen") and "paused" not in gateway.seen()
    node.run("resume").finish()
    wait_until(lambda: gateway.post("/infer").by == "replica", "local service to resume")


def test_without_a_spill_server_it_is_refused_until_training_ends(node):
    trainer, gateway = start_beside_training(node, "--slo", "1h")
    wait_until(lambda: gateway.post(FIRST).status == 200, "a request to be served")
    pause(node)
    refused = gateway.post("/v2/models/m/infer")
    assert refused.status == 503 and "--slo" in refused.json["error"]
    assert 1 <= int(refused.headers["Retry-After"]) <= 60

    node.run("resume").finish()
    trainer.terminate()
    wait_for_states(node, "free")
    wait_until(lambda: gateway.post("/infer").status == 200, "free service")
