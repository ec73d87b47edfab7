"""Finds the chat model that an app or an agent asked for."""

from collections.abc import Mapping
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from mentorgraph.errors import DefinitionError


def chat_model(wanted: Any, where: str, host: BaseChatModel | None = None) -> BaseChatModel:
    """`wanted` is a model, a name for `ChatOpenAI`, a function of the host's model, or None for the host's own."""
    if wanted is None and host is not None:
        return host
    if isinstance(wanted, str):
        return _by_name(wanted, where)
    if isinstance(wanted, Runnable) and hasattr(wanted, "bind_tools"):
        # Wrappers such as `with_fallbacks` are no BaseChatModel, yet do all that is asked of one here.
        return cast(BaseChatModel, wanted)
    if callable(wanted) and not isinstance(wanted, type) and host is not None:
        return chat_model(wanted(host), where)
    raise DefinitionError(f"{where}: the model must be a LangChain chat model or a model name, not {wanted!r:.60}.")


def _by_name(name: str, where: str) -> BaseChatModel:
    from langchain_openai import ChatOpenAI
    from openai import OpenAIError

    try:
        return ChatOpenAI(model=name, stream_usage=True)
    except OpenAIError as error:
        raise DefinitionError(
            f"{where}: the model {name!r} needs OPENAI_API_KEY. For a local server such as Ollama, "
            "set it to any text, and set OPENAI_BASE_URL too."
        ) from error


def with_options(model: BaseChatModel, options: Mapping[str, Any]) -> tuple[BaseChatModel, dict[str, Any]]:
    """The model with an agent's options set on it, and those that must go with each request instead."""
    if not options:
        return model, {}
    from langchain_openai.chat_models.base import BaseChatOpenAI

    rest = dict(options)
    inner = getattr(model, "runnable", getattr(model, "bound", model))  # inside with_fallbacks or bind
    if isinstance(inner, BaseChatOpenAI):
        if "top_k" in rest:  # OpenAI's client has no such argument, though compatible servers read it
            rest["extra_body"] = {**(inner.extra_body or {}), "top_k": rest.pop("top_k")}
        return model, rest
    fields = {name: rest.pop(name) for name in options if name in type(model).model_fields}
    return (model.model_copy(update=fields) if fields else model), rest
