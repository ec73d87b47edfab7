"""Figures over an evaluation's runs. Each takes, for every scenario, whether each of its runs passed."""

import math
import statistics
from collections.abc import Sequence

Outcomes = Sequence[Sequence[bool]]

_Z = statistics.NormalDist().inv_cdf(0.975)


def pass_rate(outcomes: Outcomes) -> float:
    return sum(map(sum, outcomes)) / sum(map(len, outcomes))


def pass_k(outcomes: Outcomes, k: int) -> float:
    """The chance that k runs of a scenario all pass, estimated without bias from its runs."""
    return statistics.fmean(math.comb(sum(runs), k) / math.comb(len(runs), k) for runs in outcomes)


def interval(outcomes: Outcomes) -> tuple[float, float]:
    """Wilson's 95% interval.

    Runs of one scenario tend to end alike, so they count for less than independent ones: the sample's size is
    between the number of scenarios and the number of runs, by how much the scenarios' own rates vary.
    """
    rate, scenarios, runs = pass_rate(outcomes), len(outcomes), sum(map(len, outcomes))
    variance = statistics.variance(map(statistics.fmean, outcomes)) / scenarios if scenarios > 1 else 0
    if rate in (0, 1):
        size = float(scenarios)
    else:
        size = min(max(rate * (1 - rate) / variance, scenarios), runs) if variance else runs
    centre = rate + _Z**2 / (2 * size)
    spread = _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    return max((centre - spread) / scale, 0.0), min((centre + spread) / scale, 1.0)
