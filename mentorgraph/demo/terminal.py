"""A chat in a terminal, on any `Mentor`."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from mentorgraph import Chat, Confirmation, Mentor, MentorError, Reply, User
from mentorgraph.events import Call, Event, Handoff, Remark, Text, Verdict
from mentorgraph.text import printable


class Terminal:
    """With an `approver`, whoever is at the keyboard also decides as that second person, as only a demo may allow."""

    def __init__(self, mentor: Mentor, approver: User | None = None) -> None:
        self._mentor, self._approver = mentor, approver
        self._chats: dict[User, Chat] = {}

    def converse(self, users: Sequence[User]) -> None:
        """Chat until the input ends, as the first of these users. `/id` changes to another."""
        by_command, user = {f"/{user.id.lower()}": user for user in users}, users[0]
        while (line := _ask(f"\n{_label(user)}> ")) not in (None, "/quit"):
            if line == "/new":
                self._chats.pop(user, None)
            elif line and line.lower() in by_command:
                user = by_command[line.lower()]
            elif line:
                try:
                    self._take_turn(user, line)
                except MentorError as error:
                    print(f"  ! {printable(str(error))}")

    def play(self, user: User, text: str) -> None:
        """Take one turn, as if the user had typed this."""
        print(f"\n{_label(user)}> {text}")
        self._take_turn(user, text)

    def _take_turn(self, user: User, text: str) -> None:
        chat = self._chats.setdefault(user, self._mentor.chat(user))
        pending = _show(chat.stream(text))
        while pending:
            if not pending.approver_roles:
                pending = _show(
                    chat.stream(approve=pending.id) if _confirms(pending) else chat.stream(reject=pending.id)
                )
                continue
            if self._approver is None:
                print("  [second person] This waits for someone else's approval. Type /new to start afresh.")
                return
            print(f"  [second person] You now decide as {_label(self._approver)}.")
            decide = self._mentor.approve if _confirms(pending) else self._mentor.reject
            print(f"  [call] {_signature(pending.action, pending.args)}: {decide(self._approver, pending.id)}")
            if (last := chat.history()[-1]).name:
                print(f"{last.name}: {printable(last.text)}")
            pending = chat.pending


def _show(events: Iterable[Event]) -> Confirmation | None:
    speaking = None
    for event in events:
        message = event.message_id if isinstance(event, Text) else None
        if speaking and message != speaking:
            print()
        match event:
            case Text():
                print(
                    "" if message == speaking else f"{event.agent}: ", printable(event.text), sep="", end="", flush=True
                )
            case Handoff():
                print(f"  [handoff] {event.agent} -> {event.to}")
            case Call():
                print(f"  [call] {_signature(event.action, event.args)}: {event.outcome}")
            case Remark():
                print(f"  [{event.agent}] {printable(event.text)}")
            case Verdict():
                print(f"  [verdict] {'Approved' if event.approved else 'Not approved'}: {printable(event.reason)}")
            case Reply():
                return event.pending
        speaking = message
    return None


def _confirms(pending: Confirmation) -> bool:
    print(f"  [confirm] {printable(pending.description)}\n    {_signature(pending.action, pending.args)}")
    while (answer := _ask("  Go ahead? [y/n] ")) is not None:
        if answer.lower() in ("y", "yes", "n", "no"):
            return answer.lower() in ("y", "yes")
    return False


def _ask(prompt: str) -> str | None:
    """A line of input, or None at its end."""
    try:
        line = input(prompt).strip()
    except EOFError:
        print()
        return None
    if not sys.stdin.isatty():
        print(printable(line))
    return line


def _signature(action: str, args: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in args.items())
    return printable(f"{action}({listed})").replace("\n", " ")


def _label(user: User) -> str:
    roles = f" ({', '.join(sorted(user.roles))})" if user.roles else ""
    return printable(f"{user.name or user.id}{roles}")
