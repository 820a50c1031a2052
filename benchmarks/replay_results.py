"""Writes docs/replay-results.md. Every result on that page is computed here, from replays."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

import replay_evidence as plan
from replay_evidence import DELAYS, Evidence
from replay_grid import (
    FILLERS,
    LIMIT,
    LONG_KERNELS,
    ROOT,
    SHARING,
    TRAINING,
    Replayer,
    Result,
    argument_parser,
    geometric_mean,
    share_of,
)
from replay_targets import among, checks, of_tokens

PAPER_RATIO = 14
PARALLELISM = {
    "Data": ("ddp-a100", "ddp-mi300x", "allreduce-v100"),
    "Model (sharded embeddings)": ("recsys-16gpu-a100",),
    "Model (tensor), synthetic": ("synthetic:tensor-parallel",),
    "Pipeline": ("pipeline-pp4",),
    "Pipeline, synthetic": ("synthetic:gpipe", "synthetic:1f1b"),
    "None (one GPU, slow loader)": ("loader-bound-v100",),
}
HEADLINE = [train for train in TRAINING if train not in PARALLELISM["Pipeline"]]


def prose(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> str:
    rule = ["---"] * labels + ["--:"] * (len(columns) - labels)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [columns, rule, *rows])


def cell(result: Result) -> str:
    return f"{result['offline_share']:.1%} at {result['slowdown']:.2%}"


def times(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{value:.0f}x" if value < 1000 else "over 1000x"


def over_tgs(results: Iterable[Result]) -> list[float]:
    return [share_of(each, "predictive", "tgs") for each in results]


def worst(results: Iterable[Result], policy: str) -> str:
    return f"{max(each[policy]['slowdown'] for each in results):.2%}"


def limit_kept(runs: Iterable[Result]) -> str:
    listed = list(runs)
    over = sum(run["predictive"]["slowdown"] > LIMIT for run in listed)
    if over == 0:
        return f"The limit of {LIMIT:.0%} holds in all {len(listed)} runs."
    return f"""**The limit of {LIMIT:.0%} is broken in {over} of {len(listed)} runs,** with a
        slowdown of up to {worst(listed, "predictive")}."""


def tgs_runs(seen: Evidence, delay: str, trainings: Sequence[str]) -> list[Result]:
    return [r for (d, train, _), r in seen.against_tgs.items() if d == delay and train in trainings]


def introduction(seen: Evidence) -> Iterator[str]:
    yield "# Replay results"
    yield prose("""`make bench-replay_results` writes this page. **Every figure on it comes from a
        model; none was measured on a GPU.** [replay.md](replay.md) describes the model and credits
        the traces. A cell such as "20.0% at 0.50%" gives the offline share (the filler's throughput
        over its throughput alone) and the training's slowdown.""")
    yield "## Beside the paper"
    yield prose(f"""SpecInF (arXiv 2503.02550) reports up to {PAPER_RATIO} times the offline
        throughput of TGS, with training throughput kept, under data, model and pipeline
        parallelism. We know the paper only from its abstract, which gives no figure for each kind.
        Ours is a reconstruction, with other workloads, so the two compare only roughly. Unless a
        section says otherwise, a job has the ranks that its trace holds, which is one for all but
        the pipelines; see also [Many ranks](#many-ranks).""")
    for delay, when in zip(
        DELAYS, ("push everything back", "are absorbed by host gaps"), strict=True
    ):
        runs = tgs_runs(seen, delay, HEADLINE)
        ratios = over_tgs(runs)
        lost = [run for run, ratio in zip(runs, ratios, strict=True) if ratio < 1]
        yield prose(f"""Where delays {when}, `predictive` gets {times(geometric_mean(ratios))} the
            throughput of `tgs` in the geometric mean of {len(runs)} pairs, and
            {times(max(ratios))} at best. It gets less than `tgs` on
            {len(lost)} of them, and on {sum(run["tgs"]["slowdown"] <= LIMIT for run in lost)} of
            those `tgs` also keeps within {LIMIT:.0%}. `predictive` slows training by up to
            {worst(runs, "predictive")}, and `tgs` by up to {worst(runs, "tgs")}.""")
    rows = []
    for (kind, trainings), delay in product(PARALLELISM.items(), DELAYS):
        runs = tgs_runs(seen, delay, trainings)
        ratios = over_tgs(runs)
        ours = [times(max(ratios)), times(geometric_mean(ratios))]
        paper = "" if kind.startswith("None") else f"up to {PAPER_RATIO}x"
        rows.append([kind, delay, paper, *ours, worst(runs, "predictive"), worst(runs, "tgs")])
    columns = ["Parallelism", "Delays", "Paper, all kinds", "Ours, best", "Ours, mean"]
    yield table([*columns, "Our worst slowdown", "TGS's"], rows, labels=2)
    step = tgs_runs(seen, "push", PARALLELISM["Pipeline"])[0]["step_ms"] / 1000
    yield prose(f"""**Do not quote the pipeline rows.** TGS samples the trainer's launches every
        5 s, and the recorded pipeline's steps take {step:.1f} s. Its samples probably differ by
        whichever part of a step they catch, which TGS takes for interference. A ratio there says
        more about that than about specinf, so the sentences above leave pipelines out, as they do
        everything synthetic.""")


