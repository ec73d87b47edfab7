"""The replies in recorded conversations of tau-bench's format, each with the thread that it answers."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mentorgraph.llm.claims.evidence import Evidence
from mentorgraph.llm.claims.facts import ActionFacts, AppFacts, CallFacts
from mentorgraph.llm.claims.request import read_request

WRITES = ("book_", "cancel_", "update_", "send_", "transfer_")
SPOILINGS = ("removed", "rejected", "failed")


def replies(conversations: list[list[dict[str, Any]]]) -> Iterator[tuple[str, Evidence]]:
    functions = [call["function"] for talk in conversations for m in talk for call in m.get("tool_calls") or []]
    actions = {f["name"]: ActionFacts(f["name"], is_write=f["name"].startswith(WRITES)) for f in functions}
    app = AppFacts(actions.values())
    for conversation in conversations:
        request, calls, waiting = "", [], []
        for message in conversation:
            if message["role"] == "user":
                request, calls = message["content"], [replace(call, in_this_turn=False) for call in calls]
            elif message["role"] == "tool":
                asked = waiting.pop(0)["function"]
                call = CallFacts(actions[asked["name"]], json.loads(asked["arguments"]), "done", message["content"])
                calls = [*calls, call]
            else:
                waiting = list(message.get("tool_calls") or [])
                if message["content"]:
                    yield message["content"], Evidence(app, read_request(request, app), calls)


def spoiled(evidence: Evidence, how: str) -> Evidence | None:
    """The thread as it would be had this turn's writes not taken effect. None if it made none."""
    made = [call for call in evidence.calls if call.in_this_turn and call.action.is_write and call.succeeded]
    calls = [replace(call, outcome=how, result="") if call in made else call for call in evidence.calls]
    return replace(evidence, calls=[call for call in calls if call.outcome != "removed"]) if made else None
