"""Checks with real PyTorch."""

from collections.abc import Sequence

from specinf.gpu_check.outcome import Outcome, judged
from specinf.gpu_check.probe import Figures, UnavailableError
from specinf.gpu_check.rig import PLAIN, ROLES, TRAINER, FailedError, Probe, Rig


def compare_results(runs: dict[str, Figures]) -> Outcome:
    """`runs` has "plain" and each role. What fails without specinf too is not held against it."""
    plain = runs["plain"]
    if not plain["digests"]:
        return Outcome("skipped", "no workload runs here, even without specinf", runs)
    differing = [
        f"{name} as {role}"
        for role, run in runs.items()
        for name, expected in plain["digests"].items()
        if run["digests"].get(name) != expected
    ]
    summary = f"identical: {', '.join(plain['digests'])}"
    if differing:
        summary = f"different or failing: {', '.join(differing)}"
    if plain["errors"]:
        summary += f"; failing without specinf too: {', '.join(plain['errors'])}"
    return judged(not differing, summary, runs)


def transparency(rig: Rig) -> Outcome:
    probes = {}
    for role, under in ROLES.items():
        caches = {
            "TORCHINDUCTOR_CACHE_DIR": str(rig.folder / f"inductor-{role}"),
            "TRITON_CACHE_DIR": str(rig.folder / f"triton-{role}"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        probes[role] = rig.start("pytorch.results", under, caches)
    return compare_results({role: rig.result(probe) for role, probe in probes.items()})


def coverage(rig: Rig) -> Outcome:
    found = rig.run("pytorch.coverage", TRAINER)
    counted, profiled = found["launches_counted"], found["profiler_kernels"]
    summary = f"specinf counted {counted} launches, and PyTorch's profiler {profiled} kernels"
    return judged(counted == profiled, summary, found)


def start_ranks(rig: Rig, under: Sequence[str], name: str) -> list[Probe]:
    meeting = str(rig.folder / f"meeting-{name}")
    loopback = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_NET": "Socket"}
    return [
        rig.start(
            "pytorch.all_reduce",
            under,
            {**loopback, "NCCL_HOSTID": f"specinf-{name}-{rank}"},
            meets=name,
            rank=rank,
            meeting=meeting,
        )
        for rank in range(2)
    ]


def nccl(rig: Rig) -> Outcome:
    plain, followed = start_ranks(rig, PLAIN, "plain"), start_ranks(rig, TRAINER, "trainer")
    try:
        found = {"plain": [rig.result(rank)["digest"] for rank in plain]}
    except FailedError as error:
        raise UnavailableError(f"two ranks cannot share this GPU, even plain\n{error}") from None
    found["trainer"] = [rig.result(rank)["digest"] for rank in followed]
    same = found["plain"] == found["trainer"]
    summary = f"two ranks' all-reduces give {'the same' if same else 'other'} results under specinf"
    return judged(same, summary, found)
