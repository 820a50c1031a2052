"""Writes docs/replay-results.md. Every result on that page is computed here, from replays."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

import replay_evidence as plan
from replay_evidence import DELAYS, Evidence
from replay_grid import (
    BUSY,
    FILLERS,
    GRAPH,
    LIMIT,
    LONG_KERNELS,
    ROOT,
    SHARING,
    TRAINING,
    Replayer,
    Result,
    argument_parser,
    geometric_mean,
    ratio,
    share_of,
)
from replay_targets import Check, among, checks, of_tokens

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
        over its throughput alone) and the training's slowdown. Control slots are off.""")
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
        lost = [run for run, each in zip(runs, ratios, strict=True) if each < 1]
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
            ahead = share_of(run, "predictive", "tgs")
            theirs = cell(run["tgs"]) + ("" if run["tgs"]["warmed_up"] else " †")
            row += [
                cell(run["predictive"]),
                theirs,
                f"**{times(ahead)}**" if ahead < 1 else times(ahead),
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
        everything back. Under MPS `predictive` also runs beside compute, and so can pass
        the bound.""")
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


def judged(value: float, target: float) -> str:
    return f"{value:.0%} (target {target:.0%}: {Check('', value, target).verdict})"


def gain(seen: Result, base: Result) -> float:
    return ratio(seen["predictive"]["offline_share"], base["predictive"]["offline_share"])


def spare_budget(seen: Evidence) -> Iterator[str]:
    runs = seen.tgs_under_mps
    within = [run for run in runs.values() if run["tgs"]["slowdown"] <= LIMIT]
    yield "## Against TGS under MPS"
    yield prose(f"""Here a light filler can run beside compute, and `predictive` spends on that what
        windows leave of its budget. TGS keeps within {LIMIT:.0%} on {len(within)} of {len(runs)}
        pairs, which are in bold. On the worst of those, `predictive` has this much of its
        throughput: {judged(min(over_tgs(within)), 0.9)}.""")

    def both(run: Result) -> list[str]:
        mark = "**" if run in within else ""
        return [cell(run["predictive"]), mark + cell(run["tgs"]) + mark]

    rows = [
        [train, *(text for filler in FILLERS for text in both(runs[train, filler]))]
        for train in TRAINING
    ]
    yield table(["Training", *(t for f in FILLERS for t in (f"`predictive`, {f}", "`tgs`"))], rows)


def graphs(seen: Evidence) -> Iterator[str]:
    def of_bound(sharing: str) -> str:
        runs = among(seen.graphs, sharing, TRAINING, GRAPH)
        bounded = [run for run in runs if run["clairvoyant"]["offline_share"] > 0]
        return judged(
            geometric_mean(share_of(r, "predictive", "clairvoyant") for r in bounded), 0.8
        )

    yield "## A CUDA graph"
    yield prose(f"""The filler is a vLLM decode step: one graph of 10.7 ms. In the geometric mean,
        `predictive` gets {of_bound("timeslice")} of the bound under time-slicing, and
        {of_bound("mps")} under MPS. {limit_kept(seen.graphs.values())}""")
    yield prose("""Where no bubble holds the graph, the budget alone sets the throughput, and
        `predictive` has only 80% of the limit to spend. It is charged for the whole overrun, while
        `clairvoyant` picks the stretches in which the trainer's gaps, too short for the monitor to
        see, make an overrun cheap.""")
    rows = [
        [
            sharing,
            train,
            cell(run["predictive"]),
            cell(run["clairvoyant"]),
            f"{share_of(run, 'predictive', 'clairvoyant'):.0%}",
        ]
        for (sharing, train, _), run in seen.graphs.items()
    ]
    yield table(["Sharing", "Training", "`predictive`", "`clairvoyant`", "Share of it"], rows, 2)


def many_ranks(seen: Evidence) -> Iterator[str]:
    def kept(how: tuple[str, str]) -> str:
        mean = geometric_mean(
            gain(seen.coupled[how, train, plan.COUPLED], seen.coupled[how, train, 1])
            for train in plan.COUPLED_TRAINING
            if train not in (*BUSY, "pipeline-tp4pp4")
        )
        return f"{judged(mean, 0.6)} with {how[1]} under `--sharing {how[0]}`"

    yield "## Many ranks"
    yield prose(f"""Every rank is simulated, and at each collective all take on the largest delay.
        Each guard sees only its own rank, and knows how many there are.
        {limit_kept(seen.coupled.values())} Of a single rank's throughput, each of {plan.COUPLED}
        keeps {", and ".join(map(kept, plan.COUPLED_FILLERS))}. Those are geometric means without
        busy-v100, which has no bubbles, and pipeline-tp4pp4, whose first rank has far fewer than
        the others. Its steps take 51 s, so it is measured for 4 after 4 of warm-up.""")
    cases = list(product(plan.COUPLED_FILLERS, (1, plan.COUPLED)))
    rows = [
        [train, *(cell(seen.coupled[how, train, count]["predictive"]) for how, count in cases)]
        for train in plan.COUPLED_TRAINING
    ]
    yield table(["Training", *(f"{how[1]}, {how[0]}, {count}" for how, count in cases)], rows)
    yield prose(f"""With qwen under time-slicing, for {plan.RANK_STEPS} steps.
        {limit_kept(seen.ranks.values())}""")
    rows = [
        [
            f"{count:,}",
            *(cell(seen.ranks[train, count]["predictive"]) for train in plan.RANK_TRAINING),
        ]
        for count in plan.RANKS
    ]
    yield table(["Ranks", *plan.RANK_TRAINING], rows)


def instances(seen: Evidence) -> Iterator[str]:
    rows = []
    for case in product(SHARING, plan.INSTANCE_TRAINING):
        runs = [seen.instances[(*case, count)] for count in plan.INSTANCES]
        grown = gain(runs[-1], runs[0])
        verdict = f"{times(grown)}, {Check('', grown, 3.5).verdict}"
        rows.append([*case, *(cell(run["predictive"]) for run in runs), verdict])
    yield "## Several instances"
    yield prose(f"""`predictive` with copies of {plan.INSTANCE_FILLER}, which alone leaves the
        device mostly idle. The share is that of all copies together, and the target for four is 3.5
        times that of one. Under time-slicing, copies lose time in switches between them, and stop
        earlier to keep the limit. Under MPS, one copy already spends the spare budget beside
        compute, and four have to share it.
        {limit_kept(seen.instances.values())}""")
    yield table(["Sharing", "Training", *map(str, plan.INSTANCES), "Four over one"], rows, labels=2)


def page(seen: Evidence) -> str:
    sections = [introduction, against_tgs, spare_budget, against_bound, graphs, without_a_gate]
    sections += [constants, many_ranks, instances]
    return "\n\n".join(block for section in sections for block in section(seen)) + "\n"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "docs/replay-results.md")
    arguments = parser.parse_args()
    arguments.out.write_text(page(plan.gather(Replayer(arguments))))
    print(f"wrote {arguments.out}")


if __name__ == "__main__":
    main()
