"""Finds the model that a file names. The host alone decides where it is served, and with which key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from mentorgraph.catalog.models import PROVIDER_PREFIXES, chat_model, rewrapped, unwrapped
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
        from langchain_openai import ChatOpenAI

        (model, _), *fallbacks = unwrapped(host)
        if getattr(model, "_llm_type", None) in ("scripted", "none"):
            return host
        if fallbacks or not isinstance(model, ChatOpenAI) or self.name.startswith(PROVIDER_PREFIXES):
            raise DefinitionError(
                f"{self.where}: the app's model is a {type(host).__name__}, which cannot be changed to "
                f"{self.name!r:.80}. Remove the id, or give load_agents models=, a function from an id to a chat model."
            )
        name = self.name.removeprefix("openai:")
        # The profile says how large the window is, and belongs to the name.
        profile = model.profile if name == model.model_name else ChatOpenAI(model=name, api_key=SecretStr("-")).profile
        renamed = model.model_copy(update={"model_name": name, "profile": profile})
        return cast(BaseChatModel, rewrapped(host, lambda _, bound: renamed.bind(**bound) if bound else renamed))
