"""The arithmetic of a paired measurement. No clock and no process is touched here."""

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

STUDENT_T_975 = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571}


@dataclass(frozen=True)
class Window:
    """A stretch of time under one condition."""

    start: float
    end: float
    idle_seconds: float = 0

    @property
    def length(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Estimate:
    """A value, and the half-width of its 95% interval."""

    value: float
    margin: float


def mean_step(ends: Sequence[float], window: Window) -> float | None:
    """The mean length of the steps that lie wholly inside the window."""
    inside = ends[bisect.bisect_left(ends, window.start) : bisect.bisect_right(ends, window.end)]
    return (inside[-1] - inside[0]) / (len(inside) - 1) if len(inside) > 1 else None


def batch_rate(ends: Sequence[float], running: Sequence[Window], window: Window) -> float:
    """Batches a second in `window`, of a process that was stopped outside `running`.

    A batch that spans several windows is divided among them by its running time in each. Leaving
    it out would not do: a gated filler ends only a few batches in a window.
    """

    def running_time(start: float, end: float) -> float:
        return sum(max(0.0, min(end, each.end) - max(start, each.start)) for each in running)

    def done_by(moment: float) -> float:
        done = bisect.bisect_right(ends, moment)
        if done in (0, len(ends)):
            return done
        whole = running_time(ends[done - 1], ends[done])
        return done + (running_time(ends[done - 1], moment) / whole if whole else 0)

    return (done_by(window.end) - done_by(window.start)) / window.length


def paired_ratio(pairs: Sequence[tuple[float, float]]) -> Estimate:
    """The ratio of the two means. Drift that moves both of a pair leaves its interval narrow."""
    base = statistics.fmean(below for _, below in pairs)
    ratio = statistics.fmean(above for above, _ in pairs) / base
    spread = statistics.stdev(above - ratio * below for above, below in pairs)
    freedom = len(pairs) - 1
    quantile = STUDENT_T_975.get(freedom, 1.96 + 2.4 / freedom + 3 / freedom**2)
    return Estimate(ratio, quantile * spread / base / math.sqrt(len(pairs)))
