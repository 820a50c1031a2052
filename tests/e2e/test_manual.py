"""The manual's links lead somewhere, and its first commands work as written."""

import os
import re
import shlex
import sys

import pytest
from harness import ROOT, SPECINF, wait_until
from main_job import needs_two_cores

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What `make env` and activating its environment would give.
AS_SET_UP = {
    "PATH": f"{SPECINF.parent}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
}


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [line for line in lines if not line.startswith(("make ", ". .venv"))]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


@pytest.mark.long
@pytest.mark.timeout(1800)
@needs_two_cores
def test_getting_started(node, tmp_path):
    script = "\n".join(commands_in(ROOT / "docs" / "getting-started.md"))
    env = {**AS_SET_UP, "TMPDIR": str(tmp_path)}
    text = node.spawn("bash", "-ec", script, env=env, cwd=ROOT).finish(1700)
    assert re.search(r"Inference done: [1-9]\d* kernels", text)
    assert list(tmp_path.glob("*/report.html"))


@pytest.mark.long
@needs_two_cores
def test_the_readme(node):
    lines = [shlex.split(line, comments=True) for line in commands_in(ROOT / "README.md")]
    trainer, filler = (node.spawn(*words, env=AS_SET_UP, cwd=ROOT) for words in lines[:2])
    wait_until(lambda: "sum" in filler.out and "loss" in trainer.out, "both to compute", 300)
    for words in lines[2:]:
        node.spawn(*words, env=AS_SET_UP, cwd=ROOT).finish()
