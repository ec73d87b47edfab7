"""Finds the chat model that an app or an agent asked for, by its name or inside LangChain's wrappers."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, cast

from langchain_core.language_models import BaseChatModel, FakeMessagesListChatModel, GenericFakeChatModel
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from mentorgraph.errors import DefinitionError

# What `init_chat_model` takes before a colon. They are listed here because `langchain` is optional.
PROVIDER_PREFIXES = (
    *("anthropic:", "anthropic_bedrock:", "azure_ai:", "azure_openai:", "baseten:", "bedrock:", "bedrock_converse:"),
    *("bedrock_mantle_anthropic:", "bedrock_mantle_openai:", "cohere:", "deepseek:", "fireworks:", "google_genai:"),
    *("google_anthropic_vertex:", "google_vertexai:", "groq:", "huggingface:", "ibm:", "langsmith:", "litellm:"),
    *("meta:", "mistralai:", "nvidia:", "ollama:", "openrouter:", "perplexity:", "together:", "upstage:", "xai:"),
)
_OTHER_MAKERS = (
    *("accounts/fireworks", "amazon.", "anthropic.", "claude", "command", "deepseek", "gemini", "grok", "meta."),
    *("mistral", "mixtral", "solar", "sonar"),
)


NEEDS_MODEL = "This Mentor has no model, so it cannot chat. Give it one, as in Mentor(model, ...)."


class NoModel(BaseChatModel):
    """Stands in for the model of a `Mentor` that only serves as a gate."""

    @property
    def _llm_type(self) -> str:
        return "none"

    def _generate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise DefinitionError(NEEDS_MODEL)


def chat_model(wanted: Any, where: str, host: BaseChatModel | None = None) -> BaseChatModel:
    """`wanted` is a model, its name, a function of the host's model, or None for the host's own."""
    if wanted is None and host is not None:
        return host
    if isinstance(wanted, str):
        return _by_name(wanted, where)
    if isinstance(wanted, Runnable) and all(hasattr(model, "bind_tools") for model, _ in unwrapped(wanted)):
        # Wrappers such as `with_fallbacks` are no BaseChatModel, yet do all that is asked of one here.
        return cast(BaseChatModel, wanted)
    if callable(wanted) and not isinstance(wanted, type) and host is not None:
        return chat_model(wanted(host), where)
    raise DefinitionError(f"{where}: the model must be a LangChain chat model or a model name, not {wanted!r:.60}.")


def unwrapped(model: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each model inside the wrappers, the preferred one first, with the arguments that are bound to it."""
    if isinstance(model, RunnableWithFallbacks):
        for choice in model.runnables:
            yield from unwrapped(choice)
    elif isinstance(model, RunnableBindingBase):
        yield from ((inner, {**bound, **model.kwargs}) for inner, bound in unwrapped(model.bound))
    else:
        yield model, {}


def rewrapped(model: Any, change: Callable[[Any, Mapping[str, Any]], Any]) -> Any:
    """The same wrappers around other models. `change` gets each model, and takes over the arguments bound to it."""
    if isinstance(model, RunnableWithFallbacks):
        first, *others = (rewrapped(choice, change) for choice in model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(model, RunnableBindingBase):
        inner = rewrapped(model.bound, lambda found, bound: change(found, {**bound, **model.kwargs}))
        return model.model_copy(update={"bound": inner, "kwargs": {}})
    return change(model, {})


def _by_name(name: str, where: str) -> BaseChatModel:
    if name.startswith("openai:"):
        return _on_openai(name.removeprefix("openai:"), where)
    # A compatible server may serve any name, such as granite3.3:2b. OpenAI itself must not get another's conversation.
    has_own_server = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    is_not_openais = name.lower().startswith(_OTHER_MAKERS) or (":" in name and not name.startswith("ft:"))
    if name.startswith(PROVIDER_PREFIXES) or (is_not_openais and not has_own_server):
        return _on_another_provider(name, where)
    return _on_openai(name, where)


def _on_openai(name: str, where: str) -> BaseChatModel:
    from langchain_openai import ChatOpenAI
    from openai import OpenAIError

    if not name.strip():
        raise DefinitionError(f"{where}: the model's name is blank.")
    try:
        return ChatOpenAI(model=name)
    except OpenAIError as error:
        raise DefinitionError(
            f"{where}: the model {name!r} needs OPENAI_API_KEY. For a local server such as Ollama, "
            "set it to any text, and set OPENAI_BASE_URL too."
        ) from error


def _on_another_provider(name: str, where: str) -> BaseChatModel:
    local = "For a model on an OpenAI-compatible server, set OPENAI_BASE_URL."
    try:
        from langchain.chat_models import init_chat_model
    except ImportError as error:
        raise DefinitionError(
            f"{where}: {name!r} is not one of OpenAI's models. Install langchain and its provider's package. {local}"
        ) from error
    try:
        return init_chat_model(name)
    except Exception as error:  # each provider's package has errors of its own
        cause = str(error).split("\n\n")[0]
        raise DefinitionError(f"{where}: LangChain cannot build the model {name!r}. {cause}\n{local}") from error


def is_script(model: Any) -> bool:
    """Whether a model gives answers that were written in advance."""
    fakes = GenericFakeChatModel, FakeMessagesListChatModel
    return any(getattr(type(inner), "is_script", isinstance(inner, fakes)) for inner, _ in unwrapped(model))
