"""LangChain: a supervisor that calls each subagent as a tool."""

from pathlib import Path
from typing import Annotated

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI

from harness.frameworks.langgraph_common import converse, saver, specialist_agent
from harness.spec import COORDINATOR_PROMPT, REPORT_BACK, SELF_CONTAINED, App, Specialist


def as_tool(model, specialist: Specialist):
    subagent = specialist_agent(model, specialist, REPORT_BACK)

    @tool(specialist.name.lower(), description=specialist.description)
    def ask(request: Annotated[str, "What the user wants, in full"]) -> str:
        return subagent.invoke({"messages": [{"role": "user", "content": request}]})["messages"][-1].text

    return ask


class Runner:
    def __init__(self, app: App, url: str, model: str, folder: Path, durability: str | None = None) -> None:
        chat_model = ChatOpenAI(model=model, base_url=url, api_key="unused")
        self.durability = durability
        self.graph = create_agent(
            chat_model,
            tools=[as_tool(chat_model, specialist) for specialist in app.specialists],
            system_prompt=f"{COORDINATOR_PROMPT}\n{SELF_CONTAINED}",
            checkpointer=saver(folder),
        )

    def send(self, thread: str, text: str, approve: bool) -> str:
        return converse(self.graph, thread, text, approve, durability=self.durability)
