"""A chat model that follows a script."""

import json
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from mentorgraph.catalog.entries import ROUTE_TOOL
from mentorgraph.testing.strict import problems


class ScriptError(AssertionError):
    """The script has run out, or a strict provider would refuse the request."""


@dataclass(frozen=True)
class Request:
    """What the model was asked. `tools` are in OpenAI's form, and `options` holds the rest, such as `tool_choice`."""

    messages: list[BaseMessage]
    tools: list[dict[str, Any]]
    options: dict[str, Any]

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.tools]


Step = str | ToolCall | Sequence[str | ToolCall] | AIMessage | BaseException | Callable[[Request], Any]


def call(action: str, /, **args: Any) -> ToolCall:
    """A step in which the model calls an action."""
    _require_name(action, "call")
    return ToolCall(name=action, args=args, id=None, type="tool_call")


def route(specialist: str | None, request: str = "") -> ToolCall:
    """A step in which the model hands a request to a specialist. Under `ModelRouter`, the coordinator names None."""
    _require_name("" if specialist is None else specialist, "route")
    return call(ROUTE_TOOL, **({"specialist": specialist} if specialist else {}), request=request)


def _require_name(given: object, step: str) -> None:
    if not isinstance(given, str):
        raise ScriptError(f'{step} takes a name as text, as in {step}("{getattr(given, "__name__", "...")}").')


class ScriptedModel(BaseChatModel):
    """Gives the steps of its script in order, one for each request, and keeps the requests.

    A step is text, a `call` or `route`, a list of these for one message, an `AIMessage`, an exception to raise, or a
    function from the request to any of these.
    """

    is_script: ClassVar[bool] = True
    """So it is asked as the coordinator even where there is only one specialist, and its calls are not doubted."""

    _steps: deque[Step] = PrivateAttr(default_factory=deque)
    _requests: list[Request] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, script: Iterable[Step] = (), **options: Any) -> None:
        super().__init__(**options)
        self.add(*([script] if isinstance(script, str | dict | AIMessage) else script))

    @property
    def requests(self) -> list[Request]:
        return self._requests

    @property
    def remaining(self) -> int:
        """How many steps are still unused."""
        return len(self._steps)

    def add(self, *steps: Step) -> None:
        """Lengthen the script."""
        self._steps.extend(steps)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **options)

    def _answer(self, messages: list[BaseMessage], stop: list[str] | None, options: dict[str, Any]) -> AIMessage:
        request = Request(list(messages), options.pop("tools", []), {**options, **({"stop": stop} if stop else {})})
        with self._lock:
            self._requests.append(request)
            number = len(self._requests)
            if found := list(problems(request.messages, request.tools)):
                raise ScriptError(f"A strict provider would refuse request {number}: {'; '.join(found)}.")
            if not self._steps:
                raise ScriptError(
                    f"The script has no step for request {number}, which ends: {messages[-1].text!r:.200}"
                )
            step = self._steps.popleft()
        return _as_message(step(request) if callable(step) else step, number)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages, stop, options))])

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        message = self._answer(messages, stop, options)
        content = message.content
        for piece in re.findall(r"\s*\S+|\s+", content) if isinstance(content, str) else [content]:
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece, id=message.id))
        calls: list[Any] = [{**call, "args": json.dumps(call["args"])} for call in message.tool_calls]
        last = AIMessageChunk(
            content="",
            id=message.id,
            tool_call_chunks=[
                tool_call_chunk(name=call["name"], args=call["args"], id=call["id"], index=index)
                for index, call in enumerate([*calls, *message.invalid_tool_calls])
            ],
            additional_kwargs=message.additional_kwargs,
            response_metadata=message.response_metadata,
            usage_metadata=message.usage_metadata,
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=last)


def _is_call(part: object) -> bool:
    return isinstance(part, dict) and {"name", "args"} <= part.keys()


def _as_message(step: Any, number: int) -> AIMessage:
    if isinstance(step, BaseException):
        raise step
    if isinstance(step, AIMessage):
        return step.model_copy(deep=True)
    parts = [step] if isinstance(step, str | dict) else step
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) or _is_call(part) for part in parts):
        raise ScriptError(
            f"Step {number} of the script must be text, a call, a list of those or an AIMessage: {step!r}"
        )
    calls = [part for part in parts if isinstance(part, dict)]
    return AIMessage(
        "".join(part for part in parts if isinstance(part, str)),
        tool_calls=[{**call, "id": call.get("id") or f"call_{number}_{i}"} for i, call in enumerate(calls)],
    )
