"""The measurements of the overhead benchmark. Frameworks take turns, so that a busy spell slows them all alike."""

import itertools
import os
import resource
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import mean, median
from typing import Any

from harness.apps.cases import TURNS
from harness.judge import is_right
from harness.scripted_server import ScriptedServer
from harness.worker import Worker

WARM_UP_ROUNDS = 3
WINDOW = 12
_names = itertools.count()


class Contestant:
    """One framework with a freshly built app, under a model name of its own so that the server can count for it."""

    def __init__(self, worker: Worker, server: ScriptedServer, app: str = "cases") -> None:
        self.worker, self.server, self.model = worker, server, f"scripted-{next(_names)}"
        self.build_seconds = worker.ask("open", app=app, url=server.url, model=self.model)

    def turn(self, thread: str, kind: str) -> float:
        """CPU milliseconds. A turn that goes wrong ends the benchmark, as its time would mean nothing."""
        result = self.worker.ask("send", thread=thread, text=TURNS[kind].text)
        if result["error"] or not is_right(TURNS[kind], result):
            raise SystemExit(f"{self.worker.framework} got {kind} wrong: {result}")
        return result["cpu"] * 1000

    def usage(self) -> dict[str, int]:
        return self.server.usage(self.model)


def round_of(name: object) -> list[tuple[str, str]]:
    """READ and WRITE each open a thread. FOLLOW comes after READ."""
    return [(f"read-{name}", "READ"), (f"write-{name}", "WRITE"), (f"read-{name}", "FOLLOW")]


def model_calls(contestant: Contestant) -> list[int]:
    totals = [contestant.usage()["calls"]]
    for thread, kind in round_of("calls"):
        contestant.turn(thread, kind)
        totals.append(contestant.usage()["calls"])
    return [after - before for before, after in itertools.pairwise(totals)]


def short_turns(contestants: Mapping[Any, Contestant], rounds: int) -> dict[Any, dict[str, float]]:
    """The median CPU milliseconds of each kind of turn."""
    times: dict[Any, dict[str, list[float]]] = {name: defaultdict(list) for name in contestants}
    for number in range(WARM_UP_ROUNDS + rounds):
        for name, contestant in contestants.items():
            for thread, kind in round_of(number):
                times[name][kind].append(contestant.turn(thread, kind))
    return {name: {kind: median(ms[WARM_UP_ROUNDS:]) for kind, ms in kinds.items()} for name, kinds in times.items()}


def kind_of_turn(index: int) -> str:
    return list(TURNS)[index % len(TURNS)]


def typical(times: Sequence[float]) -> float:
    """A turn's cost at the end of `times`: the mean of each kind's median over the last turns."""
    window = times[-WINDOW:]
    return mean(median(window[start :: len(TURNS)]) for start in range(len(TURNS)))


@dataclass
class LongThread:
    """One conversation that repeats READ, WRITE and FOLLOW. The lists have an entry for each turn."""

    contestant: Contestant
    cpu: list[float] = field(default_factory=list)
    stored: list[int] = field(default_factory=list)

    def advance(self) -> None:
        self.cpu.append(self.contestant.turn("long", kind_of_turn(len(self.cpu))))
        self.stored.append(self.contestant.worker.ask("stored"))

    def cpu_curve(self) -> dict[int, float]:
        return {turn: typical(self.cpu[:turn]) for turn in range(WINDOW, len(self.cpu) + 1)}


def advance_to(threads: Iterable[LongThread], turn: int) -> None:
    while behind := [thread for thread in threads if len(thread.cpu) < turn]:
        for thread in behind:
            thread.advance()


def start_up(commands: Mapping[str, Sequence[str]], runs: int) -> dict[str, tuple[float, float]]:
    """The median CPU and wall seconds of each command, after one run that fills the caches."""
    times = defaultdict(list)
    caching = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    for _ in range(1 + runs):
        for name, command in commands.items():
            cpu, wall = _children_cpu(), time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=caching)
            times[name].append((_children_cpu() - cpu, time.perf_counter() - wall))
    return {name: tuple(map(median, zip(*pairs[1:], strict=True))) for name, pairs in times.items()}


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
