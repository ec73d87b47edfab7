"""Which turns a model is sent: the last few whole, and those before them in short.

The window moves seldom and in large steps. In between, each request starts with the one before it, so that a
provider's prompt cache keeps working.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from langchain_core.messages import AnyMessage

from mentorgraph.catalog.entries import COORDINATOR, ROUTER
from mentorgraph.limits import Limits
from mentorgraph.llm import recap
from mentorgraph.llm.sizes import tokens, tokens_of_text
from mentorgraph.llm.view import View
from mentorgraph.transcript.past import PastTurn
from mentorgraph.transcript.turn import Turn

_ROUTING_SHARE = 8
_FEWEST_WHOLE_TURNS, _USUAL_WHOLE_TURNS, _MOST_WHOLE_TURNS = 3, 12, 24
_WORTHWHILE_SHARE = 0.6
_MOST_TURNS = 200
_TOKENS_A_TURN = 160
_LARGE_TOKENS = 2_000


def most_turns(limits: Limits) -> int:
    """No model is sent more turns than this, however short they are. So a chat need not load more."""
    return max(_MOST_TURNS, limits.history_tokens // _TOKENS_A_TURN)


class Window(NamedTuple):
    """How many finished turns are sent, and how many of those are whole."""

    turns: int = 0
    whole: int = 0


class _InShort(NamedTuple):
    parts: list[recap.Part]
    tokens: int


class _Whole(NamedTuple):
    view: View
    tokens: int


@dataclass(frozen=True)
class History:
    """One agent's history. `past` holds the finished turns."""

    agent: str
    limits: Limits
    past: Sequence[PastTurn]
    only_routes: bool
    """Whether it is a coordinator that needs just enough to tell what a follow-up refers to."""

    def view(self, turn: Turn, subject: str | None, room: int | None) -> tuple[list[AnyMessage], Window]:
        """The messages, within `history_tokens` or a share of it.

        The current turn, and the one before it, may go past that share, but not past the `room` in the model's window.
        """
        current = self._new_view().add_current(turn, subject, room)
        if not self.past:
            return current.messages, Window()
        most = self.limits.history_tokens if room is None else min(self.limits.history_tokens, room)
        budget = self.limits.history_tokens // (_ROUTING_SHARE if self.only_routes else 1)
        window = self._fitted(self._last_window(turn), min(budget, most), most, tokens(current.messages))
        view, recent = self._new_view(), self._recent(window)
        older = self._shortened[window.whole : window.turns]
        view.messages = recap.as_messages(part for one in reversed(older) for part in one.parts)
        for one in recent:
            if not view.extend(self._whole(one).view):
                view.add_past(one.turn)
        if not view.extend(current):
            view.add_current(turn, subject, room)
        return view.messages, window

    def last_turns(self, count: int) -> Sequence[PastTurn]:
        return self.past[len(self.past) - count :]

    def _last_window(self, turn: Turn) -> Window:
        """That of the last request of its kind, with the turns since. All agents but the coordinator share one."""
        for since, one in enumerate(chain([turn], (one.turn for one in reversed(self.past)))):
            for mark in (step.mark for step in reversed(one.own_steps)):
                if mark.window and mark.agent != ROUTER and (mark.agent == COORDINATOR) == self._is_coordinator:
                    return Window(*(min(max(count, 0) + since, len(self.past)) for count in mark.window))
        return Window(len(self.past), len(self.past))

    def _fitted(self, window: Window, budget: int, most: int, used: int) -> Window:
        turns = window.turns if window.turns <= most_turns(self.limits) else most_turns(self.limits) // 2
        whole = min(turns, window.whole if window.whole <= _MOST_WHOLE_TURNS else _FEWEST_WHOLE_TURNS)
        # Newest first. The turns from `whole` up to `turns` are in short.
        short = [one.tokens for one in self._shortened]
        full = [self._whole(one).tokens for one in reversed(self.last_turns(whole))]

        def size() -> int:
            return used + sum(full[:whole]) + sum(short[whole:turns])

        # Shortening turns costs a cache miss, which is worth it only where calls and results are much of them.
        if whole > _USUAL_WHOLE_TURNS and sum(short[:whole]) <= sum(full) * _WORTHWHILE_SHARE:
            whole = _FEWEST_WHOLE_TURNS
        if size() > budget:
            # A follow-up leans on the turn before it, so that one stays whole for as long as it fits at all.
            while whole > 1 and size() > budget // 2:
                whole -= 1
            # One large turn does not push out all the others.
            while size() > budget // 2 and sum(short[whole:turns]) > budget // 4:
                turns -= 1
            if size() > most:
                whole = 0
            while turns and size() > most:
                turns -= 1
        return Window(turns, whole)

    def _recent(self, window: Window) -> list[PastTurn]:
        turns = self.last_turns(window.whole)
        return [one for one, following in pairwise(turns) if not self._is_poison(one, following)] + [*turns[-1:]]

    @cached_property
    def _shortened(self) -> list[_InShort]:
        """Each turn that may be sent, newest first."""
        key, turns = (_InShort, self._is_coordinator), self.past[-most_turns(self.limits) :]
        return [one.once(key, self._read_in_short) for one in reversed(turns)]

    def _is_poison(self, failed: PastTurn, following: PastTurn) -> bool:
        """A large turn that failed, and failed the next one too, may be what the provider refuses."""
        if failed.turn.reply or following.turn.own_steps or self._whole(failed).tokens <= _LARGE_TOKENS:
            return False
        return not _has_write(failed.turn)

    @cached_property
    def _is_coordinator(self) -> bool:
        return self.agent == COORDINATOR

    def _new_view(self) -> View:
        return View(self.agent, self.limits, only_routes=self.only_routes)

    def _whole(self, past: PastTurn) -> _Whole:
        return past.once((_Whole, self._is_coordinator), self._read_whole)

    def _read_whole(self, past: PastTurn) -> _Whole:
        view = self._new_view().add_past(past.turn)
        return _Whole(view, tokens(view.messages))

    def _read_in_short(self, past: PastTurn) -> _InShort:
        parts = recap.in_short(
            past.turn, self.limits, with_reads=not self._is_coordinator, only_routes=self.only_routes
        )
        size = sum(tokens_of_text(part) if isinstance(part, str) else tokens([part]) for part in parts)
        if size > _LARGE_TOKENS and not (past.turn.reply or _has_write(past.turn)):
            return _InShort([], 0)  # it failed, and may be what the provider refuses
        return _InShort(parts, size)


def _has_write(turn: Turn) -> bool:
    return any(step.is_recorded for step in turn.steps)
