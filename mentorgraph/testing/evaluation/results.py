"""What an evaluation found."""

from dataclasses import dataclass
from typing import Any

from mentorgraph.errors import InvalidInput, suggest
from mentorgraph.testing.evaluation import display, figures
from mentorgraph.testing.evaluation.trials import Trial


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The runs of some scenarios. Where mentors are compared, `evaluation["name"]` has one mentor's alone.

    Attributes:
        trials: Each run, by mentor, scenario and repeat.
        threshold: The pass rate that each mentor needs for `ok`.
    """

    trials: list[Trial]
    threshold: float = 1.0

    def __getitem__(self, mentor: str) -> "Evaluation":
        if mentor not in self.mentors:
            raise KeyError(f"No mentor is called {mentor!r}. {suggest(str(mentor), self.mentors)}")
        return Evaluation([trial for trial in self.trials if trial.mentor == mentor], self.threshold)

    @property
    def mentors(self) -> list[str]:
        return list(dict.fromkeys(trial.mentor for trial in self.trials))

    @property
    def ok(self) -> bool:
        """Whether each mentor's pass rate reaches the threshold."""
        return all(self[name].pass_rate >= self.threshold for name in self.mentors)

    @property
    def pass_rate(self) -> float:
        """The share of runs in which every turn ended as expected."""
        return figures.pass_rate(self._outcomes)

    @property
    def interval(self) -> tuple[float, float]:
        """The pass rate's 95% interval, which allows for runs of one scenario ending alike."""
        return figures.interval(self._outcomes)

    def pass_k(self, k: int | None = None) -> float:
        """pass^k: the chance that a scenario passes k times in a row.

        Args:
            k: By default, the number of repeats.

        Raises:
            InvalidInput: It is not from 1 to that number.
        """
        repeats = len(self._outcomes[0])
        if k is not None and not (type(k) is int and 1 <= k <= repeats):
            raise InvalidInput(f"k must be from 1 to the number of repeats, which is {repeats}, not {k!r}.")
        return figures.pass_k(self._outcomes, k or repeats)

    @property
    def false_claims(self) -> int:
        """How many answers the reply check withheld."""
        return sum(trial.false_claims for trial in self.trials)

    @property
    def failures(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.passed]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each run, which `pandas.DataFrame` takes."""
        return [
            {
                **{key: getattr(trial, key) for key in ("mentor", "scenario", "repeat", "passed", "error")},
                "problems": "; ".join(trial.problems),
                **_costs(trial),
            }
            for trial in self.trials
        ]

    @property
    def summary(self) -> list[dict[str, Any]]:
        """A row for each mentor. False claims and errors are totals, and the costs are means for one run."""
        return [self[name]._summary() for name in self.mentors]

    def _summary(self) -> dict[str, Any]:
        costs, (low, high) = list(map(_costs, self.trials)), self.interval
        return {
            "mentor": self.trials[0].mentor,
            "runs": len(self.trials),
            "pass_rate": self.pass_rate,
            "low": low,
            "high": high,
            "k": len(self._outcomes[0]),
            "pass_k": self.pass_k(),
            **{key: sum(cost[key] for cost in costs) / len(costs) for key in costs[0]},
            "false_claims": self.false_claims,
            "errors": sum(trial.error is not None for trial in self.trials),
        }

    @property
    def _outcomes(self) -> list[list[bool]]:
        grouped: dict[tuple[str, str], list[bool]] = {}
        for trial in self.trials:
            grouped.setdefault((trial.mentor, trial.scenario), []).append(trial.passed)
        return list(grouped.values())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return display.as_text(self.summary, self.failures)

    def _repr_html_(self) -> str:
        return display.as_html(self.summary, self.trials)


def _costs(trial: Trial) -> dict[str, float]:
    used = trial.trace.usage
    return {
        "false_claims": trial.false_claims,
        "model_calls": used.model_calls,
        "calls": trial.calls,
        "input_tokens": used.input_tokens,
        "output_tokens": used.output_tokens,
        "seconds": trial.seconds,
    }
