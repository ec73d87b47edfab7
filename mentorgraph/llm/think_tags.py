"""Removes the `<think>…</think>` with which some models start an answer, when their server leaves it in."""

import re
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration

_TAGS = ("<think>", "<thinking>")
_THOUGHTS = re.compile(r"(?:\s*<(think|thinking)>.*?(?:</\1>|\Z))+\s*", re.DOTALL)
# Some chat templates write the opening tag into the prompt, so that the answer has only the closing one.
_UNOPENED = re.compile(r"(?:(?!<think>|```).)*?\n</think>\s*\n", re.DOTALL)


def without_thoughts(text: str) -> str:
    found = _THOUGHTS.match(text) or ("</think>" in text and _UNOPENED.match(text))
    return text[found.end() :] if found else text


class ThinkTags:
    """Edits one call's chunks and its answer in place."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._is_thinking = self._has_begun = self._has_edited = False

    def edit_chunk(self, chunk: ChatGeneration) -> None:
        if not (text := str(chunk.message.text)):
            return
        self._pieces.append(text)
        if not self._has_begun and (shown := self._start_of_answer()) != text:
            set_text(chunk.message, shown)
            chunk.text, self._has_edited = shown, True

    def edit_answer(self, generation: ChatGeneration) -> None:
        text = without_thoughts("".join(self._pieces) if self._has_edited else generation.text)
        if text != generation.message.text:
            set_text(generation.message, text)
            generation.text = text

    def _start_of_answer(self) -> str:
        """All of the answer so far, once it is clear where it starts."""
        if self._is_thinking and ">" not in self._pieces[-1]:
            return ""
        written = "".join(self._pieces)
        self._is_thinking = written.lstrip().startswith(_TAGS) and "</think" not in written
        answer = without_thoughts(written)
        self._has_begun = not any(tag.startswith(answer.lstrip()) for tag in _TAGS)
        return answer if self._has_begun else ""


def set_text(message: BaseMessage, text: str) -> None:
    """Blocks that are not text stay, and the first text block takes all of it."""
    if isinstance(message.content, str):
        message.content = text
        return
    blocks: list[Any] = []
    for block in message.content:
        if isinstance(block, dict) and block.get("type") != "text":
            blocks.append(block)
        elif text:
            blocks.append({**block, "text": text} if isinstance(block, dict) else text)
            text = ""
    message.content = [*blocks, {"type": "text", "text": text}] if text else blocks