def against_tgs(seen: Evidence) -> Iterator[str]:
    yield "## Against TGS, pair by pair"
    yield prose("""Both run under time-slicing. TGS is measured after its warm-up, and has no limit
        on slowdown. Bold marks the pairs that we lose.""")
    rows = []
    for train, filler in dict.fromkeys(case[1:] for case in seen.against_tgs):
        row = [train, filler]
        for delay in DELAYS:
            run = seen.against_tgs[delay, train, filler]
            ratio = share_of(run, "predictive", "tgs")
            theirs = cell(run["tgs"]) + ("" if run["tgs"]["warmed_up"] else " †")
            row += [
                cell(run["predictive"]),
                theirs,
                f"**{times(ratio)}**" if ratio < 1 else times(ratio),
            ]
        rows.append(row)
    columns = [text for delay in DELAYS for text in (f"`predictive`, {delay}", "`tgs`", "Ratio")]
    yield table(["Training", "Filler", *columns], rows, labels=2)
    if not all(run["tgs"]["warmed_up"] for run in seen.against_tgs.values()):
        yield "† TGS had not settled after ten minutes, and was measured from then."


def against_bound(seen: Evidence) -> Iterator[str]:
    yield "## Against the bound and the other gates"
    yield prose(f"""`clairvoyant` knows every bubble, is never late, and spends the whole limit of
        {LIMIT:.0%}. `predictive` has one set of constants for all pairs; the others are tuned for
        each, and `tokens` may alternate between two tunings to reach a given slowdown. Delays push
        everything back.""")
    rows = []
    for same in zip(*(checks(sharing, seen.pairs) for sharing in SHARING), strict=True):
        target = f"at {'most' if same[0].at_most else 'least'} {same[0].target:.0%}"
        digits = 2 if same[0].at_most else 0
        values = [f"{each.value:.{digits}%}, {each.verdict}" for each in same]
        rows.append([same[0].what, target, *values])
    yield table(["`predictive`", "Target", *SHARING], rows)
    for sharing in SHARING:
        pairs = among(seen.pairs, sharing, TRAINING, FILLERS)
        long = geometric_mean(share_of(each, "predictive", "long bubbles") for each in pairs)
        short = 1 - geometric_mean(share_of(each, "long bubbles", "clairvoyant") for each in pairs)
        reactive = geometric_mean(
            share_of(each, "reactive", "clairvoyant")
            for each in among(seen.pairs, sharing, TRAINING, LONG_KERNELS)
        )
        yield f"### With `--sharing {sharing}`"
        yield prose(f"""In the geometric mean, the bound owes {short:.0%} of its throughput to
            bubbles under 1 ms. Against a `clairvoyant` that leaves those alone (the 1 ms bound),
            `predictive` gets
            {long:.0%}. With 2 ms kernels, `reactive` gets {reactive:.0%} of the bound.""")
        columns = ["Training", "Filler", "`predictive`", "`clairvoyant`", "Share of it"]
        columns += [
            "Of the 1 ms bound",
            "`reactive`",
            "Over `tokens` at our slowdown",
            "At the limit",
        ]
        rows = [pair_row(*pair[1:], run) for pair, run in seen.pairs.items() if pair[0] == sharing]
        yield table(columns, rows, labels=2)


def pair_row(train: str, filler: str, run: Result) -> list[str]:
    row = [train, filler, cell(run["predictive"]), cell(run["clairvoyant"])]
    for bound in ("clairvoyant", "long bubbles"):
        row += [f"{share_of(run, 'predictive', bound):.0%}" if run[bound]["offline_share"] else ""]
    tokens = [times(of_tokens(run)), times(of_tokens(run, LIMIT))] if "tokens" in run else ["", ""]
    return [*row, cell(run["reactive"]), *tokens]


