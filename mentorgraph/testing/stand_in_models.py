"""Models that answer from a recording, behind today's prompts and tools."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import AIMessage, InvalidToolCall, ToolCall
from langchain_core.runnables import Runnable, RunnableConfig

from mentorgraph.graph.app import App
from mentorgraph.llm.adapter import BoundModel
from mentorgraph.llm.briefings import Briefing, Briefings
from mentorgraph.testing.cursor import Cursor, RealParts
from mentorgraph.testing.random_ids import RandomIds
from mentorgraph.testing.schema import RecordedStep
from mentorgraph.user import User


class RecordedFailure(Exception):
    """Stands for an exception in the recorded run, and for the point at which that run ended."""


class StandInBriefings(Briefings):
    def __init__(self, app: App, real: RealParts, cursor: Callable[[], Cursor], prompts: dict[str, str]) -> None:
        self._original, self._real, self._cursor, self._prompts = app, real, cursor, prompts

    def get(
        self, agent: str, user: User | None, switched_off: frozenset[str] = frozenset(), page_tools: Sequence[Any] = ()
    ) -> Briefing:
        step = self._cursor().step
        briefing = self._original.briefings.get(agent, user, switched_off.union(step.off if step else ()), page_tools)
        self._prompts[briefing.prompt_hash] = briefing.prompt
        usual, first = (_Model(model, lambda: self._answer(agent)) for model in (briefing.model, briefing.first_model))
        return replace(briefing, model=usual, first_model=first, is_script=briefing.is_script or not self._real.model)

    def _answer(self, agent: str) -> AIMessage | None:
        """The recorded answer, or None where the real model is to give one."""
        cursor, real = self._cursor(), self._real
        step = cursor.step
        if real.model and real.may_depart and not (step and step.is_inserted):
            return None
        if step is None or not step.tries or step.agent != agent:
            cursor.asking = agent
            raise RecordedFailure
        if real.model:
            return None
        # An answer that was of no use is not stored, but it counted towards the limits.
        is_unusable = (cursor.count(cursor.position) == 0 and step.tries > 1) or step.stop == "model_failed"
        return AIMessage("") if is_unusable else as_message(step, cursor.ids, self._original.limits.argument_chars)


class _Model(Runnable[Any, AIMessage]):
    def __init__(self, real: BoundModel, recorded: Callable[[], AIMessage | None]) -> None:
        self._real, self._recorded = real, recorded

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return self._recorded() or self._real.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return self._recorded() or await self._real.ainvoke(input, config, **kwargs)


def as_message(step: RecordedStep, ids: RandomIds, argument_chars: int = 0) -> AIMessage:
    """Its calls have no ids, as the graph gives them some."""
    sound = [
        ToolCall(name=call.name, args={"": " " * argument_chars} if call.oversized else ids.to_ids(call.args), id=None)
        for call in step.calls
        if not call.broken
    ]
    broken = [
        cast(InvalidToolCall, {"name": call.name, "args": "{", "id": None, "error": None})
        for call in step.calls
        if call.broken
    ]
    ending = {"finish_reason": "length"} if step.stop == "truncated" else {}
    return AIMessage(ids.to_ids(step.text), tool_calls=sound, invalid_tool_calls=broken, response_metadata=ending)
