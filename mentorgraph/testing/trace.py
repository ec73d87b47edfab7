"""What happened inside some runs: each model request as it was sent, its answer, and each step of the gate."""

import json
import time
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from typing import Any, Self
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from mentorgraph.gate.sink import Stage
from mentorgraph.graph.tracing import GateHandler
from mentorgraph.llm.calling import usage_of
from mentorgraph.markup.tags import AMBER, BLUE, GREEN, RED, Markup, aside, badge, card, code, joined, page, table, tag
from mentorgraph.reply import Usage
from mentorgraph.storage.records import CallRecord
from mentorgraph.testing.wording import describe_call, describe_role_lists
from mentorgraph.text import printable

_current: ContextVar["Trace | None"] = ContextVar("mentorgraph_trace", default=None)
register_configure_hook(_current, inheritable=True)


@dataclass
class ModelStep:
    """One request to a model. It has an `answer` or an `error` once it has ended."""

    agent: str
    messages: list[BaseMessage]
    tools: list[Any]
    answer: AIMessage | None = None
    error: str | None = None
    usage: Usage = field(default_factory=lambda: Usage(1))
    seconds: float = 0

    @property
    def summary(self) -> str:
        return _content(self.answer) if self.answer else f"failed: {self.error}" if self.error else "no answer yet"


@dataclass(frozen=True)
class GateStep:
    """One step of a call. `status` is the call's after it, and `seconds` is what the rules or the action took."""

    agent: str
    action: str
    args: dict[str, Any]
    status: str
    detail: str = ""
    seconds: float = 0

    @property
    def summary(self) -> str:
        return f"{describe_call(self.action, self.args)}: {self.status}{self.detail and f', {self.detail}'}"


class Trace(GateHandler):
    """Collects the steps of the runs inside `with Trace() as trace:`, in memory only.

    It is also a LangChain callback handler, for `config={"callbacks": [trace]}`.

    Attributes:
        steps: Each `ModelStep` and `GateStep`, in order.
    """

    run_inline = True

    def __init__(self) -> None:
        self.steps: list[ModelStep | GateStep] = []
        self._requests: dict[UUID, ModelStep] = {}
        self._since: dict[UUID | str, float] = {}
        self._tokens: list[Token[Trace | None]] = []

    def __enter__(self) -> Self:
        self._tokens.append(_current.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._tokens.pop())

    @property
    def usage(self) -> Usage:
        """What all the model requests used."""
        return sum((step.usage for step in self.steps if isinstance(step, ModelStep)), Usage())

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each step, which `pandas.DataFrame` takes."""
        return [
            {
                "kind": "model" if isinstance(step, ModelStep) else "gate",
                "agent": step.agent,
                "summary": step.summary,
                "input_tokens": step.usage.input_tokens if isinstance(step, ModelStep) else 0,
                "output_tokens": step.usage.output_tokens if isinstance(step, ModelStep) else 0,
                "seconds": step.seconds,
            }
            for step in self.steps
        ]

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        agent = (details.get("metadata") or {}).get("langgraph_node", "")
        tools = (details.get("invocation_params") or {}).get("tools") or []
        self._requests[run_id] = ModelStep(agent, list(messages[0]), list(tools))
        self._lap(run_id)
        self.steps.append(self._requests[run_id])

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if step := self._requests.pop(run_id, None):
            generation: Any = response.generations[0][0]
            step.answer, step.usage, step.seconds = generation.message, usage_of(generation.message), self._lap(run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if step := self._requests.pop(run_id, None):
            step.error, step.seconds = type(error).__name__, self._lap(run_id)  # its message can quote an API key

    def on_gate_step(self, stage: Stage, call: CallRecord) -> None:
        if stage == "stopped" and call.has_outcome:
            return  # "ended" follows, unless the call only has to wait for its turn
        seconds = self._lap(call.id)
        if stage != "screening" or call.status == "approved":
            is_decision = stage == "screening" or call.status in ("rejected", "expired")
            status, detail = ("passed", "all rules hold") if stage == "passed" else (call.status, _detail(call))
            self.steps.append(
                GateStep(call.agent, call.action, call.args, status, detail, 0 if is_decision else seconds)
            )

    def _lap(self, key: UUID | str) -> float:
        """The seconds since the last lap with this key."""
        now = time.perf_counter()
        last, self._since[key] = self._since.get(key, now), now
        return now - last

    def __repr__(self) -> str:
        lines = (f"{row['kind']:5} {row['agent']}: {row['summary']:.200}".replace("\n", " ") for row in self.rows)
        return printable("\n".join(lines)) or "An empty trace."

    def card(self) -> Markup:
        """Its HTML, for the displays."""
        return joined(map(_card, self.steps)) if self.steps else aside("No steps yet.")

    def _repr_html_(self) -> str:
        return str(page(self.card()))


def _detail(call: CallRecord) -> str:
    if call.status == "pending":
        return (
            f"for a second person ({describe_role_lists(lists)})" if (lists := call.approver_lists) else "for the user"
        )
    if call.status == "reviewing" and call.review:
        return f"by {call.review.team}"
    if call.status in ("approved", "rejected") and call.decided_by:
        return f"by {call.decided_by.id}"
    return ": ".join(filter(None, [call.cause, call.result]))


def _content(message: BaseMessage) -> str:
    calls = (describe_call(call["name"], call["args"]) for call in getattr(message, "tool_calls", ()))
    return "\n".join(filter(None, [str(message.text), *calls])) or "(empty)"


def _card(step: ModelStep | GateStep) -> Markup:
    took = f"{step.seconds * 1000:,.0f} ms"
    if isinstance(step, GateStep):
        colour = (
            GREEN if step.status in ("passed", "approved", "done") else AMBER if step.status.endswith("ing") else RED
        )
        return card(colour, badge(colour, "gate"), " ", code(step.summary), aside(took))
    used = f"{step.usage.input_tokens:,} tokens in, {step.usage.output_tokens:,} out, {took}"
    sent = table((message.type, code(_content(message))) for message in step.messages)
    tools = code(json.dumps(step.tools, indent=1, ensure_ascii=False, default=str))
    return card(
        BLUE,
        badge(BLUE, step.agent or "model"),
        " ",
        code(step.summary),
        aside(used),
        tag("details", tag("summary", f"Messages sent: {len(step.messages)}"), sent),
        tag("details", tag("summary", f"Tools offered: {len(step.tools)}"), tools),
    )
