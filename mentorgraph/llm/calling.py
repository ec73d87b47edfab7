"""One call of a model: its stream, its errors and what it used."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from pydantic import ValidationError

from mentorgraph.catalog.tool_runs import feeds_a_stream
from mentorgraph.concurrency.drivers import Driver
from mentorgraph.errors import ModelError
from mentorgraph.limits import Limits
from mentorgraph.llm.adapter import BoundModel
from mentorgraph.llm.answer_filter import AnswerFilter
from mentorgraph.llm.endings import ended, is_overflow, is_refusal
from mentorgraph.reply import Usage
from mentorgraph.text import storable

T = TypeVar("T")

OnText = Callable[[str, str], None]
"""Takes a piece of text, and the id of its message."""

_NO_STREAM = "nostream"
"""The tag that keeps a model's call out of LangGraph's "messages" stream."""


@dataclass(frozen=True)
class ModelCaller:
    """Makes one agent's model calls in one step of a run. With `on_text`, the model streams."""

    io: Driver
    limits: Limits
    config: RunnableConfig
    on_usage: Callable[[Usage], None]
    on_text: OnText | None

    async def call(
        self,
        model: BoundModel,
        request: list[AnyMessage],
        *,
        answer_filter: AnswerFilter | None,
        is_spoken: bool,
        only_json: bool = False,
    ) -> AIMessage:
        """The model's answer. If it `is_spoken`, its text is for the user.

        Raises:
            ModelError: The provider failed, or stayed silent for longer than the limit.
        """
        speech = [_Speech(self.on_text)] if self.on_text and is_spoken else []
        config = merge_configs(self.config, {"callbacks": [*([answer_filter] if answer_filter else []), *speech]})
        if any(map(_takes_protocol_events, self._handlers)):
            config = merge_configs(config, {"tags": [_NO_STREAM]})
        try:
            message = await self.io.either(model.invoke, model.ainvoke, request, config, only_json=only_json)
        except Exception as error:
            message = _answer_behind(error)
        self.on_usage(usage_of(message))
        if answer_filter:
            answer_filter.finish(message)
        return message

    @property
    def is_streamed(self) -> bool:
        """Whether a chat, or a caller of the graph, reads the model's chunks."""
        return bool(self.on_text) or any(map(feeds_a_stream, self._handlers))

    @property
    def _handlers(self) -> list[BaseCallbackHandler]:
        callbacks = self.config.get("callbacks") or []
        return callbacks if isinstance(callbacks, list) else callbacks.handlers


class _Speech(BaseCallbackHandler):
    """Passes a model's words on to a chat's stream, as the filter has left them."""

    run_inline = True

    def __init__(self, on_text: OnText) -> None:
        self._on_text, self._message_id = on_text, ""

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._message_id = ""  # a fallback model starts afresh

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if chunk is not None and (text := chunk.message.text):
            self._message_id = self._message_id or chunk.message.id
            self._on_text(storable(str(text)), self._message_id)

    # LangChain has a model stream when a handler has these two methods.
    def tap_output_iter(self, run_id: object, output: T) -> T:
        return output

    tap_output_aiter = tap_output_iter


def _takes_protocol_events(handler: BaseCallbackHandler) -> bool:
    """Such events cannot be edited, so that stream gets the answer whole, from the node, once it has been checked."""
    return feeds_a_stream(handler) and type(handler).on_stream_event is not BaseCallbackHandler.on_stream_event


def _answer_behind(error: Exception) -> AIMessage:
    """The answer that an error stands for. A real failure is raised."""
    if isinstance(error, ValidationError) and error.title == AIMessage.__name__:
        return AIMessage("")  # LangChain cannot hold a call whose arguments are JSON but no object
    if is_refusal(error):
        return ended(AIMessage(""), "refusal")
    problem = "The request is too large for the model" if is_overflow(error) else "The model call failed"
    raise ModelError(f"{problem}: {str(error) or type(error).__name__}") from error


def usage_of(message: AIMessage) -> Usage:
    if not (used := message.usage_metadata):
        return Usage(1)
    return Usage(
        1, used["input_tokens"], used["output_tokens"], used.get("input_token_details", {}).get("cache_read", 0)
    )
