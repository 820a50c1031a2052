"""Results as text and as JSON."""

import dataclasses
import json
import textwrap

from specinf.demo.results import Results, Sharing
from specinf.demo.windows import Estimate

MODES = {
    "gate-only": " Fillers ran with --gate-only: as on a GPU, running work is never taken back.",
    "idle-priority": " Fillers ran at idle priority behind the gate.",
    "cuda": "",
}


def percent(estimate: Estimate, sign: str = "") -> str:
    return f"{estimate.value:{sign}.1%} +/- {estimate.margin:.1%}"


def table(results: Results) -> list[str]:
    def shared(name: str, figures: Sharing) -> list[str]:
        return [
            name,
            f"{figures.step_seconds * 1000:.1f} ms",
            percent(figures.slowdown, "+"),
            f"{figures.sequences_per_second:.1f} seq/s",
            percent(figures.offline_share),
        ]

    rows = [
        ["", "step time", "slowdown", "inference", "offline share"],
        ["training alone", f"{results.alone_step_seconds * 1000:.1f} ms", "-", "0.0 seq/s", "-"],
        shared("co-execution", results.coexec),
        shared("specinf", results.specinf),
        ["inference alone", "-", "-", f"{results.alone_sequences_per_second:.1f} seq/s", "100%"],
    ]
    return aligned(rows)


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def findings(results: Results) -> list[str]:
    lines = []
    if results.bubble_share and results.fill:
        lines.append(
            f"Training alone left its cores idle {percent(results.bubble_share)} of the time; "
            f"specinf filled {percent(results.fill)} of that."
        )
    if against_loop := results.slowdown_against_busy_loop:
        lines.append(f"Slowdown against an idle-priority busy loop: {percent(against_loop, '+')}.")
    differing = results.batches_that_differ
    verdict = f"DIFFERENT in {differing} of" if differing else "bit-identical in all"
    lines.append(
        f"Inference outputs with and without specinf: {verdict} {results.batches_compared} batches."
    )
    return lines


def method(results: Results) -> list[str]:
    weights = "pretrained" if results.weights == "pretrained" else "no hub: random weights"
    return textwrap.wrap(
        f"Measured on {results.measured_on}: two-rank pipeline training beside {results.model} "
        f"({weights}).{MODES[results.mode]} Times are the programs' own, from one run, in shuffled "
        f"windows that are paired with training alone ({results.specinf.rounds} rounds for "
        f"specinf, {results.coexec.rounds} for co-execution). The monitor stayed attached "
        "throughout. Intervals are 95%.",
        width=96,
        break_on_hyphens=False,
    )


def as_text(results: Results) -> str:
    return "\n".join(["", *table(results), "", *findings(results), "", *method(results)])


def as_json(results: Results) -> str:
    return json.dumps({"version": 1, **dataclasses.asdict(results)}, indent=2)
