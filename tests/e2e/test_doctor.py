"""`specinf doctor` on a sound installation and on broken ones."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from sys import executable

from cuda_harness import device_uuid
from harness import BUILD, SPECINF
from tenants import start_absent_trainer, use_gpus


def examine(node, program=SPECINF, status=0, **env):
    doctor = node.spawn(program, "doctor", "--json", env={"PATH": "/nowhere", **env})
    assert doctor.wait(120) == status, doctor.out + doctor.err
    return json.loads(doctor.out)


def fatal_problems(report):
    return [problem["text"] for problem in report["problems"] if problem["fatal"]]


def test_a_sound_installation(node):
    use_gpus(node, devices=2)
    report = examine(node, PATH=str(Path(executable).parent))
    assert report["version"] == 1
    assert report["cuda_shim"] == str(BUILD / "lib/specinf/libspecinf_cuda.so")
    assert report["runtime_folder"] == str(node.folder)
    assert [gpu["id"] for gpu in report["gpus"]] == [device_uuid(0), device_uuid(1)]
    assert report["driver_cuda_version"] == "13.0"
    assert report["torch"] == version("torch")
    assert report["agent_pid"] is None
    assert report["problems"] == []

    start_absent_trainer(node, "cpu")
    text = node.start("doctor").finish()
    assert f"process {node.status()['agent_pid']}" in text and "Test device 1" in text


def test_missing_pytorch_is_only_a_note(node):
    use_gpus(node)
    [note] = examine(node)["problems"]
    assert not note["fatal"] and "pip install torch" in note["text"]


def test_a_driver_that_names_no_kernels_is_only_a_note(node):
    use_gpus(node, old=True)
    [note] = examine(node, PATH=str(Path(executable).parent))["problems"]
    assert not note["fatal"] and "only CUDA 12.2" in note["text"] and "12.3" in note["text"]


def test_an_unusable_folder(node):
    use_gpus(node)
    report = examine(node, status=1, SPECINF_DIR="/dev/null/run")
    assert report["runtime_folder"] is None
    [problem] = fatal_problems(report)
    assert "/dev/null/run" in problem and "SPECINF_DIR" in problem


def test_missing_and_damaged_libraries(node, tmp_path):
    use_gpus(node)
    shutil.copytree(BUILD / "lib/specinf", tmp_path / "lib/specinf")
    (tmp_path / "lib/specinf/libspecinf_cuda.so").write_text("damaged")
    (tmp_path / "lib/specinf/libspecinf_cpu.so").unlink()
    (tmp_path / "bin").mkdir()
    report = examine(node, shutil.copy(SPECINF, tmp_path / "bin"), status=1)
    assert report["cuda_shim"] is None and report["cpu_library"] is None
    damaged, missing = fatal_problems(report)
    assert "cannot load" in damaged and "install specinf again" in damaged
    assert "cannot read" in missing and "install specinf again" in missing
