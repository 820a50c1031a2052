"""`specinf bench`. Its arithmetic is the demo's, which test_demo.py checks."""

import json

import pytest
from main_job import CHECKOUT, needs_two_cores


@pytest.mark.long
@pytest.mark.timeout(1800)
@needs_two_cores
def test_every_policy_is_measured_and_written_as_json_and_a_plot(node, tmp_path):
    words = ("--device=cpu", "--duration=1s", "--json", "--out", tmp_path / "out")
    found = json.loads(node.start("bench", *words, env=CHECKOUT).finish(1700))
    assert found == json.loads((tmp_path / "out" / "gpipe.json").read_text())
    assert (tmp_path / "out" / "gpipe.png").read_bytes().startswith(b"\x89PNG")
    shares = {row["policy"]: row["offline_share"]["value"] for row in found["results"]}
    assert set(shares) == {"predictive", "tokens", "tgs", "coexec", "sched_idle"}
    assert shares["coexec"] > 0 and shares["predictive"] > 0
    assert found["cost_without_filler"]["margin"] > 0


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--job=zero", "gpipe, 1f1b, ddp, tensor"),
        ("--policy=tokens,mps", "'mps' is not one of"),
        ("--link-rate=1; true", "500mbit"),
        ("--link-rate=1000", "500mbit"),
        ("--out=/proc/none", "name a folder"),
    ],
)
def test_bad_usage_is_explained(node, argument, message):
    bench = node.run("bench", argument, env=CHECKOUT)
    assert bench.returncode == 2 and message in bench.err
