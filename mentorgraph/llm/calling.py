"""One call of a model: its deadline, its stream, its errors and what it used."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from pydantic import ValidationError

from mentorgraph.drivers import Abandoned, Driver
from mentorgraph.errors import ModelError
from mentorgraph.limits import Limits
from mentorgraph.llm.briefings import BoundModel
from mentorgraph.llm.speech import OnText, Speech
from mentorgraph.llm.streamed_calls import StreamedCalls
from mentorgraph.llm.thinking import with_fingerprint, without_stale_thinking
from mentorgraph.reply import Usage


@dataclass(frozen=True)
class ModelCaller:
    """Makes one agent's model calls in one step of a run. With `on_text`, the model streams."""

    io: Driver
    limits: Limits
    config: RunnableConfig
    on_usage: Callable[[Usage], None]
    on_text: OnText | None

    async def call(self, model: BoundModel, request: list[AnyMessage], *, is_spoken: bool) -> AIMessage:
        """The model's answer. If it `is_spoken`, its text is for the user.

        Raises:
            ModelError: The provider failed, or stayed silent for longer than the limit.
        """
        streamed, silence = StreamedCalls(), _Silence(self.limits.model_timeout.total_seconds())
        speech = [Speech(self.on_text)] if self.on_text and is_spoken else []
        config = merge_configs(self.config, {"callbacks": [silence, streamed, *speech]})
        tools = getattr(model, "kwargs", {}).get("tools")
        request = without_stale_thinking(request, tools)
        job = self.io.start_either(model.invoke, model.ainvoke, request, config)
        try:
            message = streamed.mark_broken(await self.io.finish(job, silence.seconds_left))
        except Exception as error:
            if isinstance(error, TimeoutError) and silence.seconds_left() <= 0:
                raise ModelError(f"The model was silent for {silence.seconds:g} s (Limits.model_timeout).") from error
            if not (isinstance(error, ValidationError) and error.title == AIMessage.__name__):
                raise ModelError(f"The model call failed: {str(error) or type(error).__name__}") from error
            message = AIMessage("")  # LangChain cannot hold a call whose arguments are JSON but no object
        finally:
            silence.has_ended = True
        self.on_usage(_usage(message))
        return with_fingerprint(message, request, tools)


class _Silence(BaseCallbackHandler):
    """Measures the time since the model last gave anything, and breaks off a stream that nobody waits for."""

    run_inline = raise_error = True

    def __init__(self, seconds: float) -> None:
        self.seconds, self.has_ended, self._last_heard = seconds, False, time.monotonic()

    def seconds_left(self) -> float:
        return self._last_heard + self.seconds - time.monotonic()

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self.on_llm_new_token()

    def on_llm_new_token(self, *args: Any, **kwargs: Any) -> None:
        if self.has_ended:
            raise Abandoned
        self._last_heard = time.monotonic()


def _usage(message: AIMessage) -> Usage:
    if not (used := message.usage_metadata):
        return Usage(1)
    return Usage(
        1, used["input_tokens"], used["output_tokens"], used.get("input_token_details", {}).get("cache_read", 0)
    )
