"""Draws the overhead benchmark's results."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from harness.environments import FRAMEWORKS
from harness.measures import LongThread


def draw(path: Path, short: Mapping[str, Mapping[str, float]], long: Mapping[str, LongThread], turns: int) -> None:
    colours = {name: f"C{number}" for number, name in enumerate(FRAMEWORKS)}
    figure = Figure(figsize=(13, 4), layout="constrained")
    bars, cpu, stored = figure.subplots(1, 3)
    totals = [sum(kinds.values()) for kinds in short.values()]
    bars.bar_label(bars.barh(list(short), totals, color=[colours[name] for name in short]), fmt="%.0f", padding=3)
    bars.invert_yaxis()
    bars.set(title="CPU for READ + WRITE + FOLLOW", xlabel="ms")
    for name, thread in long.items():
        curve = {turn: ms for turn, ms in thread.cpu_curve().items() if turn <= turns}
        cpu.plot(list(curve), list(curve.values()), color=colours[name])
        stored.plot(range(1, turns + 1), [size / 1e6 for size in thread.stored[:turns]], color=colours[name])
    cpu.set(title="CPU for a turn of one long thread", xlabel="turn", ylabel="ms", ylim=0)
    stored.set(title="Stored", xlabel="turn", ylabel="MB, log scale", yscale="log")
    for axes in (bars, cpu, stored):
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "overhead"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
