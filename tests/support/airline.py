"""Plays recorded airline conversations (tau-bench) through a `Mentor` over HTTP."""

import json
from collections import deque

from langchain_core.tools import StructuredTool

from mentorgraph import Mentor, User, action, agent
from support.provider import calling

CUSTOMER = User("customer")
WRITES = ("book_", "cancel_", "update_", "send_", "transfer_")
LAST_WORD = "(The recording ends here.)"


def conversations(public_data):
    return json.loads((public_data / "tau-airline.json").read_text(encoding="utf-8"))


def recorded_calls(conversation):
    functions = [call["function"] for message in conversation for call in message.get("tool_calls") or []]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


class Airline:
    """One specialist whose tools give the recorded results, on a provider that gives the recorded replies."""

    def __init__(self, provider, conversation, **options):
        self.provider, self.conversation, self.ran = provider, conversation, []
        self.results = deque(message["content"] for message in conversation if message["role"] == "tool")
        tools = {name: self._tool(name) for name, _ in recorded_calls(conversation)}
        desk = agent(description="Books and changes flights", follow_ups=True)(type("AirlineDesk", (), tools))
        self.mentor = Mentor(provider.model(), agents=[desk], **options)

    def _tool(self, name):
        def run(**args):
            self.ran.append((name, args))
            return self.results.popleft()

        tool = StructuredTool(name=name, description=name, args_schema={"type": "object", "properties": {}}, func=run)
        return action(tool, read_only=not name.startswith(WRITES))

    def play(self, thread_id="t"):
        """Gives the replies' texts, and each confirmation with how many calls had run by then."""
        conversation = self.conversation[:-1] if self.conversation[-1]["role"] == "user" else self.conversation
        self.provider.add(calling("route_to_specialist", {"specialist": "AirlineDesk", "request": "help"}))
        self.provider.add(*(message for message in conversation if message["role"] == "assistant"))
        if conversation[-1]["role"] == "tool":
            self.provider.add(LAST_WORD)
        chat, texts, pauses = self.mentor.chat(CUSTOMER, thread_id), [], []
        for message in conversation:
            if message["role"] == "user":
                reply = chat.send(message["content"])
                while reply.pending:
                    pauses.append((len(self.ran), reply.pending.action, reply.pending.args))
                    reply = chat.approve(reply.pending.id)
                texts.append(reply.text)
        return texts, pauses
