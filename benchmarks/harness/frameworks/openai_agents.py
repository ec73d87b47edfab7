"""The OpenAI Agents SDK: a triage agent with handoffs, a SQLite session, and a paused run saved to a file."""

import asyncio
from pathlib import Path

import agents
from agents.extensions.handoff_filters import remove_all_tools
from openai import AsyncOpenAI

from harness.spec import COORDINATOR, COORDINATOR_PROMPT, DECLINED_NOTE, HAND_OVER, App

agents.set_tracing_disabled(True)


class Runner:
    def __init__(self, app: App, url: str, model: str, folder: Path) -> None:
        chat_model = agents.OpenAIChatCompletionsModel(model, AsyncOpenAI(base_url=url, api_key="unused"))
        self.triage = agents.Agent(COORDINATOR, instructions=COORDINATOR_PROMPT, model=chat_model)
        team = {COORDINATOR: self.triage}
        for specialist in app.specialists:
            team[specialist.name] = agents.Agent(
                specialist.name,
                handoff_description=specialist.description,
                instructions=f"{specialist.prompt}\n{HAND_OVER}",
                tools=[agents.function_tool(tool, needs_approval=asks) for tool, asks in specialist.peer_tools()],
                model=chat_model,
            )
        for name, member in team.items():
            # A small model that sees its own handoff takes the work for done.
            member.handoffs = [agents.handoff(team[to], input_filter=remove_all_tools) for to in app.neighbours(name)]
        # By default a call of an unknown tool ends the run. The other frameworks let the model try again.
        self.config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
        self.folder, self.loop = folder, asyncio.Runner()
        self.sessions, self.last_agents = {}, {}

    def send(self, thread: str, text: str, approve: bool) -> str:
        return self.loop.run(self._send(thread, text, approve))

    async def _send(self, thread: str, text: str, approve: bool) -> str:
        if thread not in self.sessions:
            self.sessions[thread] = agents.SQLiteSession(thread, self.folder / "app.db")
        first = self.last_agents.get(thread, self.triage)
        options = {"session": self.sessions[thread], "run_config": self.config}
        result = await agents.Runner.run(first, text, **options)
        while result.interruptions:
            paused = self.folder / f"{thread}.json"
            paused.write_text(result.to_state().to_string())
            state = await agents.RunState.from_string(first, paused.read_text())
            for interruption in state.get_interruptions():
                if approve:
                    state.approve(interruption)
                else:
                    state.reject(interruption, rejection_message=DECLINED_NOTE)
            result = await agents.Runner.run(first, state, **options)
            paused.unlink()
        self.last_agents[thread] = result.last_agent
        return result.final_output or ""
