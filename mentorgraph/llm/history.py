"""Which turns a model is sent. A finished turn is read and measured once, however many calls it then goes into."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from langchain_core.messages import AnyMessage

from mentorgraph.catalog.entries import COORDINATOR, ROUTER
from mentorgraph.limits import Limits
from mentorgraph.llm.sizes import tokens
from mentorgraph.llm.view import View
from mentorgraph.transcript.marks import (
    result_mark,
    step_mark,
)
from mentorgraph.transcript.turn import Turn

_LARGE_TOKENS = 2_000


@dataclass
class PastTurn:
    source: Sequence[AnyMessage]
    turn: Turn
    view: View
    tokens: int


@dataclass(frozen=True)
class History:
    """One agent's history. `memo` holds finished turns, and may outlive the run."""

    agent: str
    limits: Limits
    memo: dict[tuple[int, bool], PastTurn]

    def view(
        self, messages: Sequence[AnyMessage], turn: Turn, budget: int, subject: str | None, room: int | None = None
    ) -> tuple[View, int]:
        """A view of about `budget` tokens at most, and the index of the message at which it starts.

        The current turn, and the one before it, may go past the budget, but not past the `room` in the model's window.
        """
        current = View(self.agent, self.limits).add_current(turn, subject, room)
        most = self.limits.history_tokens if room is None else min(self.limits.history_tokens, room)
        past = self._window(messages, turn, min(budget, most), most, tokens(current.messages))
        view = View(self.agent, self.limits)
        for one in _without_poison(past):
            if not view.extend(one.view):
                view.add_past(one.turn)
        if not view.extend(current):
            view.add_current(turn, subject, room)
        return view, past[0].turn.start if past else turn.start

    def _window(self, messages: Sequence[AnyMessage], turn: Turn, budget: int, most: int, used: int) -> list[PastTurn]:
        """Past the limit, half of it is dropped at once, so that the request's start then stays the same for long."""
        past, start = [], _last_start(self.agent, messages, turn)
        while start < turn.start:
            past.append(self._past_turn(messages, start))
            start += len(past[-1].source)
        total, first = used + sum(one.tokens for one in past), 0
        if total > budget:
            # A follow-up leans on the turn before it, so that one stays for as long as it fits at all.
            while first < len(past) and total > (budget // 2 if first < len(past) - 1 else most):
                total, first = total - past[first].tokens, first + 1
        return past[first:]

    def _past_turn(self, messages: Sequence[AnyMessage], start: int) -> PastTurn:
        key = (start, self.agent == COORDINATOR)  # all other agents see a finished turn alike
        known = self.memo.get(key)
        end = start + len(known.source) if known else start
        if known and end < len(messages) and messages[end].type == "human" and messages[start:end] == known.source:
            return known
        end = next(i for i in range(start + 1, len(messages)) if messages[i].type == "human")
        turn = Turn(messages, start, end)
        view = View(self.agent, self.limits).add_past(turn)
        known = self.memo[key] = PastTurn(messages[start:end], turn, view, tokens(view.messages))
        return known


def _without_poison(past: list[PastTurn]) -> list[PastTurn]:
    """A large turn that failed, and failed the next one too, may be what the provider refuses. It is not sent again."""

    def is_poison(one: PastTurn, following: PastTurn) -> bool:
        if one.tokens <= _LARGE_TOKENS or one.turn.reply or following.turn.own_steps:
            return False
        return not any(result_mark(result).recorded for result in one.turn.results())

    return [*(one for one, following in pairwise(past) if not is_poison(one, following)), *past[-1:]]


def _last_start(agent: str, messages: Sequence[AnyMessage], turn: Turn) -> int:
    """Where the last window of its kind began: the coordinator's, or the one that all other agents share."""
    for mark in (step_mark(message) for message in reversed(messages) if message.type == "ai"):
        if mark.prompt and mark.agent != ROUTER and (mark.agent == COORDINATOR) == (agent == COORDINATOR):
            since = mark.since
            return (
                since if isinstance(since, int) and 0 < since <= turn.start and messages[since].type == "human" else 0
            )
    return 0
