"""Follows one call of a model as its answer comes in, before any stream's reader sees it."""

import json
import secrets
import time
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ModelTimeoutError
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.outputs import LLMResult

from mentorgraph.concurrency.drivers import Abandoned, Driver, Job
from mentorgraph.llm.endings import has_finish_reason
from mentorgraph.llm.think_tags import ThinkTags


class AnswerListener(BaseCallbackHandler):
    """Gives up on a silent model, and edits its chunks and its answer in place. So it must be the first handler.

    The answer gets an id of our own. Some servers repeat theirs, and a message replaces an earlier one with its id.
    """

    run_inline = raise_error = True

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds, self._has_ended, self._last_heard = timeout_seconds, False, time.monotonic()
        self._id, self._think_tags = secrets.token_hex(8), ThinkTags()
        self._last_chunk: BaseMessage | None = None
        self._calls: dict[object, dict[str, str]] = {}

    @property
    def has_streamed(self) -> bool:
        return self._last_chunk is not None

    async def wait(self, io: Driver, job: Job[AIMessage]) -> AIMessage:
        try:
            return self._with_broken_calls_marked(await io.finish(job, self._seconds_left))
        except TimeoutError:
            if self._seconds_left() > 0:
                raise  # the provider's own
            raise ModelTimeoutError(f"it was silent for {self._timeout_seconds:g} s (Limits.model_timeout).") from None
        finally:
            self._has_ended = True

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        self._hear()
        if chunk is not None:
            chunk.message.id, self._last_chunk = self._id, chunk.message
            self._think_tags.edit_chunk(chunk)
            for piece in getattr(chunk.message, "tool_call_chunks", ()):
                self._note_call(piece)

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        self._hear()
        generation: Any = response.generations[0][0]
        # A second try may go on with the message of the first, and its chunks then have that id.
        generation.message.id = self._last_chunk.id if self._last_chunk else self._id
        self._think_tags.edit_answer(generation)

    def _hear(self, *args: Any, **kwargs: Any) -> None:
        if self._has_ended:
            raise Abandoned  # a sync call cannot be cancelled in any other way
        self._last_heard = time.monotonic()

    on_chat_model_start = on_stream_event = _hear

    def _seconds_left(self) -> float:
        return self._last_heard + self._timeout_seconds - time.monotonic()

    def _note_call(self, piece: Any) -> None:
        place = object() if piece.get("index") is None else piece["index"]
        if piece.get("id") and self._calls.get(place, {}).get("id") not in (None, "", piece["id"]):
            self._calls[object()] = self._calls.pop(place)  # some servers give every call the same index
        call = self._calls.setdefault(place, {"id": "", "name": "", "args": ""})
        call.update(id=piece.get("id") or call["id"], name=piece.get("name") or call["name"])
        call["args"] += piece.get("args") or ""

    def _with_broken_calls_marked(self, message: AIMessage) -> AIMessage:
        """LangChain "repairs" a streamed call's broken JSON into partial or empty arguments, which must not run."""
        # A call without arguments may stream none, but so does one whose stream ended right after its name.
        blank = "{}" if has_finish_reason(message) else ""
        broken = {(call["id"], call["name"]) for call in self._calls.values() if not _is_json(call["args"] or blank)}
        if not broken:
            return message
        bad = [call for call in message.tool_calls if (call["id"] or "", call["name"]) in broken]
        invalid = [*message.invalid_tool_calls, *(invalid_tool_call(name=c["name"], id=c["id"]) for c in bad)]
        sound = [call for call in message.tool_calls if call not in bad]
        return message.model_copy(update={"tool_calls": sound, "invalid_tool_calls": invalid})


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
