"""Replays `predictive` on the public traces and compares it with its targets.

On every pair it should keep slowdown within 1%, and get 95% of what `tokens` gets when tuned to the
same slowdown. Its offline share should be 85% of `clairvoyant`'s in the geometric mean, 65% on the
worst pair, and 80% in the mean with a filler of 2 ms kernels. All figures come from a model.
"""

import shlex
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from replay_grid import (
    BUSY,
    FILLERS,
    LIMIT,
    LONG_KERNELS,
    SHARING,
    TRAINING,
    Replayer,
    Result,
    argument_parser,
    geometric_mean,
    ratio,
    share_of,
    tokens_at,
)

Pair = tuple[str, str, str]  # Sharing, training, filler.


def measure(replayer: Replayer, pair: Pair) -> Result:
    sharing, train, filler = pair
    policies = "clairvoyant,reactive"
    if train in TRAINING and filler in FILLERS:
        policies += ",tokens"
    job = (train, filler, "--sharing", sharing)
    long_only = replayer.baseline("clairvoyant", *job, "--shortest-bubble", "1ms")
    return replayer.baseline(policies, *job, "--tune-tokens") | {
        "long bubbles": long_only["clairvoyant"],
        "predictive": replayer.ours(*job)["predictive"],
    }


def of_tokens(results: Result, slowdown: float | None = None) -> float:
    ours = results["predictive"]
    theirs = tokens_at(results["tokens_frontier"], slowdown or ours["slowdown"])
    return ratio(ours["offline_share"], theirs)


def print_pairs(measured: dict[Pair, Result]) -> None:
    print(
        f"{'sharing':10}{'training':18}{'filler':7}{'slowdown':>9}{'charged':>9}{'share':>7}"
        f"{'bound':>7}{'of bound':>9}{'of 1ms+':>8}{'reactive':>9}"
        f"{'of tokens':>10}{'at 1%':>7}{'markers':>8}{'polls/s':>8}"
    )
    for (sharing, train, filler), results in measured.items():
        ours = results["predictive"]
        tokens = ""
        if "tokens" in results:
            tokens = f"{min(of_tokens(results), 99):10.0%}{min(of_tokens(results, LIMIT), 99):7.0%}"
        print(
            f"{sharing:10}{train:18}{filler:7}{ours['slowdown']:8.2%}"
            f"{'!' if ours['slowdown'] > LIMIT else ' '}{ours['charged_share']:9.2%}"
            f"{ours['offline_share']:7.1%}{results['clairvoyant']['offline_share']:7.1%}"
            f"{share_of(results, 'predictive', 'clairvoyant'):9.0%}"
            f"{share_of(results, 'predictive', 'long bubbles'):8.0%}"
            f"{share_of(results, 'reactive', 'clairvoyant'):9.0%}{tokens:17}"
            f"{ours['markers_per_step']:8.0f}{ours['polls_per_s']:8.0f}"
        )
    print(
        "'charged' is the guard's account of the slowdown. 'bound' is clairvoyant's offline share;"
        "\n'of 1ms+' compares with a clairvoyant that leaves bubbles under 1 ms alone. 'reactive'"
        "\nis that gate's share of the bound. 'of tokens' compares with tokens tuned to the same"
        "\nslowdown, and 'at 1%' with tokens tuned to the limit. Markers are for each step."
    )


class Check(NamedTuple):
    what: str
    value: float
    target: float
    at_most: bool = False

    @property
    def verdict(self) -> str:
        met = self.value <= self.target if self.at_most else self.value >= self.target
        return "met" if met else "MISSED"


def among(
    measured: dict[Pair, Result], sharing: str, trainings: Iterable[str], fillers: Iterable[str]
) -> list[Result]:
    return [measured[pair] for pair in product([sharing], trainings, fillers) if pair in measured]


def checks(sharing: str, measured: dict[Pair, Result]) -> Iterator[Check]:
    def of_bound(chosen: list[Result]) -> list[float]:
        return [share_of(results, "predictive", "clairvoyant") for results in chosen]

    def slowdown(what: str, chosen: list[Result]) -> Check:
        return Check(what, max(each["predictive"]["slowdown"] for each in chosen), LIMIT, True)

    if pairs := among(measured, sharing, TRAINING, FILLERS):
        yield slowdown("largest slowdown", pairs)
        yield Check("share of the bound, geometric mean", geometric_mean(of_bound(pairs)), 0.85)
        yield Check("share of the bound, worst pair", min(of_bound(pairs)), 0.65)
        yield Check("share of tuned tokens, worst pair", min(map(of_tokens, pairs)), 0.95)
    if pairs := among(measured, sharing, TRAINING, LONG_KERNELS):
        yield slowdown("2 ms kernels: largest slowdown", pairs)
        yield Check("2 ms kernels: share of the bound, mean", geometric_mean(of_bound(pairs)), 0.80)
    if pairs := among(measured, sharing, BUSY, FILLERS | LONG_KERNELS):
        yield slowdown("busy-v100: largest slowdown", pairs)


def print_summary(sharing: str, measured: dict[Pair, Result]) -> None:
    print(f"\n{sharing}:")
    for check in checks(sharing, measured):
        print(f"  {check.what:44}{check.value:8.2%}  target {check.target:4.0%}  {check.verdict}")
    for what, fillers, policy, other in (
        ("share of the 1ms+ bound, geometric mean", FILLERS, "predictive", "long bubbles"),
        ("2 ms kernels: reactive's share of the bound", LONG_KERNELS, "reactive", "clairvoyant"),
    ):
        if pairs := among(measured, sharing, TRAINING, fillers):
            mean = geometric_mean(share_of(results, policy, other) for results in pairs)
            print(f"  {what:44}{mean:8.2%}")


def main() -> None:
    trainings, fillers = [*TRAINING, *BUSY], [*FILLERS, *LONG_KERNELS]
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--train", nargs="+", choices=trainings, default=trainings)
    add("--filler", nargs="+", choices=fillers, default=fillers)
    add("--sharing", nargs="+", choices=SHARING, default=SHARING)
    add("--quick", action="store_true", help="one rank, and neither vit nor busy-v100")
    add("--options", default="", help="for every replay, as in --options='--seed 2'")
    arguments = parser.parse_args()

    options = shlex.split(arguments.options) + (["--ranks", "1"] if arguments.quick else [])
    replayer = Replayer(arguments, options)
    pairs: list[Pair] = list(product(arguments.sharing, arguments.train, arguments.filler))
    if arguments.quick:
        pairs = [pair for pair in pairs if pair[1] not in BUSY and pair[2] != "vit"]
    measured = replayer.each(pairs, lambda pair: measure(replayer, pair))

    print_pairs(measured)
    for sharing in arguments.sharing:
        print_summary(sharing, measured)


if __name__ == "__main__":
    main()
