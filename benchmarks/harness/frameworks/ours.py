"""mentorgraph, with default settings unless `follow_ups` or a router is asked for."""

import functools
from datetime import timedelta
from pathlib import Path

from langchain_openai import ChatOpenAI

from harness.spec import App, Failure, Specialist, Tool
from mentorgraph import ActionError, EmbeddingRouter, Limits, Mentor, ModelRouter, User, action, agent

USER = User("sam")
ROUTING = {
    "default": dict,
    # With instructions of its own, the coordinator is asked even where there is one specialist.
    "coordinator": lambda: {"instructions": "You are the app's assistant. State only what tools returned."},
    "local": lambda: {"router": EmbeddingRouter()},
    "model": lambda: {"router": ModelRouter(), "replies": "coordinator"},
}


def with_action_errors(tool: Tool) -> Tool:
    @functools.wraps(tool)
    def run(*args, **kwargs):
        try:
            return tool(*args, **kwargs)
        except Failure as failure:
            raise ActionError(str(failure)) from None

    return run


def agent_class(specialist: Specialist, follow_ups: bool = False) -> type:
    actions = [
        *(action(tool, read_only=True) for tool in specialist.reads),
        *(action(with_action_errors(tool)) for tool in specialist.writes),
        *(action(tool, required_roles=["Managers"]) for tool in specialist.forbidden),
    ]
    cls = type(specialist.name, (), {marked.__name__: staticmethod(marked) for marked in actions})
    return agent(description=specialist.description, follow_ups=follow_ups, examples=specialist.examples)(cls)


class Runner:
    def __init__(
        self, app: App, url: str, model: str, folder: Path, follow_ups: bool = False, routing: str = "default"
    ) -> None:
        self.mentor = Mentor(
            ChatOpenAI(model=model, base_url=url, api_key="unused"),
            agents=[agent_class(specialist, follow_ups) for specialist in app.specialists],
            limits=Limits(model_timeout=timedelta(minutes=10)),  # as long as the peers wait, for a model on a busy CPU
            database=folder / "app.db",
            **ROUTING[routing](),
        )

    def send(self, thread: str, text: str, approve: bool) -> str:
        chat = self.mentor.chat(USER, thread)
        reply = chat.send(text)
        while reply.pending:
            reply = (chat.approve if approve else chat.reject)(reply.pending.id)
        return "\n".join([reply.text, *reply.notices])
