"""Finds the model that a file names. The host alone decides where it is served, and with which key."""

from collections.abc import Callable
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel

from mentorgraph.catalog.models import chat_model
from mentorgraph.errors import DefinitionError

Models = Callable[[str], BaseChatModel | str]


def from_models(models: Models, name: str, where: str) -> BaseChatModel:
    try:
        found = models(name)
    except Exception as error:
        raise DefinitionError(
            f"{where}: models({name!r:.80}) raised {type(error).__name__}. Name a model that the app offers."
        ) from error
    return chat_model(found, f"{where}: models({name!r:.80})")


@dataclass(frozen=True)
class Renamed:
    """Gives the host's model under another name."""

    name: str
    where: str

    def __call__(self, host: BaseChatModel) -> BaseChatModel:
        if getattr(host, "_llm_type", None) == "scripted":
            return host
        from langchain_openai import ChatOpenAI

        if isinstance(host, ChatOpenAI):
            return host.model_copy(update={"model_name": self.name})
        raise DefinitionError(
            f"{self.where}: the app's model is a {type(host).__name__}, which cannot be changed to {self.name!r:.80}. "
            "Remove the id, or give load_agents models=, a function from an id to a chat model."
        )
