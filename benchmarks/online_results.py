"""Writes docs/online-results.md. Every result on that page is computed here, from replays."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import online_evidence as plan
from online_evidence import MPS, OBJECTIVE_MS, OURS, OURS_MPS, Evidence
from replay_grid import FILLERS, LIMIT, ROOT, Result, argument_parser, geometric_mean
from replay_grid import ratio as quotient
from replay_results import prose, table, times

RATE_TARGET = 3
PAPER_GAIN = 0.67
DISPATCH_TARGET = 0.25
IN_TIME_TARGET = 0.99


def verdict(held: bool) -> str:
    return "met" if held else "**missed**"


def latency(result: Result, percent: int) -> str:
    open_ended = result["unanswered"] > (1 - percent / 100) * result["requests"]
    return f"{'over ' if open_ended else ''}{result[f'p{percent}_ms']:,.0f}"


def latencies(result: Result) -> list[str]:
    return [*(latency(result, percent) for percent in (50, 95, 99)), f"{result['slowdown']:.2%}"]


def gain(seen: Evidence, filler: str, train: str, who: str = OURS) -> float:
    return quotient(seen.rates[filler, train, who], seen.rates[filler, train, MPS])


def introduction(_: Evidence) -> Iterator[str]:
    yield "# Online results"
    yield prose("""`make bench-online_results` writes this page. **Every figure on it comes from a
        model; none was measured on a GPU.** [replay.md](replay.md#requests) describes the model and
        credits the traces. A request is one forward pass, served alone. Unless a section says
        otherwise, the filler is qwen, arrivals are Poisson, `predictive` runs under time-slicing,
        and there are no control slots. A job has one GPU, but pipeline-pp4 has four, one for each
        stage. Each figure is one run with the default seed.""")


def sustained_rates(seen: Evidence) -> Iterator[str]:
    yield "## Sustained rate"
    yield prose(f"""The most requests a second at a slowdown of at most {LIMIT:.0%} and a p95 of at
        most {OBJECTIVE_MS} ms, found by bisection to {plan.RESOLUTION - 1:.0%} with runs of about
        200 requests or 20 s. 0 means that not even {plan.LOWEST_RATE} a second kept both. The
        target is {RATE_TARGET} times the rate of `mps` with qwen, in the geometric mean.""")
    cases = [("qwen", OURS), ("qwen", OURS_MPS), *((f, OURS) for f in FILLERS if f != "qwen")]
    rows = []
    for filler, who in cases:
        gains = {train: gain(seen, filler, train, who) for train in plan.training_for(filler)}
        served = [each for each in gains.values() if each > 0]
        mean = geometric_mean(gains.values())
        judged = f"{times(mean)}, {verdict(mean >= RATE_TARGET)}"
        rest = f"{times(geometric_mean(served))} on {len(served)}" if served else "none"
        rows.append([filler, who, len(gains), judged if filler == "qwen" else times(mean), rest])
    columns = ["Training sets", "Over `mps`", "On the sets where our rate is above 0"]
    yield table(["Filler", "Policy", *columns], rows, labels=2)
    for (filler, train), best in seen.bounds.items():
        yield prose(f"""With {filler}, the rate on {train} is 0, which makes the whole mean 0.
            Under time-slicing even `clairvoyant`, the bound for filling bubbles, takes
            {best:.0f} ms for a pass there, before any queueing. `mps` also runs beside compute.""")
    rows = [
        [
            filler,
            train,
            *(f"{seen.rates[filler, train, who]:.3g}" for who in (OURS, MPS)),
            times(gain(seen, filler, train)),
            f"{seen.rates[filler, train, OURS_MPS]:.3g}" if filler == "qwen" else "",
        ]
        for filler in FILLERS
        for train in plan.training_for(filler)
    ]
    yield table(["Filler", "Training", OURS, MPS, "Ratio", OURS_MPS], rows, labels=2)


def constants(seen: Evidence) -> Iterator[str]:
    yield "### Across the constants' range"
    yield prose("""Each row changes one constant. A cell gives the rate of `predictive`, then that
        of `mps`, on the single-GPU jobs whose bubbles have room for a pass.""")
    rows = []
    for variation in ["", *plan.RANGES]:
        pairs = [
            [seen.ranges.get((variation, t, w), seen.rates["qwen", t, w]) for w in (OURS, MPS)]
            for t in plan.RANGE_TRAINING
        ]
        mean = geometric_mean(quotient(ours, theirs) for ours, theirs in pairs)
        cells = [f"{ours:.3g} / {theirs:.3g}" for ours, theirs in pairs]
        rows.append([f"`{variation}`" if variation else "Defaults", *cells, times(mean)])
    yield table(["Constant", *plan.RANGE_TRAINING, "Mean ratio"], rows)


def against_baselines(seen: Evidence) -> Iterator[str]:
    yield "## Latency"
    yield prose(f"""Light load is {plan.LOADS["light"]:.0%} of the rate that `predictive` sustains,
        and heavy load {plan.LOADS["heavy"]:.0%}. A cell gives p50 / p95 / p99 in ms, and the
        training's slowdown. "Over" means that the queue was still growing. All policies have the
        same dispatcher. `exclusive` has a second GPU for each of the training's, and `tokens` has
        its default constants.""")
    for kind, train in plan.PARALLELISM.items():
        yield f"### {kind} parallelism: {train}"
        columns = [f"{load.title()}, {seen.rate_at(train, load):.2g}/s" for load in plan.LOADS]
        rows = []
        for who in plan.CONTENDERS:
            results = [latencies(seen.latencies[train, load, who]) for load in plan.LOADS]
            rows.append([who, *(f"{' / '.join(each[:3])} at {each[3]}" for each in results)])
        yield table(["Policy", *columns], rows)


def beside_the_paper(seen: Evidence) -> Iterator[str]:
    yield "## Beside the paper"
    cases = list(product(plan.PARALLELISM.values(), plan.LOADS))
    ours, theirs = ([seen.latencies[(*case, who)] for case in cases] for who in (OURS, MPS))
    ratios = [one["p95_ms"] / other["p95_ms"] for one, other in zip(ours, theirs, strict=True)]
    yield prose(f"""SpecInF (arXiv 2503.02550) reports a p95 {PAPER_GAIN:.0%} below MPS's. **Where
        MPS lets kernels overlap, that holds in {sum(r <= 1 - PAPER_GAIN for r in ratios)} of the
        {len(cases)} cases above.** Our p95 is {min(ratios):.1f} to {max(ratios):.1f} times that of
        `mps`, since a request waits for bubbles. What that buys is training time: `mps` slows
        training by up to {max(each["slowdown"] for each in theirs):.1%}, and `predictive` by up to
        {max(each["slowdown"] for each in ours):.2%}.""")
    yield prose("""The claim needs training kernels that are long and fill the GPU. Each of a
        request's kernels then waits for one of training's, while a bubble is as free as ever.
        `--full-kernels` models that, at the length given; it is an assumption about the job, not
        something that these traces show. The table has the p95 of `mps` at light load in ms, and
        ours against it. Bold marks where the claim holds.""")
    rows = []
    for train in plan.PARALLELISM.values():
        own = seen.latencies[train, "light", OURS]["p95_ms"]
        row = [train]
        for length in plan.FULL_KERNELS:
            result = seen.full_kernels[train, length]
            change = own / result["p95_ms"] - 1
            mark = "**" if change <= -PAPER_GAIN else ""
            row.append(f"{latency(result, 95)}, {mark}{change:+.0%}{mark}")
        rows.append(row)
    yield table(["Training", *(f"Kernels of {each}" for each in plan.FULL_KERNELS)], rows)


def dispatch(seen: Evidence) -> Iterator[str]:
    yield "## Choosing the replica"
    yield prose("""The p95 in ms when each request goes to the replica that is expected to finish it
        first, and with `--dispatch round-robin`. Here pipeline-pp4 has all 8 ranks. Its last stage
        is overloaded; the synthetic pipelines have 4 equal stages.""")
    rows = []
    for train, rate in plan.DISPATCH_CASES:
        ours, theirs = (seen.dispatch[train, rate, rule] for rule in plan.RULES)
        share = ours["p95_ms"] / theirs["p95_ms"]
        target = 1 if train in plan.BALANCED else DISPATCH_TARGET
        judged = f"{target:.2f}, {verdict(share <= target)}"
        rows.append([train, rate, latency(ours, 95), latency(theirs, 95), f"{share:.2f}", judged])
    yield table(["Training", "Requests/s", "By finish", "In turn", "Ratio", "Target"], rows)


def served(result: Result) -> list[str]:
    local = round(result["local_share"] * result["requests"])
    share = result["local_in_time_share"]
    in_time = "" if share is None else f"{share:.1%}, {verdict(share >= IN_TIME_TARGET)}"
    part = f"{local:,} ({result['local_share']:.0%})"
    return [part, in_time, latency(result, 99), f"{result['slowdown']:.2%}"]


def objective(seen: Evidence) -> Iterator[str]:
    yield "## With an objective"
    local = [(r["local_share"] * r["requests"], r) for r in seen.objective.values()]
    in_time = sum(count * (r["local_in_time_share"] or 0) for count, r in local)
    yield prose(f"""`--slo {OBJECTIVE_MS}ms --spill 2`, for the first {plan.ARRIVAL_MINUTES} minutes
        of Azure's LLM arrivals: conv is steady, and code comes in bursts. The target is that
        {IN_TIME_TARGET:.0%} of the requests served locally meet the objective. Over all rows,
        {in_time / sum(count for count, _ in local):.2%} do. A device that is too slow for the
        objective still gets a trial request now and then, to find out whether that has changed, and
        those miss. Where a lone request takes most of the objective, trials and the chance of a
        slow step keep the share under the target. The p99 includes spilled requests.""")
    columns = ["Served locally", "Of those, in time", "p99, ms", "Slowdown"]
    rows = [[*case, *served(result)] for case, result in seen.objective.items()]
    yield table(["Training", "Arrivals", *columns], rows, labels=2)
    yield prose(f"""With `--control-share 10%`, filling rests for seconds at a time. The dispatcher
        knows those slots beforehand, and spills what they would make late. Arrivals are
        {plan.ARRIVALS[0]}.""")
    rows = [[*case, *served(result)] for case, result in seen.controlled.items()]
    yield table(["Training", *columns], rows)


def page(seen: Evidence) -> str:
    sections = (introduction, sustained_rates, constants, against_baselines, beside_the_paper)
    blocks = (block for each in (*sections, dispatch, objective) for block in each(seen))
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "docs/online-results.md")
    arguments = parser.parse_args()
    arguments.out.write_text(page(plan.gather(plan.OnlineReplayer(arguments))))
    print(f"wrote {arguments.out}")


if __name__ == "__main__":
    main()
