"""What `make tarball` writes runs on glibc 2.28, from a read-only mount at any path."""

import json
import os
import re
import subprocess
import zipfile

import pytest
from harness import ROOT

pytestmark = [pytest.mark.recompiles, pytest.mark.timeout(3600)]

IN_OLD_SYSTEM = """set -e; cd "$0"; mkdir -p proc dev lib64 'some where'
    mount --bind -o ro "$1/lib64" lib64; mount --bind -o ro "$2" 'some where'
    mount -t proc none proc; mount --rbind /dev dev; shift 2; exec chroot . "$@" """
PROGRAM = "/some where/bin/specinf"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    built = subprocess.run(["make", "-C", ROOT, "tarball"], capture_output=True, text=True)
    if "needs micromamba" in built.stderr:
        pytest.skip("the compiler for glibc 2.28 needs micromamba or conda")
    assert built.returncode == 0, built.stdout + built.stderr
    folder = tmp_path_factory.mktemp("portable")
    tarball, wheel = (max(ROOT.glob(f"dist/{each}")) for each in ("*.tar.gz", "*manylinux_2_28*"))
    subprocess.run(["tar", "-C", folder, "-xf", tarball], check=True)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "wheel")
    return folder


def test_no_program_needs_more_than_glibc_2_28(unpacked):
    files = [path for path in unpacked.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert {path.relative_to(unpacked).parts[0] for path in binaries} == {"specinf", "wheel"}
    for path in binaries:
        text = subprocess.check_output(["readelf", "-dV", path], text=True)
        assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", text))) <= 28, path
        assert not re.search(r"RPATH|RUNPATH|GLIBCXX|libgcc_s|libz\.", text), path


def test_the_tarball_runs_on_glibc_2_28(unpacked, node, tmp_path):
    if os.geteuid() != 0 or node.spawn("unshare", "-m", "true").wait() != 0:
        pytest.skip("a mount namespace needs root")
    [sysroot] = ROOT.glob(".deps/portable/*/sysroot")
    (root := tmp_path / "root").mkdir()

    def run(*words):
        mounts = (root, sysroot, unpacked / "specinf")
        process = node.spawn("unshare", "-m", "sh", "-c", IN_OLD_SYSTEM, *mounts, *words)
        return process.finish(), process.err

    assert "version 2.28" in run("/lib64/libc.so.6")[0]
    for device in ("cpu", "cuda"):
        # The preloaded libraries bind every symbol as they load.
        out, err = run(PROGRAM, "train", "--device", device, "--", PROGRAM, "status", "--json")
        assert len(json.loads(out)["claims"]) >= 1 and err == ""
    filler = ("offline", "--device", "cpu", "--standalone", "--gate-only", "--")
    assert run(PROGRAM, *filler, PROGRAM, "--version")[0].startswith("specinf ")
    replay = ("replay", "--train", "synthetic:gpipe", "--offline", "synthetic:bert-base", "--json")
    assert json.loads(run(PROGRAM, *replay)[0])["results"][0]["offline_share"] > 0
