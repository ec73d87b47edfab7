"""A chat's events as AG-UI's messages. A run's stream and a reloaded thread are both made of these."""

import json
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from ag_ui import core as agui

from mentorgraph import events
from mentorgraph.catalog.entries import Catalog
from mentorgraph.text import storable
from mentorgraph.transcript.marks import digest
from mentorgraph.user import person
from mentorgraph.web.interrupts import named
from mentorgraph.web.numbers import for_client

Message = agui.UserMessage | agui.AssistantMessage | agui.ToolMessage | agui.ActivityMessage

_ACTIVITIES = {events.Handoff: "handoff", events.Remark: "remark", events.Verdict: "verdict"}


class Translator:
    """Gives each call's own message only once, as a client that hears of a call twice joins its arguments together.

    Args:
        catalog: Tells reads from writes.
        turn_id: The id of the user's message that the events follow from.

    Attributes:
        announced: The ids of the calls that the client already has.
        answered: Those of them whose result is the client's own.
    """

    def __init__(self, catalog: Catalog, turn_id: str = "") -> None:
        self._catalog, self._turn_id = catalog, turn_id
        self.announced: set[str] = set()
        self.answered: set[str] = set()

    def of(self, event: events.Event) -> Iterator[Message]:
        match event:
            case events.UserMessage():
                self._turn_id = event.id
                files = [{"id": file.id, "name": file.name, "mimeType": file.mime_type} for file in event.files]
                yield agui.UserMessage(id=event.id, content=event.text, metadata={"files": files} if files else None)
            case events.Text():
                yield agui.AssistantMessage(id=event.message_id, content=storable(event.text), name=event.agent)
            case events.Handoff() | events.Remark() | events.Verdict():
                yield _activity(secrets.token_hex(8), _ACTIVITIES[type(event)], asdict(event))
            case events.CallStarted():
                yield from self._announce(event.id, event.agent, event.action, event.args)
            case events.Progress():
                content = {"toolCallId": event.id, "text": event.text, "fraction": event.fraction}
                yield _activity(f"{event.id}-progress", "progress", content)
            case events.Call() if event.id not in self.answered:
                yield from self._announce(event.id, event.agent, event.action, event.args)
                yield agui.ToolMessage(id=f"{event.id}-result", tool_call_id=event.id, content=_outcome(event))
            case events.Confirmation():
                for asked in event.batch:
                    yield from self._announce(asked.call_id, asked.agent, asked.action, asked.args)
            case events.Question():
                yield from self._announce(
                    event.call_id, event.agent, event.action, event.value if event.for_page else {}
                )
            case events.Reply():
                yield from self.notices(event.notices)

    def notices(self, notices: Iterable[str]) -> Iterator[Message]:
        """Each reply of a turn repeats the turn's notices. Under the same id, a client shows each of them once."""
        for text in notices:
            yield _activity(digest(storable(self._turn_id + text)), "notice", {"text": text})

    def _announce(self, id: str, agent: str, name: str, args: dict[str, Any]) -> Iterator[Message]:
        if id not in self.announced:
            self.announced.add(id)
            action = self._catalog.actions.get(name)
            function = agui.FunctionCall(name=storable(name), arguments=json.dumps(for_client(args)))
            about = {"agent": agent, "writes": bool(action and not action.read_only)}
            yield agui.AssistantMessage(id=id, tool_calls=[agui.ToolCall(id=id, function=function, metadata=about)])


def said_in(page: Iterable[events.Event]) -> list[agui.UserMessage | agui.AssistantMessage]:
    """Only the user's messages and the replies."""
    said: list[agui.UserMessage | agui.AssistantMessage] = []
    text = None
    for event in page:
        if isinstance(event, events.UserMessage):
            said.append(agui.UserMessage(id=event.id, content=event.text))
        elif isinstance(event, events.Text):
            text = event
        elif isinstance(event, events.Reply) and event.text and text:
            said.append(agui.AssistantMessage(id=text.message_id, content=storable(event.text), name=event.agent))
    return said


def _activity(id: str, kind: str, content: dict[str, Any]) -> Message:
    return agui.ActivityMessage(id=id, activity_type=kind, content=storable(content))


def _outcome(call: events.Call) -> str:
    """What an action returned is here only with `show_result`. So is an edit, which no other event can carry."""
    is_edited, by_another = call.original_args is not None, person(call.decided_by) != person(call.user)
    told = {
        "outcome": call.outcome,
        "cause": call.cause,
        "reason": call.reason,
        "decidedBy": named(call.decided_by) if by_another else None,
        "args": call.args if is_edited else None,
        "originalArgs": call.original_args,
        "result": call.result,
    }
    return json.dumps({name: for_client(value) for name, value in told.items() if value is not None})
