"""A chat in a terminal, on any `Mentor`: what the person is asked, and what their answers do."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from mentorgraph import AuditRecord, Chat, Confirmation, InvalidInput, Mentor, MentorError, User
from mentorgraph.demo.printer import Printer, label, note
from mentorgraph.events import Question
from mentorgraph.text import printable

_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}


class Terminal:
    """With an `approver`, whoever is at the keyboard also decides as that second person, as only a demo may allow."""

    def __init__(self, mentor: Mentor, approver: User | None = None) -> None:
        self._mentor, self._approver = mentor, approver
        self._chats: dict[User, Chat] = {}

    def converse(self, users: Sequence[User]) -> None:
        """Chat until the input ends, as the first of these users. `/id` changes to another."""
        by_command, user = {f"/{user.id.lower()}": user for user in users}, users[0]
        while True:
            try:
                line = _ask(f"\n{label(user)}> ")
            except EOFError:
                return
            if line == "/new":
                self._chats.pop(user, None)
            elif line.lower() in by_command:
                user = by_command[line.lower()]
            elif line:
                self._take_turn(user, line)

    def play(self, user: User, text: str) -> None:
        """Take one turn, as if the user had typed this."""
        print(f"\n{label(user)}> {text}")
        self._take_turn(user, text)

    def _take_turn(self, user: User, text: str) -> None:
        chat, printer = self._chats.setdefault(user, self._mentor.chat(user)), Printer()
        try:
            printer.show(chat.stream(text))
            while True:
                if pending := chat.pending:
                    self._decide(chat, pending.batch, printer)
                elif question := chat.question:
                    _answer(chat, question, printer)
                else:
                    return
        except MentorError as error:
            printer.show_error(error)
        except EOFError:
            note("waiting", "This is left undecided.")

    def _decide(self, chat: Chat, batch: list[Confirmation], printer: Printer) -> None:
        if own := [asked for asked in batch if not asked.approver_roles]:
            printer.show_batch(own)
            approved, rejected = _choose(own)
            printer.show(chat.stream(approve=approved or None, reject=rejected or None))
            return
        if self._approver:
            note("second person", f"You now decide as {label(self._approver)}.")
            printer.show_batch(batch)
            self._decide_as(self._approver, batch)
        else:
            printer.show_batch(batch)
            roles = " or ".join(sorted({role for asked in batch for role in asked.approver_roles}))
            note("second person", f"This waits for someone else who is in {roles}.")
            if _ask("  Press Enter to look again, or type w to withdraw it: ").lower() == "w":
                printer.show(chat.stream(reject=[asked.id for asked in batch]))
                return
        # The turn went on in the second person's run, so its events never came here.
        printer.catch_up(chat, self._audit(chat), batch)

    def _audit(self, chat: Chat) -> Iterator[AuditRecord]:
        after = None
        while page := self._mentor.audit(thread_id=chat.thread_id, after=after):
            yield from page
            after = page[-1].id

    def _decide_as(self, approver: User, batch: list[Confirmation]) -> None:
        approved, rejected = _choose(batch)
        if approved:
            self._mentor.approve(approver, approved, reject=rejected or None)
        else:
            self._mentor.reject(approver, rejected)


def _choose(batch: list[Confirmation]) -> tuple[list[str], list[str]]:
    """The ids to approve, and those to reject. The end of the input approves nothing."""
    prompt = "  Go ahead? [y/n] " if len(batch) == 1 else "  Go ahead with all? [y/n, or some, as in 1 3-5] "
    chosen = None
    while chosen is None:
        try:
            chosen = _numbers(_ask(prompt).lower(), len(batch))
        except EOFError:
            chosen = set()
    approved = [asked.id for number, asked in enumerate(batch, 1) if number in chosen]
    return approved, [asked.id for number, asked in enumerate(batch, 1) if number not in chosen]


def _numbers(answer: str, count: int) -> set[int] | None:
    """The numbers, from 1, that an answer approves. None if any part of it is not understood."""
    if answer in _YES_OR_NO:
        return set(range(1, count + 1)) if _YES_OR_NO[answer] else set()
    chosen: set[int] = set()
    for part in answer.replace(",", " ").split():
        span = re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", part)
        if not span or not 1 <= int(span[1]) <= int(span[2] or span[1]) <= count:
            return None
        chosen.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return chosen if chosen and count > 1 else None


def _answer(chat: Chat, question: Question, printer: Printer) -> None:
    printer.show_question(question)
    try:
        printer.show(chat.stream(answer=question.id, value=_ask_for("Answer", question.schema or {"type": "string"})))
    except InvalidInput as error:
        printer.show_error(error)  # the question still waits, and so is asked again


def _ask_for(name: str, schema: dict[str, Any], *, required: bool = True) -> Any:
    """A value for this JSON Schema. An object is asked for field by field, and an empty line skips an optional one."""
    if fields := schema.get("properties"):
        needed = schema.get("required", ())
        values = {field: _ask_for(field, inner, required=field in needed) for field, inner in fields.items()}
        return {field: value for field, value in values.items() if value is not None}
    kind = schema.get("type")
    hint = "/".join(map(str, schema.get("enum", ()))) or {"boolean": "y/n", "string": ""}.get(str(kind), kind)
    line = _ask(printable(f"  {name} [{hint}]: " if hint else f"  {name}: "))
    if not line and not required:
        return None
    if kind == "string" or line in schema.get("enum", ()):
        return line
    if kind == "boolean" and line.lower() in _YES_OR_NO:
        return _YES_OR_NO[line.lower()]
    try:
        return json.loads(line)
    except ValueError:
        return line


def _ask(prompt: str) -> str:
    """A line of input.

    Raises:
        EOFError: The input has ended, or the person typed /quit.
    """
    try:
        line = input(prompt).strip()
    except EOFError:
        print()
        raise
    if not sys.stdin.isatty():
        print(printable(line))
    if line == "/quit":
        raise EOFError
    return line