def without_a_gate(seen: Evidence) -> Iterator[str]:
    yield "## With no gate"
    better = [
        f"`{policy}` on {train} with {filler}"
        for (train, filler), run in seen.ungated.items()
        for policy in plan.UNGATED
        if run[policy]["slowdown"] <= LIMIT
        and all(
            run[policy]["offline_share"]
            > seen.pairs[s, train, filler]["predictive"]["offline_share"]
            for s in SHARING
        )
    ]
    found = f"These keep the limit and beat `predictive`: {'; '.join(better)}."
    yield prose(f"""`coexec` takes turns with training. `mig` is hypothetical, since NCCL is not
        supported on MIG. {found if better else "None keeps the limit and beats `predictive`."}""")
    rows = [[*pair, *(cell(run[p]) for p in plan.UNGATED)] for pair, run in seen.ungated.items()]
    yield table(["Training", "Filler", *(f"`{p}`" for p in plan.UNGATED)], rows, labels=2)


def constants(seen: Evidence) -> Iterator[str]:
    model = next(iter(seen.pairs.values()))["model"]
    yield "## What is assumed"
    yield prose(f"""None of these constants was measured: a time slice of
        {model["slice_us"] / 1000:g} ms, {model["switch_cost_us"]:g} µs for a switch, interference
        of {model["interference"]:g} under MPS, {model["transfer_share"]:.0%} of a communication
        kernel as transfer, threads that wake {model["wake_up_us"]:g} µs late, and
        {model["jitter"]:.0%} jitter. `predictive` is told the true slice, switch cost and
        interference, which live it can only assume. Caches, power, host contention and the cost of
        markers are not modelled. The traces were recorded under a profiler, which widens host gaps,
        and on other GPUs than the fillers.""")
    for train in TRAINING:
        share = seen.pairs["timeslice", train, "qwen"]["unexplained_wait_share"]
        if share > 0.05:
            yield prose(f"""For {share:.0%} of {train}, queued work waits for something that the
                trace does not show. Replay takes that for a bubble. If the profiler lost kernels
                there, every policy's share is too high.""")
    yield prose(f"""Each row changes one constant, for the first rank of all {len(TRAINING)}
        training traces beside {plan.RANGE_FILLER}. Shares are geometric means.
        {limit_kept(seen.ranges.values())}""")
    rows = []
    for variation in plan.VARIATIONS:
        runs = [seen.ranges[variation, train] for train in TRAINING]
        ours, bound = (
            geometric_mean(run[policy]["offline_share"] for run in runs)
            for policy in ("predictive", "clairvoyant")
        )
        change = f"`{variation[1]}`" if variation[1] else "defaults"
        rows.append(
            [variation[0], change, f"{ours:.1%}", f"{bound:.1%}", worst(runs, "predictive")]
        )
    yield table(
        ["Sharing", "Change", "`predictive`", "`clairvoyant`", "Our worst slowdown"], rows, 2
    )


def scaling(seen: Evidence) -> Iterator[str]:
    yield "## Many ranks"
    yield prose(f"""`predictive` with qwen under time-slicing, for {plan.RANK_STEPS} steps. Every
        rank is simulated, and at each collective all take on the largest delay. Each guard sees
        only its own rank. {limit_kept(seen.ranks.values())}""")
    rows = [
        [
            f"{count:,}",
            *(cell(seen.ranks[train, count]["predictive"]) for train in plan.RANK_TRAINING),
        ]
        for count in plan.RANKS
    ]
    yield table(["Ranks", *plan.RANK_TRAINING], rows)
    yield "## Several instances"
    yield prose(f"""`predictive` with copies of vit, which alone leaves the device mostly idle. The
        share is that of all copies together. {limit_kept(seen.instances.values())}""")
    rows = [
        [*case, *(cell(seen.instances[(*case, count)]["predictive"]) for count in plan.INSTANCES)]
        for case in product(SHARING, plan.INSTANCE_TRAINING)
    ]
    yield table(["Sharing", "Training", *map(str, plan.INSTANCES)], rows, labels=2)


def page(seen: Evidence) -> str:
    sections = (introduction, against_tgs, against_bound, without_a_gate, constants, scaling)
    return "\n\n".join(block for section in sections for block in section(seen)) + "\n"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "docs/replay-results.md")
    arguments = parser.parse_args()
    arguments.out.write_text(page(plan.gather(Replayer(arguments))))
    print(f"wrote {arguments.out}")


if __name__ == "__main__":
    main()
