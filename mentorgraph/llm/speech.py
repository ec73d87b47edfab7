"""Passes a model's words on to a chat's stream as they come."""

from collections.abc import Callable
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler

from mentorgraph.text import storable

T = TypeVar("T")

OnText = Callable[[str, str], None]
"""Takes a piece of text, and the id of its message."""


class Speech(BaseCallbackHandler):
    """Follows one model call. It gets the chunks as the filter has left them."""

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
