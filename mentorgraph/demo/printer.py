"""Prints one turn of a chat in a terminal."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from mentorgraph import AuditRecord, Chat, Confirmation, MentorError, Reply, User
from mentorgraph.events import Call, Event, Handoff, Progress, Question, Remark, Text, Verdict
from mentorgraph.text import printable

_SOURCES = {
    "user": "from the request",
    "data": "from a result",
    "text": "from text inside a result",
    "model": "from nowhere that is known",
}


class Printer:
    """A turn's later replies repeat its notices, so this remembers which it has printed."""

    def __init__(self) -> None:
        self._notices: list[str] = []
        self._open_message: str | None = None

    def show(self, events: Iterable[Event]) -> None:
        try:
            for event in events:
                self._show(event)
        finally:
            self._end_message()

    def _show(self, event: Event) -> None:
        if not (isinstance(event, Text) and event.message_id == self._open_message):
            self._end_message()
        match event:
            case Text():
                start = "" if self._open_message else f"{event.agent}: "
                print(start, printable(event.text), sep="", end="", flush=True)
                self._open_message = event.message_id
            case Handoff():
                note("handoff", f"{event.agent} -> {event.to}")
            case Progress():
                note("progress", event.text + ("" if event.fraction is None else f" ({event.fraction:.0%})"))
            case Call():
                note("call", f"{signature(event.action, event.args)}: {event.outcome}")
                if event.result is not None:
                    note("result", _as_json(event.result))
            case Remark():
                note(event.agent, event.text)
            case Verdict():
                note("verdict", f"{'Approved' if event.approved else 'Not approved'}: {event.reason}")
            case Reply():
                self._show_notices(event.notices)

    def _end_message(self) -> None:
        if self._open_message:
            print()
        self._open_message = None

    def _show_notices(self, notices: Sequence[str]) -> None:
        for notice in notices:
            if notice not in self._notices:
                note("notice", notice)
        self._notices += notices

    def show_error(self, error: MentorError) -> None:
        print(f"  ! {printable(str(error))}")
        self._show_notices(getattr(error, "notices", ()))

    def show_question(self, question: Question) -> None:
        note("question", question.value if isinstance(question.value, str) else _as_json(question.value))

    def show_batch(self, batch: Sequence[Confirmation]) -> None:
        for number, asked in enumerate(batch, 1):
            note("confirm" if len(batch) == 1 else f"confirm {number} of {len(batch)}", asked.description)
            lines = [signature(asked.action, asked.args), *_preview(asked.before or {}, asked.after or {})]
            lines += [f"{path} comes {_SOURCES[source]}" for path, source in asked.sources.items()]
            lines += [f"Warning: {warning}" for warning in asked.warnings]
            for line in lines:
                print(f"    {_one_line(line)}")

    def catch_up(self, chat: Chat, audit: Iterable[AuditRecord], batch: Sequence[Confirmation]) -> None:
        """Print what became of calls that someone else decided, and the answer that followed."""
        ids = {asked.call_id for asked in batch}
        for record in audit:
            if record.id in ids and record.outcome != "pending":
                note("call", f"{signature(record.action, record.args)}: {record.outcome}")
        if (last := chat.history()[-1]).name:
            print(f"{last.name}: {printable(last.text)}")


def note(kind: str, text: str) -> None:
    print(f"  [{kind}] {_one_line(text)}", flush=True)


def signature(action: str, args: dict[str, Any]) -> str:
    return f"{action}({', '.join(f'{name}={_as_json(value)}' for name, value in args.items())})"


def label(user: User) -> str:
    roles = f" ({', '.join(sorted(user.roles))})" if user.roles else ""
    return printable(f"{user.name or user.id}{roles}")


def _preview(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    def side(values: dict[str, Any], name: str) -> str:
        return _as_json(values[name]) if name in values else "(none)"

    return [f"{name}: {side(before, name)} -> {side(after, name)}" for name in {**before, **after}]


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _one_line(text: str) -> str:
    """So that no text can pass for a line of the terminal's own."""
    return " ".join(printable(text).splitlines())
