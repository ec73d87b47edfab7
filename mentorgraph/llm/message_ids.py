"""Gives each answer an id of our own. Some servers repeat theirs, and a message replaces an earlier one with its id."""

import secrets
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult


class OwnId(BaseCallbackHandler):
    """Edits one call's chunks and its answer in place, so that a stream's reader sees the id that is stored."""

    run_inline = True

    def __init__(self) -> None:
        self._id = secrets.token_hex(8)
        self._chunk: BaseMessage | None = None

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if chunk is not None:
            chunk.message.id, self._chunk = self._id, chunk.message

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        generation: Any = response.generations[0][0]
        # A second try may go on with the message of the first, and its chunks then have that id.
        generation.message.id = self._chunk.id if self._chunk else self._id
