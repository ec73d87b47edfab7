"""Finds the writes that a model seems to have made up, so that it can think again before any person is asked."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from mentorgraph.llm import corrections, prompts
from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.fit import action_fit
from mentorgraph.llm.claims.words import is_id, name_words, number, stems, tokens, word_set
from mentorgraph.llm.reply_check import ReplyCheck
from mentorgraph.transcript.files import may_have_files

_ID_NAMES = word_set("id number code")
_NUMBER_WORDS = word_set(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million "
    "first second third"
)
_QUANTITIES = _NUMBER_WORDS | word_set(
    "dozen couple pair half quarter double twice all both whole full everything rest same maximum minimum "
    "hour day week fortnight month year today tomorrow"
)
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d|\d[:/]\d|\d ?[ap]m\b")
_PARTS = re.compile(r"[^\W\d_]+|[1-9]\d*")
_NUMBERS = re.compile(r"(?<![\w.-])\d[\d,]*(?:\.\d+)?")
_RECENT_MESSAGES, _RECENT_CHARS = 4, 4_000
_LONG_NUMBER = 7
_FEW_NUMBERS = 12
"""From more numbers than this, almost any other can be worked out."""


@dataclass(frozen=True)
class Doubt:
    """`made_up` holds the arguments that nobody gave. If it is empty, nobody asked for the action itself."""

    action: str
    made_up: dict[str, Any]


class Doubts:
    """Holds one agent's calls against all that its model was sent, and lets through what may well be right."""

    def __init__(self, check: ReplyCheck, prompt: str, seen: Sequence[AnyMessage]) -> None:
        self._check, self._prompt, self._seen = check, prompt, seen

    def about(self, calls: Sequence[ToolCall]) -> dict[str | None, Doubt]:
        """By the id of the call."""
        briefing = self._check.briefing
        writes = [call for call in calls if briefing.is_write(call["name"])]
        if not writes or briefing.is_script or any(map(may_have_files, self._seen)):
            return {}
        return {call["id"]: doubt for call in writes if (doubt := self._doubt(call))}

    def put_back(self, message: AIMessage, doubts: dict[str | None, Doubt]) -> list[AnyMessage]:
        """The message with a result for each call. A small model heeds those better than a user's words."""
        ids = [call["id"] for call in message.tool_calls]
        return [message, *(ToolMessage(self._objection(doubts.get(id)), tool_call_id=id, status="error") for id in ids)]

    def in_own_words(self, doubts: Iterable[Doubt]) -> str:
        """What the library tells the user, in place of a model that has guessed twice."""
        check, texts = self._check, self._check.texts
        sentences = (
            texts.needs_values.format(action=doubt.action, arguments=", ".join(doubt.made_up))
            if doubt.made_up
            else texts.model_refused
            for doubt in doubts
        )
        return " ".join(dict.fromkeys([check.account(), *sentences]))

    def _doubt(self, call: ToolCall) -> Doubt | None:
        name, given = call["name"], call["args"]
        if self._is_other_change(name) or self._repeats_for_a_question(call):
            return Doubt(name, {})
        schema = self._check.briefing.schemas[name]
        required = ((key, schema.get("properties", {}).get(key)) for key in schema.get("required", ()) if key in given)
        made_up = {key: given[key] for key, its_schema in required if self._is_made_up(key, given[key], its_schema)}
        return Doubt(name, made_up) if made_up else None

    def _objection(self, doubt: Doubt | None) -> str:
        if doubt is None:
            return corrections.HELD_BACK
        if not doubt.made_up:
            is_question = self._check.request.only_asks
            return corrections.DONE_BEFORE if is_question else corrections.not_asked_for(doubt.action)
        ids = [name for name, value in doubt.made_up.items() if _is_id(name, value)]
        return corrections.made_up(list(doubt.made_up), self._look_ups(doubt.action, ids) if ids else [])

    def _look_ups(self, write: str, ids: list[str]) -> list[str]:
        """A few of its reads that are about such records, and that can be called without these ids."""
        schemas, actions = self._check.briefing.schemas, self._check.briefing.app.actions
        reads = [action for action in actions.values() if not action.is_write]
        nouns = stems(word for name in ids for word in name_words(name) if word not in _ID_NAMES)
        fitting = [read for read in reads if nouns & read.nouns] or [r for r in reads if actions[write].stems & r.nouns]
        offered = (read.name for read in fitting if read.name in schemas)
        return [name for name in offered if set(ids).isdisjoint(schemas[name].get("required", ()))][:3]

    def _is_other_change(self, name: str) -> bool:
        """Whether two of three signs say that the user asked for something else."""
        check, action = self._check, self._check.briefing.app.actions[name]
        asked = check.request.changes
        # An app's own instructions may name what to do instead, and one change may call for another.
        if check.has_own_instructions or check.writes() or not asked or name in check.wanted:
            return False
        of_late = [message.text[:_RECENT_CHARS] for message in self._seen if message.type != "tool" and message.text]
        is_unmentioned = action.stems.isdisjoint(stems(tokens(" ".join(of_late[-_RECENT_MESSAGES:]))))
        has_other_verb = not (asked & verbs.GENERAL or action_fit(asked, action))
        another_fits = bool(check.wanted)
        return is_unmentioned + has_other_verb + another_fits >= 2

    def _repeats_for_a_question(self, call: ToolCall) -> bool:
        """As when "what price did I set?" is met by setting it again. The gate stops a repeat within one turn."""
        if not self._check.request.only_asks or self._check.writes():
            return False
        same = (old for old in self._check.evidence_of_thread().calls if old.action.name == call["name"])
        return any(old.args == call["args"] and old.succeeded for old in same)

    def _is_made_up(self, name: str, value: Any, schema: Any) -> bool:
        if not isinstance(schema, dict) or {"enum", "const", "$ref", "format", "maximum"} & schema.keys():
            return False
        if str(value).lower() in self._check.users_request.words:  # the usual case, with no need to read the thread
            return False
        if not (self._check.request.changes or self._was_left_open(name)):  # it may not be in English
            return False
        if isinstance(value, int | float) and not isinstance(value, bool):
            return not _NUMBERS.search(json.dumps(schema)) and self._is_made_up_number(abs(value))
        if not isinstance(value, str) or _DATE_OR_TIME.search(value.lower()):
            return False
        if _is_id(name, value):
            return self._is_made_up_id(name, value)
        return ("@" in value or self._was_left_open(name)) and not self._parts.issuperset(_PARTS.findall(value.lower()))

    def _is_made_up_id(self, name: str, value: str) -> bool:
        """Only its numbers count, as "case 12" may well be C-12. A person's name is no id, though."""
        numbers = [part for part in _PARTS.findall(value) if part.isdigit()]
        if not numbers:
            return " " in value and name_words(name)[-1] == "id"
        # People group a long number as they like, and leave out a prefix such as a country's code.
        ending = re.sub(r"\D", "", value)[-_LONG_NUMBER:]
        if len(ending) == _LONG_NUMBER and ending in re.sub(r"\W", "", self._text):
            return False
        return not self._parts.issuperset(numbers) and _NUMBER_WORDS.isdisjoint(self._check.users_request.words)

    def _is_made_up_number(self, value: float) -> bool:
        """Whether the user gave no quantity at all, and this one does not follow from the results either."""
        users_words = tokens(" ".join(message.text for message in self._evidence if message.type == "human"))
        has_quantity = any(word in _QUANTITIES or word.lstrip("$\u20ac\u00a3")[:1].isdigit() for word in users_words)
        if has_quantity or not 1 < value < sys.maxsize:
            return False
        known = {number(found) or 0 for found in _NUMBERS.findall(self._text)}
        if len(known) > _FEW_NUMBERS or str(value) in self._parts:
            return False
        worked_out = (x for a, b in product({0, 1, 100, *known}, known) for x in (a + b, a - b, b - a, a * b))
        return all(abs(value - result) > 0.01 for result in (*worked_out, sum(known)))

    def _was_left_open(self, name: str) -> bool:
        """As `city` is in "send it to another city"."""
        noun = "|".join(word for word in name_words(name) if word not in _ID_NAMES)
        return bool(noun and re.search(rf"\b(?:another|different|other|some) (?:{noun})\b", self._check.request.text))

    @cached_property
    def _evidence(self) -> list[AnyMessage]:
        """The coordinator's wording of the task may itself hold a guess."""
        check = self._check
        note = prompts.handoff_note(check.task)
        return [message for message in self._seen if check.coordinator_knows_more or not message.text.startswith(note)]

    @cached_property
    def _text(self) -> str:
        return "\n".join([self._prompt, *(message.text for message in self._evidence)]).lower()

    @cached_property
    def _parts(self) -> set[str]:
        return set(_PARTS.findall(self._text))


def _is_id(name: str, value: Any) -> bool:
    looks_so = isinstance(value, str) and (value.isdigit() or is_id(value.lower()))
    return "@" not in str(value) and (looks_so or not _ID_NAMES.isdisjoint(name_words(name)[-1:]))
