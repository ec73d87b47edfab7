"""mentorgraph, with default settings unless `follow_ups` or a router is asked for."""

from pathlib import Path

from langchain_openai import ChatOpenAI

from harness.spec import App, Specialist
from mentorgraph import EmbeddingRouter, Mentor, ModelRouter, User, action, agent

USER = User("sam")
ROUTING = {
    "coordinator": dict,
    "local": lambda: {"router": EmbeddingRouter()},
    "model": lambda: {"router": ModelRouter(), "replies": "coordinator"},
}


def agent_class(specialist: Specialist, follow_ups: bool = False) -> type:
    actions = [*(action(tool, read_only=True) for tool in specialist.reads), *map(action, specialist.writes)]
    cls = type(specialist.name, (), {marked.__name__: staticmethod(marked) for marked in actions})
    return agent(description=specialist.description, follow_ups=follow_ups, examples=specialist.examples)(cls)


class Runner:
    def __init__(
        self, app: App, url: str, model: str, folder: Path, follow_ups: bool = False, routing: str = "coordinator"
    ) -> None:
        self.mentor = Mentor(
            ChatOpenAI(model=model, base_url=url, api_key="unused"),
            agents=[agent_class(specialist, follow_ups) for specialist in app.specialists],
            database=folder / "app.db",
            **ROUTING[routing](),
        )

    def send(self, thread: str, text: str) -> str:
        chat = self.mentor.chat(USER, thread)
        reply = chat.send(text)
        while reply.pending:
            reply = chat.approve(reply.pending.id)
        return reply.text
