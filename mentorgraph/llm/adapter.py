"""Puts an agent's request to a model in its provider's own terms.

An adapter takes the place of each model inside the app's wrappers. So a fallback from another provider gets a request
of its own kind, and takes over from a model that stays silent.
"""

import contextvars
import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.runnables.configurable import DynamicRunnable

from mentorgraph.catalog.models import rewrapped
from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.llm.answer_filter import AnswerFilter
from mentorgraph.llm.attachments import for_provider
from mentorgraph.llm.endings import ended, has_finish_reason
from mentorgraph.llm.listening import AnswerListener
from mentorgraph.llm.providers import provider_of
from mentorgraph.llm.providers.base import PARALLEL, Provider
from mentorgraph.llm.providers.schemas import Json
from mentorgraph.llm.thinking import readable_by, signed
from mentorgraph.llm.tool_calls import with_ids_matching
from mentorgraph.transcript.files import may_have_files

BoundModel = Runnable[list[AnyMessage], AIMessage]
"""Takes the prompt and the conversation. With `only_json=True`, it gives up its tools if that gets it a JSON mode."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What goes into an agent's requests, whichever provider they go to."""

    timeout_seconds: float
    tools: Sequence[Json] = ()
    tool_choice: str | None = None
    """"auto", "none", "any" or a tool's name. A model that cannot be forced is left to choose."""
    options: Mapping[str, Any] = field(default_factory=dict)
    output: Json | None = None


def adapted(model: Any, settings: Settings) -> BoundModel:
    """The app's model, with all its wrappers, ready for an agent's requests."""

    def adapt(inner: Any, bound: Mapping[str, Any]) -> BoundModel:
        return (_Configurable if is_configurable(inner) else _Adapter)(inner, bound, settings)

    wrapped: BoundModel = rewrapped(model, adapt)
    return wrapped


def is_configurable(model: Any) -> bool:
    """Whether only a run's config decides which model this is."""
    return isinstance(model, DynamicRunnable) or type(model).__module__.startswith("langchain.chat_models")


class _Adapter(BoundModel):
    def __init__(self, model: Any, bound: Mapping[str, Any], settings: Settings) -> None:
        self._provider, self._settings = provider_of(model), settings
        self._model, own = self._provider.configured(settings.options)
        overridden = {*settings.options, *map(self._provider.field, settings.options)}
        kept = {name: value for name, value in bound.items() if name not in overridden}
        self._arguments = {**self._provider.defaults(), **kept, **own}

    def invoke(self, input: list[AnyMessage], config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return complete(self._call(SYNC, input, config or {}, **kwargs))

    async def ainvoke(self, input: list[AnyMessage], config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return await self._call(ASYNC, input, config or {}, **kwargs)

    async def _call(
        self, io: Driver, request: list[AnyMessage], config: RunnableConfig, only_json: bool = False
    ) -> AIMessage:
        provider, model = self._provider, self._for_json if only_json else self._usual
        tools = getattr(model, "kwargs", {}).get("tools")
        request = [for_provider(one, provider.reads) if may_have_files(one) else one for one in request]
        request = readable_by(provider.identity, request, tools)
        sent = provider.messages(with_ids_matching(request, provider.call_id), self._arguments)
        listener = AnswerListener(self._settings.timeout_seconds)
        with _with_first_handler(config, listener) as config:
            message = await listener.wait(io, io.start_either(model.invoke, model.ainvoke, sent, config))
        if listener.has_streamed and not has_finish_reason(message) and self._always_says_why():
            message = message if message.tool_calls or message.invalid_tool_calls else ended(message, "incomplete")
        return signed(message, provider.identity, request, tools)

    @functools.cached_property
    def _usual(self) -> Any:
        provider, settings, choice = self._provider, self._settings, self._settings.tool_choice
        output = provider.output_beside_tools(settings.output, self._arguments) if settings.output else {}
        if not settings.tools:
            return self._without_tools(output)
        if choice and choice not in ("auto", "none") and not provider.can_force(choice):
            choice = None
        model = provider.with_tools(self._model, settings.tools, choice, self._arguments)
        return model.bind(**output) if output else model

    @functools.cached_property
    def _for_json(self) -> Any:
        schema, provider = self._settings.output, self._provider
        if not schema or provider.output_beside_tools(schema, self._arguments):
            return self._usual
        output = provider.output_alone(schema, self._arguments)
        return self._without_tools(output) if output else self._usual

    def _without_tools(self, output: Json) -> Any:
        arguments = {name: value for name, value in {**self._arguments, **output}.items() if name != PARALLEL}
        return self._model.bind(**arguments) if arguments else self._model

    def _always_says_why(self) -> bool:
        """Whether a stream that gives no reason for its end must have broken off."""
        return type(self._provider) is not Provider and self._model.require_finish_signal is not False


class _Configurable(BoundModel):
    def __init__(self, model: Any, bound: Mapping[str, Any], settings: Settings) -> None:
        self._model, self._bound, self._settings = model, bound, settings

    def invoke(self, input: list[AnyMessage], config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return self._chosen(config).invoke(input, config, **kwargs)

    async def ainvoke(self, input: list[AnyMessage], config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return await self._chosen(config).ainvoke(input, config, **kwargs)

    def _chosen(self, config: RunnableConfig | None) -> BoundModel:
        choices: RunnableConfig = {"configurable": (config or {}).get("configurable", {})}
        if isinstance(self._model, DynamicRunnable):
            model, _ = self._model.prepare(choices)
        else:
            # `init_chat_model` hands `model_copy` on to the model that it builds. The empty context keeps the run's
            # callbacks from being bound to that.
            model = contextvars.Context().run(self._model.with_config, choices).model_copy()
        return adapted(model.bind(**self._bound) if self._bound else model, self._settings)


@contextmanager
def _with_first_handler(config: RunnableConfig, first: BaseCallbackHandler) -> Iterator[RunnableConfig]:
    """Handlers are called in order. This one and then the filter must see a chunk before any stream does."""

    def ordered(others: list[BaseCallbackHandler]) -> list[BaseCallbackHandler]:
        return [first, *sorted(others, key=lambda handler: not isinstance(handler, AnswerFilter))]

    callbacks = config.get("callbacks") or []
    if isinstance(callbacks, list):
        callbacks = ordered(callbacks)
    else:
        callbacks = callbacks.copy()
        callbacks.inheritable_handlers = ordered(callbacks.inheritable_handlers)
        callbacks.handlers = ordered(callbacks.handlers)
    # A bound model would merge these with the context's handlers by way of a set, which loses their order.
    token = var_child_runnable_config.set({**config, "callbacks": None})
    try:
        yield {**config, "callbacks": callbacks}
    finally:
        var_child_runnable_config.reset(token)
