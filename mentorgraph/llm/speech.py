"""Passes a model's words on to the user as they come."""

from collections.abc import Callable
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler

from mentorgraph.text import storable

T = TypeVar("T")

OnText = Callable[[str, str], None]
"""Takes a piece of text, and the id of its message."""


class Speech(BaseCallbackHandler):
    """Follows one model call."""

    run_inline = True

    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self._message_id, self._held, self._has_begun = "", "", False

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._message_id, self._held, self._has_begun = "", "", False  # a fallback model starts afresh

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if chunk is None or not (text := chunk.message.text):
            return
        self._message_id = self._message_id or chunk.message.id
        self._held += storable(str(text))
        # What starts like a tool call written as text may be thrown away, so it waits for the end.
        if self._has_begun or self._held.lstrip()[:1] not in "{[<`":
            self._on_text(self._held, self._message_id)
            self._held, self._has_begun = "", True

    # LangChain has a model stream when a handler has these two methods.
    def tap_output_iter(self, run_id: object, output: T) -> T:
        return output

    tap_output_aiter = tap_output_iter
