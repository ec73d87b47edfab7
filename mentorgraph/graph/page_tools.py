"""Calls of the tools that run in the user's page. Nothing runs here: the graph pauses until the page gives a result."""

import json
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.types import interrupt

from mentorgraph.catalog.entries import ROUTER
from mentorgraph.graph.run import Run
from mentorgraph.hosting.interrupts import page_request
from mentorgraph.llm import prompts
from mentorgraph.reply import Call
from mentorgraph.text import storable
from mentorgraph.transcript.marks import ResultMark, call_id, message_key, page_mark, tool_result
from mentorgraph.transcript.turn import Step


def offered_to(run: Run, agent: str) -> list[dict[str, Any]]:
    """The tools that came with this turn's message. A team only discusses, so its members get none."""
    catalog, tools = run.app.catalog, page_mark(run.turn.message).tools if run.turn.message else ()
    if not tools or agent == ROUTER or agent not in catalog.agents or catalog.definition(agent).team:
        return []
    # The door refuses an action's name, but a deploy or a change of the state can still bring the two together.
    return sorted((tool for tool in tools if tool["name"] not in catalog.actions), key=lambda tool: tool["name"])


def is_for_page(run: Run, step: Step, call: ToolCall) -> bool:
    return any(tool["name"] == call["name"] for tool in offered_to(run, step.agent))


def ask_page(run: Run, step: Step, call: ToolCall) -> ToolMessage:
    """Pause for the page's result or, once the run has been resumed with it, give it to the model."""
    own_id = call["id"] or ""
    if own_id in (*step.mark.broken, *step.mark.oversized):
        mark, text = ResultMark("invalid", "arguments"), prompts.UNREADABLE_PAGE_CALL
    else:
        value = interrupt(page_request(call))
        whole = storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))
        mark, text = ResultMark("done", page=True), prompts.cut(whole, run.app.limits.result_chars)
    assert mark.outcome
    run.answered = []
    id = call_id(run.thread_id, message_key(step.message), own_id)
    run.emit(Call(id, step.agent, call["name"], call["args"], mark.outcome, mark.cause))
    return tool_result(step.message, own_id, text, mark, ok=mark.page)
