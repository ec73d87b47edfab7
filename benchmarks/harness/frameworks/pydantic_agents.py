"""pydantic-ai: a programmatic hand-off from a triage agent, with each run's messages in a row of SQLite."""

import sqlite3
from pathlib import Path
from typing import Literal

from pydantic import create_model
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelMessagesTypeAdapter, Tool, ToolDenied
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from harness.spec import COORDINATOR_PROMPT, DECLINED_NOTE, App


class Runner:
    def __init__(self, app: App, url: str, model: str, folder: Path) -> None:
        chat_model = OpenAIChatModel(model, provider=OpenAIProvider(base_url=url, api_key="unused"))
        self.specialists = {
            specialist.name: Agent(
                chat_model,
                instructions=specialist.prompt,
                tools=[Tool(tool, requires_approval=asks) for tool, asks in specialist.peer_tools()],
                output_type=[str, DeferredToolRequests],
            )
            for specialist in app.specialists
        }
        choice = create_model("Handoff", __doc__="Pick the specialist.", specialist=Literal[*self.specialists])
        listing = "\n".join(f"- {specialist.name}: {specialist.description}" for specialist in app.specialists)
        self.triage = Agent(chat_model, instructions=f"{COORDINATOR_PROMPT}\n{listing}", output_type=[choice, str])
        self.database = sqlite3.connect(folder / "app.db")
        self.database.executescript("CREATE TABLE runs (thread, messages); CREATE INDEX by_thread ON runs (thread)")

    def send(self, thread: str, text: str, approve: bool) -> str:
        history = self._load(thread)
        result = self.triage.run_sync(text, message_history=history)
        if not isinstance(result.output, str):
            specialist = self.specialists[result.output.specialist]
            result = specialist.run_sync(text, message_history=history)
            while isinstance(result.output, DeferredToolRequests):
                self._save(thread, result)
                answer = approve or ToolDenied(DECLINED_NOTE)
                approvals = DeferredToolResults(
                    approvals={call.tool_call_id: answer for call in result.output.approvals}
                )
                result = specialist.run_sync(message_history=self._load(thread), deferred_tool_results=approvals)
        self._save(thread, result)
        return result.output

    def _load(self, thread: str):
        rows = self.database.execute("SELECT messages FROM runs WHERE thread = ? ORDER BY rowid", [thread])
        return [message for (messages,) in rows for message in ModelMessagesTypeAdapter.validate_json(messages)]

    def _save(self, thread: str, result) -> None:
        with self.database:
            self.database.execute("INSERT INTO runs VALUES (?, ?)", [thread, result.new_messages_json()])
