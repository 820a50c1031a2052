"""Tenants start in any order and die in any way; training goes on, and nothing is left."""

import os
import shutil
import signal
import time

import pytest
from harness import SPECINF, wait_until
from tenants import (
    CUDA_TENANT,
    FILL_NOW,
    is_still,
    pids_of,
    processes_on,
    start_absent_trainer,
    start_gpu_filler,
    start_gpu_trainer,
    state_of,
    use_gpus,
    wait_for_output,
    wait_for_states,
    wait_for_steps,
    wait_until_nothing_is_left,
)

# A child, and an orphan that has its own session and ignores SIGTERM.
FAMILY = """
sh -c 'echo pid $$; exec sleep 600' &
(setsid sh -c 'trap "" TERM; echo pid $$; exec sleep 600' &)
echo pid $$; wait
"""


@pytest.fixture(autouse=True)
def leaves_nothing(node):
    use_gpus(node)
    yield
    node.close()
    wait_until_nothing_is_left(node)


def start_both(node):
    trainer, filler = start_gpu_trainer(node), start_gpu_filler(node)
    wait_for_steps(filler)
    return trainer, filler


@pytest.mark.parametrize("first", ["trainer", "filler"])
def test_start_order_does_not_matter(node, first):
    if first == "trainer":
        trainer = start_gpu_trainer(node)
        wait_for_states(node, "no_filler")
        filler = start_gpu_filler(node)
    else:
        filler = start_gpu_filler(node)
        wait_for_output(filler, "waiting for a trainer")
        wait_for_states(node, "waiting_for_trainer")
        assert filler.out == ""
        trainer = start_gpu_trainer(node)
    wait_for_steps(filler)
    [device] = wait_for_states(node, "filling")
    roles = {tenant["pid"]: tenant["role"] for tenant in device["tenants"]}
    assert roles == {trainer.pid: "trainer", pids_of(filler)[0]: "filler"}
    assert trainer.err == "" and "WARNING" not in filler.err


def test_many_commands_that_start_together_share_one_agent(node):
    trainers = [node.start("train", "--device", "cpu", "--", "sleep", "600") for _ in range(8)]
    names = ["sleep"] * len(trainers)
    wait_until(lambda: [processes_on(node).get(each.pid) for each in trainers] == names, "exec")
    expected = {each.pid for each in trainers} | {node.status()["agent_pid"]}
    wait_until(lambda: set(processes_on(node)) == expected, "one agent")
    assert [each.err for each in trainers] == [""] * len(trainers)


@pytest.mark.parametrize("victim", ["filler", "launcher"])
def test_training_goes_on_when_a_filler_is_killed(node, victim):
    trainer, filler = start_both(node)
    os.kill(pids_of(filler)[0] if victim == "filler" else filler.pid, signal.SIGKILL)
    assert filler.wait(60) == -signal.SIGKILL
    wait_for_states(node, "no_filler")
    wait_for_steps(trainer)
    wait_for_steps(start_gpu_filler(node))


def test_a_killed_agent_is_replaced_and_belongs_to_no_filler(node):
    trainer, filler = start_both(node)
    old = node.status()["agent_pid"]
    os.kill(old, signal.SIGKILL)
    wait_until(lambda: state_of(old) is None, "the agent's end")
    wait_for_steps(trainer)
    wait_for_states(node, "filling")
    wait_for_steps(filler, 50)
    new = node.status()["agent_pid"]
    filler.kill()
    wait_for_states(node, "no_filler")
    assert node.status()["agent_pid"] == new != old


def test_training_goes_on_with_no_agent_until_a_filler_brings_one(node):
    trainer = start_gpu_trainer(node)
    wait_for_states(node, "no_filler")
    os.kill(node.status()["agent_pid"], signal.SIGKILL)
    wait_for_steps(trainer, 10)
    wait_for_steps(start_gpu_filler(node))


def test_a_stalled_agent_delays_neither_training_nor_a_fillers_end(node):
    trainer, filler = start_both(node)
    agent = node.status()["agent_pid"]
    os.kill(agent, signal.SIGSTOP)
    try:
        wait_for_steps(trainer, 10)
        filler.send_signal(signal.SIGALRM)
        assert filler.wait(60) == -signal.SIGALRM
    finally:
        os.kill(agent, signal.SIGCONT)


def test_a_filler_waits_on_when_the_folder_is_removed(node):
    filler = start_gpu_filler(node)
    wait_for_output(filler, "waiting for a trainer")
    agent = node.status()["agent_pid"]
    shutil.rmtree(node.folder)
    os.kill(agent, signal.SIGKILL)
    wait_for_states(node, "waiting_for_trainer")
    start_gpu_trainer(node)
    wait_for_steps(filler)


def test_a_filler_runs_freely_between_trainers(node):
    trainer, filler = start_both(node)
    trainer.kill()
    wait_for_states(node, "free")
    wait_for_steps(filler, 100)
    absent = start_absent_trainer(node, "cuda")
    wait_until(lambda: is_still(filler), "the new claim to hold the filler")
    absent.communicate(timeout=60)
    wait_for_steps(filler, 100)


def test_a_filler_that_was_still_loading_when_training_ended_runs(node, tmp_path):
    os.mkfifo(tmp_path / "loaded")
    trainer = start_gpu_trainer(node)
    script = 'echo loading; read line < "$1"; exec "$0" fill 20'
    filler = start_gpu_filler(node, command=("sh", "-c", script, CUDA_TENANT, tmp_path / "loaded"))
    wait_for_output(filler, "loading")
    trainer.kill()
    trainer.wait(60)
    (tmp_path / "loaded").write_text("\n")
    assert filler.finish(60).count("step") == 20
    assert "WARNING" not in filler.err


def test_a_filler_started_by_the_training_script_does_not_keep_its_claim(node):
    script = '"$0" offline --device cuda --gate-only -- "$1" fill & exec "$1" busy'
    job = node.start("train", "--device", "cuda", "--", "sh", "-c", script, SPECINF, CUDA_TENANT)
    try:
        pids_of(job, 2)
        job.kill()
        wait_for_states(node, "free")
    finally:
        os.killpg(job.pid, signal.SIGKILL)


@pytest.mark.parametrize("victim", ["launcher", "group", "keeper"])
def test_the_fillers_whole_tree_dies_with_its_launcher(node, victim):
    filler = node.start(*FILL_NOW, "sh", "-c", FAMILY)
    family = pids_of(filler, 3)
    if victim == "keeper":
        time.sleep(3)  # The launcher looks at the tree once a second.
        [keeper] = [pid for pid, name in processes_on(node).items() if name == "filler-keeper"]
        os.kill(keeper, signal.SIGKILL)
    else:
        os.kill(filler.pid if victim == "launcher" else -filler.pid, signal.SIGKILL)
    assert filler.wait(60) == -signal.SIGKILL
    wait_until(lambda: not any(map(state_of, family)), "the tree to end")


def test_what_the_command_leaves_behind_has_ended_when_offline_does(node):
    polite = "(trap 'echo tidied; exit' TERM; echo pid 0; sleep 600 & wait) &"
    filler = node.start(*FILL_NOW, "sh", "-c", polite + FAMILY)
    family = pids_of(filler, 4)
    filler.terminate()
    assert filler.wait(60) == -signal.SIGTERM
    assert not any(map(state_of, family))
    assert "tidied" in filler.out and "left behind" in filler.err
