"""Gives up on a model that stays silent."""

import time
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ModelTimeoutError
from langchain_core.messages import AIMessage

from mentorgraph.concurrency.drivers import Driver, Job


class Silence(BaseCallbackHandler):
    """Measures the time since one call last gave anything, and breaks off its stream once nobody waits for it."""

    run_inline = raise_error = True

    def __init__(self, seconds: float) -> None:
        self._seconds, self._has_ended, self._last_heard = seconds, False, time.monotonic()

    async def wait(self, io: Driver, job: Job[AIMessage]) -> AIMessage:
        try:
            return await io.finish(job, self._seconds_left)
        except TimeoutError:
            if self._seconds_left() > 0:
                raise  # the provider's own
            raise ModelTimeoutError(f"it was silent for {self._seconds:g} s (Limits.model_timeout).") from None
        finally:
            self._has_ended = True

    def _seconds_left(self) -> float:
        return self._last_heard + self._seconds - time.monotonic()

    def _hear(self, *args: Any, **kwargs: Any) -> None:
        if self._has_ended:
            raise _Abandoned
        self._last_heard = time.monotonic()

    on_chat_model_start = on_llm_new_token = on_stream_event = on_llm_end = _hear


class _Abandoned(BaseException):
    """Ends a sync call, which cannot be cancelled. It is no `Exception`, so that nothing tries the request again."""
