"""The Cases app in a terminal."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from mentorgraph import Chat, Confirmation, Mentor, MentorError, Reply, User
from mentorgraph.demo.cases import ALEX, SAM, CaseStore, build
from mentorgraph.demo.script import TUTORIAL, scripted_model
from mentorgraph.events import Call, Event, Handoff, Remark, Text, Verdict
from mentorgraph.text import printable


def run(model: str | None) -> None:
    store = CaseStore()
    with build(model or scripted_model(), store) as mentor:
        chats = {user.id: mentor.chat(user) for user in (SAM, ALEX)}
        if model:
            print(f"The Cases app, on the model {printable(model)}. Type /sam or /alex to change user, /quit to end.")
            _chat_freely(mentor, chats)
        else:
            print("The Cases app, on a scripted model. The graph, the gate and the store are real.")
            print("For a free chat, set OPENAI_API_KEY or give --model.")
            for prompt in TUTORIAL:
                print(f"\n{_label(prompt.user)}> {prompt.text}")
                _take_turn(mentor, chats[prompt.user.id], prompt.text)
    print()
    for case in store.cases.values():
        print(f"{case.number}  {case.status}")


def _chat_freely(mentor: Mentor, chats: dict[str, Chat]) -> None:
    chat = chats[SAM.id]
    while (line := _ask(f"\n{_label(chat.user)}> ")) not in (None, "/quit"):
        if line and line.startswith("/"):
            chat = chats.get(line[1:].lower(), chat)
        elif line:
            try:
                _take_turn(mentor, chat, line)
            except MentorError as error:
                print(f"  ! {printable(str(error))}")


def _take_turn(mentor: Mentor, chat: Chat, text: str) -> None:
    pending = _show(chat.stream(text))
    while pending:
        if not pending.approver_roles:
            pending = _show(chat.stream(approve=pending.id) if _confirms(pending) else chat.stream(reject=pending.id))
            continue
        print(f"  [second person] You now decide as {_label(SAM)}.")
        decide = mentor.approve if _confirms(pending) else mentor.reject
        print(f"  [call] {_signature(pending.action, pending.args)}: {decide(SAM, pending.id)}")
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


def _label(user: User | None) -> str:
    return f"{user.name} ({', '.join(user.roles)})" if user else ""
