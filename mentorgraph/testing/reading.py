"""Turns stored messages and ledger records into a recording's turns."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AnyMessage, ToolCall, ToolMessage
from pydantic_core import to_jsonable_python

from mentorgraph.catalog.entries import ROUTE_TOOL, VERDICT_TOOL
from mentorgraph.gate.operators import ERASED
from mentorgraph.llm import prompts
from mentorgraph.llm.tool_calls import is_shallow
from mentorgraph.reply import Question
from mentorgraph.storage.records import Asked, CallRecord, Decided, dump_note
from mentorgraph.testing.random_ids import RandomIds
from mentorgraph.testing.schema import RecordedTurn, result_text
from mentorgraph.text import storable
from mentorgraph.transcript.marks import ResultMark, call_id, message_key, page_mark, result_mark
from mentorgraph.transcript.turn import Step, Turn, turns
from mentorgraph.user import dump_user

Json = dict[str, Any]

_CUT = re.compile(r"\n\[Cut: ([\d,]+) [^\n]*\]")
_ARGUMENTS = re.compile(r" \(.*\)")


class Reader:
    """Reads one thread's turns, in order.

    Args:
        records: The ledger's, which has every call but the plain reads.
        ids: Names the thread's random ids.
        owner: The user, for a turn in which no agent spoke.
        questions: What reads have asked, by call, where that is not on their results.
    """

    def __init__(
        self, records: Iterable[CallRecord], ids: RandomIds, owner: Json | None, questions: Mapping[str, list[Question]]
    ) -> None:
        self._records = {(record.message_key, record.tool_call_id): record for record in records}
        self._ids, self._user, self._questions = ids, owner, questions
        self._seen: set[tuple[str, str | None]] = set()

    def turns(self, messages: Sequence[AnyMessage]) -> list[RecordedTurn]:
        read, with_message = [], (turn for turn in turns(messages) if turn.message)
        for number, turn in enumerate(with_message, 1):
            self._ids.add_turn(number, turn)
            read.append(self.turn(turn))
            read[-1] = _with_own_notices(read[-1], read[-2:-1])
        return read

    def turn(self, turn: Turn) -> RecordedTurn:
        assert turn.message
        steps, read = in_order(turn), list[Json]()
        sender = next((self._user_at(step) for step in steps if step.agent), self._user)
        for step in steps:
            self._user = self._user_at(step)
            if (one := self._step(turn, step)) is not None:
                read.append(one)
        said = self._ids.to_names({"message": turn.message.content, "steps": read})
        context, tools = page_mark(turn.message)
        return RecordedTurn.model_validate({"user": sender, "context": context, "page_tools": list(tools), **said})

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
        made = {(message_key(step.message), call["id"]) for call in step.message.tool_calls}
        if made and made <= self._seen:
            return None  # it was put back for a model, as a parent graph had kept none of it
        self._seen |= made
        read = [(call, self._ending(turn, step, call)) for call in step.message.tool_calls]
        if not any(ending and "trail" in ending and _was_left(ending) for _, ending in read):
            # With nothing to wait behind, the calls that never reached the gate were cut off with their run.
            read = [(call, ending) for call, ending in read if ending is not None]
            if step.message.tool_calls and not read:
                return None
        calls = [
            {"name": call["name"], "args": call["args"], **(ending or {})}
            | {"broken": call["id"] in mark.broken, "oversized": call["id"] in mark.oversized}
            for call, ending in read
        ]
        marks = {key: getattr(mark, key) for key in ("agent", "tools", "prompt", "picked", "tries", "stop")}
        if mark.team and text == prompts.NO_REMARK:
            marks["stop"] = "model_failed"
        notices = list(dict.fromkeys(_ARGUMENTS.sub("", notice) for notice in mark.notices))
        return {**marks, "off": list(mark.off), "text": text, "calls": calls, "notices": notices}

    def _ending(self, turn: Turn, step: Step, call: ToolCall) -> Json | None:
        """What came of a call, or None if it never reached the gate."""
        result, record = step.results.get(call["id"] or ""), self._record(step, call)
        mark = result_mark(result) if result else ResultMark()
        reviews = [r for r in turn.reviews.values() if (r.before, r.tool_call_id) == (step.message.id, call["id"])]
        asked = self._questions.get(call_id(self._ids.thread_id, message_key(step.message), call["id"] or ""), [])
        if record:
            ending = _from_ledger(record, result, mark)
        elif result and mark.outcome:
            ending = _from_result(result, mark)
        elif result and call["name"] in (ROUTE_TOOL, VERDICT_TOOL) and result.text != prompts.NOT_RUN:
            return {"to": mark.to}
        elif mark.limit:
            return {"over_limit": True}
        elif reviews or asked:
            ending = _outcome(None, None, "", [])
        else:
            return None
        if result and result.artifact is not None and ending["outcome"] == "done" and is_shallow(result.artifact):
            ending.update(result=result.artifact, cut=0)  # the user's screen got all of it
        if _was_left(ending) and all(review.has_ended for review in reviews) and not asked:
            while ending["trail"] and "asked" not in ending["trail"][-1]:
                ending["trail"].pop()  # an approval whose run died took no effect
        return {**ending, "reviews": [review.team for review in reviews], "questions": _questions(asked, mark)}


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


def _from_ledger(record: CallRecord, result: ToolMessage | None, mark: ResultMark) -> Json:
    # The transcript keeps the roles of an approver whom the ledger has erased.
    is_erased = any(isinstance(note, Decided) and note.by and note.by.id == ERASED.id for note in record.trail)
    trail = mark.trail if is_erased and mark.trail else list(map(dump_note, record.trail))
    if record.status == "running" or record.ended_late:
        cause = "timeout" if record.ended_late else mark.cause or "exception"
        ending = _outcome("unknown", cause, "", trail)
        ending["resolved"] = record.status if record.status in ("done", "failed") else None
    else:
        ending = _outcome(record.status if record.has_outcome else None, record.cause, record.result, trail)
        ending["cut"] = record.result_cut
    if record.cause == "roles" and record.approver_lists and (result is None or mark.before) and ending["trail"]:
        last = ending["trail"][-1]
        last.update({"requester_is_gone": True} if "decision" in last else {})  # refused with no run to tell the model
    was_asked = any(isinstance(note, Asked) for note in record.trail)
    return {**ending, "cautions": record.cautions if was_asked else [], "repeats": record.repeats}


def _from_result(result: ToolMessage, mark: ResultMark) -> Json:
    text, cut = str(result.text).partition(": ")[2] if mark.cause else str(result.text), 0
    if mark.outcome == "done" and (note := _CUT.fullmatch(text, max(text.rfind("\n"), 0))):
        text, cut = text[: note.start()], int(note[1].replace(",", "") or 0)
    return {**_outcome(mark.outcome, mark.cause, text, mark.trail), "cut": cut}


def _outcome(outcome: str | None, cause: str | None, text: str, trail: Sequence[Json]) -> Json:
    ending: Json = {"outcome": outcome, "cause": cause, "trail": [dict(event) for event in trail]}
    if cause == "resolved":
        return {**ending, "outcome": "unknown", "cause": "exception", "resolved": outcome}
    if outcome == "done" or cause in ("action_error", "arguments"):
        return {**ending, "result": _as_data(text) if outcome == "done" else text}
    return ending


def _questions(asked: list[Question], mark: ResultMark) -> list[Json]:
    given = [{"question": one.value, "schema": one.schema} for one in asked if not one.for_page] or mark.questions
    read = [
        {"question": one.get("question"), "answer_schema": one.get("schema"), "answer": one.get("answer")}
        | {"waiting": not mark.outcome and one is given[-1]}
        for one in given
    ]
    return list(to_jsonable_python(read, fallback=str))


def _with_own_notices(turn: RecordedTurn, previous: list[RecordedTurn]) -> RecordedTurn:
    """Leave out the notices of what a crash or a cancelled run had left untold, as no replay has those."""
    left = (call for earlier in previous for call in earlier.calls() if call.was_left)
    names = {call.name for call in [*turn.calls(), *left] if call.outcome not in ("done", None)}
    steps = [
        step.model_copy(update={"notices": [n for n in step.notices if names.intersection(re.findall(r"[\w-]+", n))]})
        for step in turn.steps
    ]
    return turn.model_copy(update={"steps": steps})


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
