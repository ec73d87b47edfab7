"""The tokens that mentorgraph sends over recorded conversations in tau-bench's format. It calls no model.

    python benchmarks/tokens.py tau-airline.json

A token is 4 bytes of a request's JSON. What a prefix cache would not cover is each request less the longest start that
it shares with an earlier one of its conversation.
"""

import argparse
import json
from collections import deque
from os.path import commonprefix
from pathlib import Path

from harness.table import print_table
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_messages, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool

from mentorgraph import Mentor, User, action, agent

WRITES = ("book_", "cancel_", "update_", "send_", "transfer_")


def requests_of(conversation: list[dict], others: list[type]) -> list[str]:
    """Plays a conversation through a specialist whose tools give the recorded results."""
    answers = deque(
        convert_to_messages(m | {"content": m["content"] or ""} for m in conversation if m["role"] == "assistant")
    )
    results, requests = deque(m["content"] for m in conversation if m["role"] == "tool"), []

    class Recorded(BaseChatModel):
        _llm_type = "recorded"

        def bind_tools(self, tools, **options):
            return self.bind(tools=tools)

        def _generate(self, messages, tools=(), **options):
            requests.append(json.dumps([tools, convert_to_openai_messages(messages)], separators=(",", ":")))
            if messages[0].text.startswith("You are Airline"):
                answer = answers.popleft() if answers else AIMessage("Goodbye.")
            else:
                args = {"specialist": "Airline", "request": messages[-1].text}
                answer = AIMessage(
                    "", tool_calls=[{"name": "route_to_specialist", "args": args, "id": f"r{len(requests)}"}]
                )
            return ChatResult(generations=[ChatGeneration(message=answer)])

    def as_action(name: str):
        schema = {"type": "object", "properties": {}}
        tool = StructuredTool(name=name, description=name, args_schema=schema, func=lambda **args: results.popleft())
        return action(tool, read_only=not name.startswith(WRITES))

    names = sorted({call["function"]["name"] for m in conversation for call in m.get("tool_calls") or []})
    airline = agent(description="Books and changes flights")(type("Airline", (), {n: as_action(n) for n in names}))
    with Mentor(Recorded(), agents=[airline, *others]) as mentor:
        chat = mentor.chat(User("customer"))
        for text in (m["content"] for m in conversation[:-1] if m["role"] == "user"):
            reply = chat.send(text)
            while reply.pending:
                reply = chat.approve(reply.pending.id)
    return requests


def _shared(one: str, other: str) -> int:
    return len(commonprefix([one, other]))  # noqa: RUF071


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    conversations, rows = json.loads(parser.parse_args().file.read_text(encoding="utf-8")), []
    hotels = agent(description="Books hotel rooms")(type("Hotels", (), {}))
    for app, others in {"one specialist": [], "two specialists": [hotels]}.items():
        calls = sent = uncached = 0
        for requests in (requests_of(conversation, others) for conversation in conversations):
            for number, request in enumerate(requests):
                shared = max((_shared(request, earlier) for earlier in requests[:number]), default=0)
                calls, sent, uncached = calls + 1, sent + len(request), uncached + len(request) - shared
        rows.append([app, calls, f"{sent // 4:,}", f"{uncached // 4:,}"])
    print_table(f"{len(conversations)} conversations", ["App", "Calls", "Tokens sent", "Not cached"], rows)


if __name__ == "__main__":
    main()
