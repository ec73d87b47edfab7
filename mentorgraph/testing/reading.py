"""Turns stored messages and ledger records into a recording's turns."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langchain_core.messages import AnyMessage, ToolCall

from mentorgraph.catalog.entries import ROUTE_TOOL, VERDICT_TOOL
from mentorgraph.gate.operators import ERASED
from mentorgraph.llm import prompts
from mentorgraph.llm.tool_calls import is_shallow
from mentorgraph.storage.records import CallRecord
from mentorgraph.storage.trail import Decided, dump_note
from mentorgraph.testing.transcript import RecordedTurn
from mentorgraph.text import storable
from mentorgraph.transcript.marks import (
    ResultMark,
    message_key,
    page_mark,
    result_mark,
)
from mentorgraph.transcript.turn import Step, Turn, turns
from mentorgraph.user import dump_user

Json = dict[str, Any]


class Reader:
    """`records` are the ledger's, which has every call but the plain reads."""

    def __init__(self, records: Iterable[CallRecord], owner: Json | None = None) -> None:
        self._records = {(record.message_key, record.tool_call_id): record for record in records}
        self._user = owner

    def turns(self, messages: Sequence[AnyMessage]) -> list[RecordedTurn]:
        return [self.turn(turn) for turn in turns(messages) if turn.message]

    def turn(self, turn: Turn) -> RecordedTurn:
        assert turn.message
        steps, read = in_order(turn), list[Json]()
        sender = next((self._user_at(step) for step in steps if step.agent), self._user)
        for step in steps:
            self._user = self._user_at(step)
            if (one := self._step(turn, step)) is not None:
                read.append(one)
        context, tools = page_mark(turn.message)
        said = {"message": turn.message.content, "context": context, "page_tools": list(tools)}
        return RecordedTurn.model_validate({"user": sender, **said, "steps": read})

    def _user_at(self, step: Step) -> Json | None:
        if step.mark.prompt:
            return step.mark.user
        records = (self._record(step, call) for call in step.message.tool_calls)
        return next((dump_user(record.requester) for record in records if record), self._user)

    def _record(self, step: Step, call: ToolCall) -> CallRecord | None:
        return self._records.get((message_key(step.message), call["id"] or ""))

    def _step(self, turn: Turn, step: Step) -> Json | None:
        mark, text = step.mark, str(step.message.text)
        if not step.agent:
            return {"tries": 0, "text": text} if text else None
        read = [(call, self._ending(turn, step, call)) for call in step.message.tool_calls]
        if not any(ending and "trail" in ending and _was_left(ending) for _, ending in read):
            # With nothing to wait behind, the calls that never reached the gate were cut off with their run.
            read = [(call, ending) for call, ending in read if ending is not None]
            if step.message.tool_calls and not read:
                return None
        broken = [*mark.broken, *mark.oversized]
        calls = [
            {"name": call["name"], "args": call["args"], "broken": call["id"] in broken, **(ending or {})}
            for call, ending in read
        ]
        marks = {key: getattr(mark, key) for key in ("agent", "tools", "prompt", "picked", "tries", "stop")}
        if mark.team and text == prompts.NO_REMARK:
            marks["stop"] = "model_failed"
        return {**marks, "text": text, "calls": calls}

    def _ending(self, turn: Turn, step: Step, call: ToolCall) -> Json | None:
        """What came of a call, or None if it never reached the gate."""
        result, record = step.results.get(call["id"] or ""), self._record(step, call)
        mark = result_mark(result) if result else ResultMark()
        reviews = [r for r in turn.reviews.values() if (r.before, r.tool_call_id) == (step.message.id, call["id"])]
        if record:
            record = record.ended("unknown", "exception") if record.status == "running" else record
            # The transcript keeps the roles of an approver whom the ledger has erased.
            is_erased = any(isinstance(note, Decided) and note.by and note.by.id == ERASED.id for note in record.trail)
            trail = mark.trail if is_erased and mark.trail else list(map(dump_note, record.trail))
            ending = _outcome(record.status if record.has_outcome else None, record.cause, record.result, trail)
            if record.cause == "roles" and record.approver_lists and (result is None or mark.before):
                ending["trail"][-1]["requester_is_gone"] = True  # refused with no run to tell the model
        elif result and mark.outcome:
            text = str(result.text).partition(": ")[2] if mark.cause else str(result.text)
            ending = _outcome(mark.outcome, mark.cause, text, mark.trail)
        elif result and call["name"] in (ROUTE_TOOL, VERDICT_TOOL) and result.text != prompts.NOT_RUN:
            return {"to": mark.to}
        elif reviews:
            ending = _outcome(None, None, "", [])
        else:
            return None
        if _was_left(ending) and all(review.has_ended for review in reviews):
            while ending["trail"] and "asked" not in ending["trail"][-1]:
                ending["trail"].pop()  # an approval whose run died took no effect
        return {**ending, "reviews": [review.team for review in reviews]}


def in_order(turn: Turn) -> list[Step]:
    """A turn's steps as they happened. A review is stored in front of the call that it followed."""
    under: dict[str | None, list[Step]] = {}
    for step in turn.steps:
        under.setdefault(step.mark.before if step.mark.review else None, []).append(step)

    def walk(parent: str | None) -> Iterator[Step]:
        for step in under.pop(parent, ()):
            yield step
            yield from walk(step.message.id)

    return list(walk(None))


def _outcome(outcome: str | None, cause: str | None, text: str, trail: Sequence[Json]) -> Json:
    ending: Json = {"outcome": outcome, "cause": cause, "trail": [dict(event) for event in trail]}
    if cause == "resolved":
        return {**ending, "outcome": "unknown", "cause": "exception", "resolved": outcome}
    if outcome == "done" or cause in ("action_error", "arguments"):
        return {**ending, "result": _as_data(text) if outcome == "done" else text}
    return ending


def _was_left(ending: Json) -> bool:
    return ending["outcome"] in (None, "expired") or ending["cause"] == "set_aside"


def _as_data(text: str) -> Any:
    if not text.startswith(("{", "[")):
        return text
    try:
        data = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    return data if is_shallow(data) and result_text(storable(data)) == text else text


def result_text(result: Any) -> str:
    """A recorded result, as the model was shown it."""
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, separators=(",", ":"))
