"""Runs every scenario on every mentor, several at a time."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any, TypedDict, Unpack

from tqdm.auto import tqdm

from mentorgraph.catalog.models import unwrapped
from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import InvalidInput, suggest
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.testing.evaluation.files import Scenarios, read_scenarios, refuse
from mentorgraph.testing.evaluation.results import Evaluation
from mentorgraph.testing.evaluation.trials import Trial, run_trial
from mentorgraph.testing.scripted import ScriptedModel

Candidate = Mentor | Callable[[], Mentor]
Candidates = Candidate | Mapping[str, Candidate]

_CONCURRENCY = 4


class Options(TypedDict, total=False):
    repeats: int
    real_actions: bool
    concurrency: int | None
    threshold: float
    progress: bool


def evaluate(mentor: Candidates, scenarios: Scenarios, **options: Unpack[Options]) -> Evaluation:
    """Hold each scenario's conversation with the mentor's own model, on a scratch database, and judge how it ends.

    Args:
        mentor: A `Mentor`, a function that builds a fresh one for each run, or a dict of either to compare by name.
        scenarios: A YAML file, a folder of them, a dict of the same shape, or a list of any of these.
        repeats: How often each scenario is run. By default once.
        real_actions: Really run the writes. Reads and checks always do run.
        concurrency: How many runs go at once. By default 4, or 1 where runs would share a script or real writes.
        threshold: The pass rate that each mentor needs for the report to be `ok`. By default 1.
        progress: False hides the bar that a terminal or a notebook is shown.

    Raises:
        DefinitionError: A scenario has a mistake, or names what no mentor has. Nothing has run.
        InvalidInput: An option is unknown or malformed.
    """
    plan = _Plan(mentor, scenarios, options)
    with plan.progress_bar() as bar, ExitStack() as stack:
        if plan.concurrency == 1:  # on the caller's own thread, to which the app's services may be bound
            for trial in plan.trials:
                complete(plan.run(SYNC, trial))
                bar.update()
        else:
            pool = ThreadPoolExecutor(plan.concurrency, "mentorgraph-evaluation")
            stack.callback(pool.shutdown, cancel_futures=True)
            for ended in as_completed([pool.submit(lambda t: complete(plan.run(SYNC, t)), one) for one in plan.trials]):
                ended.result()
                bar.update()
    return Evaluation(plan.trials, plan.threshold)


async def aevaluate(mentor: Candidates, scenarios: Scenarios, **options: Unpack[Options]) -> Evaluation:
    """The async twin of `evaluate`."""
    plan = _Plan(mentor, scenarios, options)
    waiting = iter(plan.trials)

    async def work() -> None:
        for trial in waiting:
            await plan.run(ASYNC, trial)
            bar.update()

    with plan.progress_bar() as bar:
        workers = [asyncio.create_task(work()) for _ in range(min(plan.concurrency, len(plan.trials)))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
    return Evaluation(plan.trials, plan.threshold)


class _Plan:
    """An evaluation's runs, with all that could be wrong with them found before the first."""

    def __init__(self, mentor: Candidates, scenarios: Scenarios, options: Options) -> None:
        _check(options)
        self._options, self.threshold = options, options.get("threshold", 1.0)
        self._candidates = (
            {str(name): one for name, one in mentor.items()} if isinstance(mentor, Mapping) else {"mentor": mentor}
        )
        if not self._candidates:
            raise InvalidInput("There is no mentor to evaluate. Give at least one.")
        self._scenarios = {scenario.name: scenario for scenario in read_scenarios(scenarios)}
        self._first = {name: _built(candidate) for name, candidate in self._candidates.items()}
        self._unused = dict(self._first)
        catalogs = [built._app.catalog for built in self._first.values()]
        refuse([mistake for scenario in self._scenarios.values() for mistake in scenario.unknown_names(catalogs)])
        self.concurrency = options.get("concurrency") or (1 if self._runs_share_state() else _CONCURRENCY)
        self.trials = [
            Trial(name, scenario.name, repeat, scenario.user.as_user() if scenario.user else None)
            for name in self._candidates
            for scenario in self._scenarios.values()
            for repeat in range(1, options.get("repeats", 1) + 1)
        ]

    def progress_bar(self) -> "tqdm[Any]":
        is_hidden = None if self._options.get("progress", True) else True  # None hides it from a pipe or a log
        return tqdm(total=len(self.trials), unit="run", leave=False, disable=is_hidden)

    async def run(self, io: Driver, trial: Trial) -> None:
        candidate, scenario = self._candidates[trial.mentor], self._scenarios[trial.scenario]
        mentor = self._unused.pop(trial.mentor, None) or _built(candidate)
        await run_trial(io, mentor._app, scenario, trial, real_actions=self._options.get("real_actions", False))
        if mentor is not self._first[trial.mentor]:  # a function may give that one each time, and its owner closes it
            await io.storage(mentor.close)

    def _runs_share_state(self) -> bool:
        agents = (agent for built in self._first.values() for agent in built._app.catalog.agents.values())
        is_scripted = any(isinstance(model, ScriptedModel) for agent in agents for model, _ in unwrapped(agent.model))
        is_shared = any(isinstance(candidate, Mentor) for candidate in self._candidates.values())
        return is_scripted or (is_shared and self._options.get("real_actions", False))


def _built(candidate: Any) -> Mentor:
    mentor: Mentor = candidate() if callable(candidate) else candidate
    require_mentor(mentor, "evaluate")
    return mentor


def _check(options: Mapping[str, Any]) -> None:
    for name in options.keys() - Options.__optional_keys__:
        raise InvalidInput(f"evaluate has no option {name!r}. {suggest(name, Options.__optional_keys__)}")
    for name in ("repeats", "concurrency"):
        value = options.get(name, 1)
        if not (type(value) is int and value > 0) and (name, value) != ("concurrency", None):
            raise InvalidInput(f"{name} must be a whole number from 1, not {value!r}.")
    if not isinstance(options.get("real_actions", False), bool):
        raise InvalidInput(f"real_actions must be True or False, not {options['real_actions']!r}.")
    threshold = options.get("threshold", 1)
    if not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise InvalidInput(f"threshold must be a share from 0 to 1, such as 0.9, not {threshold!r}.")
