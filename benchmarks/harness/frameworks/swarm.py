"""langgraph-swarm: agents hand over to each other, and the last one gets the next message."""

import functools
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph_swarm import create_handoff_tool, create_swarm

from harness.frameworks.langgraph_common import converse, saver, specialist_agent
from harness.spec import COORDINATOR, COORDINATOR_PROMPT, HAND_OVER, App


def handoff(name: str, description: str):
    tool = create_handoff_tool(agent_name=name, description=f"Transfer to {name}. {description}")
    transfer = tool.func

    @functools.wraps(transfer)
    def reworded(*args, **kwargs):
        # A small model takes the usual "Successfully transferred" to mean that the work is done.
        command = transfer(*args, **kwargs)
        command.update["messages"][-1].content = f"You are now {name}. Nothing is done yet, so call your own tool."
        return command

    tool.func = reworded
    return tool


def handoffs(app: App, sender: str):
    return [handoff(name, description) for name, description in app.neighbours(sender).items()]


class Runner:
    def __init__(self, app: App, url: str, model: str, folder: Path) -> None:
        chat_model = ChatOpenAI(model=model, base_url=url, api_key="unused")
        agents = [
            create_agent(chat_model, handoffs(app, COORDINATOR), system_prompt=COORDINATOR_PROMPT, name=COORDINATOR),
            *(specialist_agent(chat_model, each, HAND_OVER, handoffs(app, each.name)) for each in app.specialists),
        ]
        self.graph = create_swarm(agents, default_active_agent=COORDINATOR).compile(checkpointer=saver(folder))

    def send(self, thread: str, text: str, approve: bool) -> str:
        return converse(self.graph, thread, text, approve)
