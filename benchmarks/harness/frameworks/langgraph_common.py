"""What the two peers on LangGraph share."""

import sqlite3
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from harness.spec import DECLINED_NOTE, Specialist


def specialist_agent(model, specialist: Specialist, extra_prompt: str, extra_tools=()):
    tools = [
        tool(function, parse_docstring=True, error_on_invalid_docstring=False)
        for function, _ in specialist.peer_tools()
    ]
    return create_agent(
        model,
        tools=[*tools, *extra_tools],
        system_prompt=f"{specialist.prompt}\n{extra_prompt}",
        middleware=[HumanInTheLoopMiddleware({write.__name__: True for write in specialist.writes})],
        name=specialist.name,
    )


def saver(folder: Path) -> SqliteSaver:
    return SqliteSaver(sqlite3.connect(folder / "app.db", check_same_thread=False))


def converse(graph, thread: str, text: str, approve: bool, **options) -> str:
    decision = {"type": "approve"} if approve else {"type": "reject", "message": DECLINED_NOTE}
    config = {"configurable": {"thread_id": thread}}
    state = graph.invoke({"messages": [{"role": "user", "content": text}]}, config, **options)
    while pauses := state.get("__interrupt__"):
        approvals = {pause.id: {"decisions": [decision for _ in pause.value["action_requests"]]} for pause in pauses}
        state = graph.invoke(Command(resume=approvals), config, **options)
    return state["messages"][-1].text
