"""Stands between a model and everyone who reads it, and lets through only the sentences that pass the reply check."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from mentorgraph.llm.claims.sentences import SentenceSplitter
from mentorgraph.llm.think_tags import set_text
from mentorgraph.llm.written_calls import written_call

SentenceCheck = Callable[[str], str | None]
"""Takes one answer's sentences in order. For one that must not be shown, it gives what the model is to be told."""

_MAY_START_A_CALL = re.compile(r"[{\[<`_(]")


@dataclass(frozen=True)
class Withheld:
    """Why the rest of an answer was not shown: a sentence that failed the check, or a call written as text."""

    reason: str = ""
    written_call: str | None = None


class SentenceFilter:
    """Takes one answer's text piece by piece. From the first sentence that fails, nothing more gets through."""

    def __init__(self, check: SentenceCheck, tools: Container[str], *, by_sentence: bool) -> None:
        self._check, self._tools, self._by_sentence = check, tools, by_sentence
        self._splitter = SentenceSplitter()
        self._block: list[str] = []
        self._open_braces = self._fences = 0
        self._waiting, self._released = "", 0
        self.passed = ""
        self.withheld: Withheld | None = None

    def feed(self, text: str, *, is_last: bool) -> str:
        """The text that may be shown now."""
        if self.withheld:
            return ""
        self._waiting += text
        for sentence in self._splitter.feed(text) + (self._splitter.finish() if is_last else []):
            self._take(sentence)
        if is_last:
            self._judge_block()
        count = max(len(self.passed) - self._released, 0)
        if not (self._by_sentence or self.withheld):
            doubtful = _MAY_START_A_CALL.search(self._waiting, count)
            count = doubtful.start() if doubtful else len(self._waiting)
        shown, self._waiting = self._waiting[:count], self._waiting[count:]
        self._released += len(shown)
        return shown

    @property
    def has_shown_just_what_passed(self) -> bool:
        return self._released == len(self.passed)

    def _take(self, sentence: str) -> None:
        """JSON and code can span many lines, so they wait until their end shows whether they are a call."""
        self._block.append(sentence)
        self._open_braces += sentence.count("{") - sentence.count("}")
        self._fences += sentence.count("```")
        if self._open_braces <= 0 and self._fences % 2 == 0 and sentence.strip() not in ("", "["):
            self._judge_block()

    def _judge_block(self) -> None:
        block, self._block, self._open_braces = self._block, [], 0
        if not self.withheld and (name := written_call("".join(block), self._tools, is_start=not self.passed)):
            self.withheld = Withheld(written_call=name)
        for sentence in block:
            if not self.withheld and (reason := self._check(sentence)):
                self.withheld = Withheld(reason)
            if not self.withheld:
                self.passed += sentence


class AnswerFilter(BaseCallbackHandler):
    """Filters an agent's answer and its second try. It edits chunks in place, so it must precede all streams' handlers.

    What a stream has shown cannot be taken back. So if a first try is cut short there, the second goes on with the
    same message.

    Args:
        new_filter: Makes the filter for one try.
        account: Gives the library's own words, which replace a sentence that fails on the last try.
        is_streamed: Whether anyone reads the chunks.
    """

    run_inline = raise_error = True

    def __init__(
        self, new_filter: Callable[[], SentenceFilter], account: Callable[[], str], *, is_streamed: bool
    ) -> None:
        self._new_filter, self._account, self._is_streamed = new_filter, account, is_streamed
        self._shown, self._message_id = "", ""
        self._is_last_try = False
        self.on_chat_model_start()

    @cached_property
    def _filter(self) -> SentenceFilter:
        return self._new_filter()

    @property
    def withheld(self) -> Withheld | None:
        return self._filter.withheld

    @property
    def gave_account(self) -> bool:
        return bool(self._ending)

    def start_try(self, *, is_last: bool) -> None:
        if self._is_streamed and self._has_chunks and self._filter.has_shown_just_what_passed and self._filter.passed:
            self._shown, self._message_id = self._filter.passed, self._chunk_id
        self._is_last_try = is_last
        self.on_chat_model_start()

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        vars(self).pop("_filter", None)  # a fallback model starts afresh
        self._has_chunks = self._has_calls = self._is_finished = False
        self._ending, self._chunk_id = "", ""
        self._text_block: dict[str, Any] = {}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if chunk is None:
            return
        message, text = chunk.message, str(chunk.message.text)
        message.id = self._message_id or message.id
        self._has_chunks, self._chunk_id = True, self._chunk_id or message.id
        self._has_calls |= bool(message.tool_call_chunks)
        is_last = message.chunk_position == "last"
        shown = self._filter.feed(text, is_last=is_last) + (self._end() if is_last else "")
        self._replace_text(message, text, shown)
        chunk.text = shown

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        generation: Any = response.generations[0][0]
        self.finish(generation.message)
        generation.text = str(generation.message.text)

    def finish(self, message: AIMessage) -> None:
        """Leave in the whole answer just what may be shown."""
        if self._is_finished:
            return
        self._is_finished = True
        self._has_calls |= bool(message.tool_calls or message.invalid_tool_calls)
        self._filter.feed("" if self._has_chunks else str(message.text), is_last=True)
        self._end()
        is_thrown_away = self.withheld and not (self._has_calls or self._ending)
        text = "" if is_thrown_away else self._shown + self._filter.passed + self._ending
        # Some models, such as Ollama's, add up edited chunks with no last one, and so lose what was held.
        if text != message.text:
            set_text(message, text)

    def _end(self) -> str:
        """The library's account, the first time that it is due."""
        if self._ending or self._has_calls or not (self._is_last_try and self.withheld and self.withheld.reason):
            return ""
        self._ending = self._account()
        return self._ending

    def _replace_text(self, message: BaseMessage, text: str, shown: str) -> None:
        """Text that was held goes into the block that it came from, so that the chunks add up as they would have."""
        blocks = [] if isinstance(message.content, str) else message.content
        texts = [block for block in blocks if isinstance(block, dict) and block.get("type") == "text"]
        if texts:
            self._text_block = {key: value for key, value in texts[-1].items() if key in ("type", "index")}
        if shown == text:
            return
        for block in texts:
            block["text"] = shown if block is texts[-1] else ""
        if not texts and self._text_block and not text:
            message.content = [*blocks, {**self._text_block, "text": shown}]
        elif not texts:
            set_text(message, shown)
