"""mentorgraph, with default settings unless `follow_ups` is asked for."""

from pathlib import Path

from langchain_openai import ChatOpenAI

from harness.spec import App, Specialist
from mentorgraph import Mentor, User, action, agent

USER = User("sam")


def agent_class(specialist: Specialist, follow_ups: bool = False) -> type:
    actions = [*(action(tool, read_only=True) for tool in specialist.reads), *map(action, specialist.writes)]
    cls = type(specialist.name, (), {marked.__name__: staticmethod(marked) for marked in actions})
    return agent(description=specialist.description, follow_ups=follow_ups)(cls)


class Runner:
    def __init__(self, app: App, url: str, model: str, folder: Path, follow_ups: bool = False) -> None:
        self.mentor = Mentor(
            ChatOpenAI(model=model, base_url=url, api_key="unused"),
            agents=[agent_class(specialist, follow_ups) for specialist in app.specialists],
            database=folder / "app.db",
        )

    def send(self, thread: str, text: str) -> str:
        chat = self.mentor.chat(USER, thread)
        reply = chat.send(text)
        while reply.pending:
            reply = chat.approve(reply.pending.id)
        return reply.text
