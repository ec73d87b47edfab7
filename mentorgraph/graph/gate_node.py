"""The gate's node. It takes a model message's calls through the gate, and turns their outcomes into results."""

import contextvars
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from langchain_core.messages import AnyMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from mentorgraph.events import Event, Progress
from mentorgraph.graph.page_tools import ask_page, is_for_page
from mentorgraph.graph.proposals import proposals, result_message, with_provenance
from mentorgraph.graph.recovery import recover
from mentorgraph.graph.routing import answer_handoffs, speaker
from mentorgraph.graph.run import Run, runtime_in
from mentorgraph.graph.team_node import opening
from mentorgraph.graph.tracing import ActionTracer, follow_gate
from mentorgraph.hosting.interrupts import as_question, wait_for_person
from mentorgraph.llm import prompts
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.marks import ResultMark, result_mark, tool_result
from mentorgraph.transcript.turn import Step, is_routing


async def gate_node(run: Run, messages: Sequence[AnyMessage], config: RunnableConfig) -> list[AnyMessage]:
    # A `Send` can start this node twice in one step. The second does nothing.
    if not run.gate_lock.acquire(blocking=False):
        return []
    try:
        _follow_calls(run, config)
        turn = run.read_turn(messages)
        if added := await recover(run, messages):
            return added
        if not turn.open_steps or speaker(run.app, run.user, turn.discussion):
            return []
        return await _answer_calls(run, turn.open_steps[-1])
    except GraphInterrupt as paused:
        run.is_paused, run.question = True, as_question(paused.args[0][0], run.turn, run.thread_id)
        raise
    finally:
        run.gate_lock.release()


async def _answer_calls(run: Run, step: Step) -> list[AnyMessage]:
    """Results for a message's calls. A pause would discard them, so it is left to this node's next run."""
    turn, gate = run.turn, run.gate
    calls = [call for call in step.open_calls() if not is_routing(call)]
    room = max(run.app.limits.calls - sum(bool(result_mark(result).outcome) for result in turn.results()), 0)
    for_gate = list(takewhile(lambda call: not is_for_page(run, step, call), calls[:room]))
    proposed = await with_provenance(run, proposals(run, turn, step, for_gate), step)
    now = 1 if proposed and _may_have_asked(run, proposed[0]) else len(proposed)
    try:
        reached = await gate.propose(proposed[:now], proposed[now:]) if proposed else []
    except GraphInterrupt:
        if not (reached := [gate.records[call.id] for call in proposed if call.id in gate.sink.calls]):
            raise
    results = [result_message(run, record, step.message) for record in reached if record.has_outcome]
    if len(results) < len(proposed):
        if reached[-1].status == "reviewing":
            return [*results, opening(reached[-1], step)]
        return [*results] or wait_for_person(gate.pending, run.notices())

    if len(for_gate) < len(calls[:room]):
        return [*results] or [ask_page(run, step, calls[0])]
    results += [_past_the_limit(step, call) for call in calls[room:]]
    step.results.update({result.tool_call_id: result for result in results})
    return [*results, *answer_handoffs(run, turn, step)]


def _may_have_asked(run: Run, first: CallRecord) -> bool:
    """LangGraph gives an answer to whichever call interrupts first, so a read that a run begins with goes alone."""
    sink, action = run.gate.sink, run.app.catalog.actions.get(first.action)
    has_just_begun = not (sink.calls or sink.usage.model_calls or run.gate.decided)
    return bool(run.answered) or bool(has_just_begun and action and action.read_only)


def _past_the_limit(step: Step, call: ToolCall) -> ToolMessage:
    return tool_result(step.message, call["id"] or "", prompts.TOO_MANY_CALLS, ResultMark(limit=True), ok=False)


def _follow_calls(run: Run, config: RunnableConfig) -> None:
    """Show running calls to LangChain's callbacks and, outside a chat, their progress to the "custom" stream mode."""
    run.gate.tracer = ActionTracer(run.io, config, run.app.limits.result_chars)
    follow_gate(run.gate.sink, config)
    if not run.is_streamed and (runtime := runtime_in(config)):
        context = contextvars.copy_context()

        def write(event: Event) -> None:
            if isinstance(event, Progress):
                with suppress(RuntimeError):  # a write can outlive its run's event loop
                    context.copy().run(runtime.stream_writer, event)

        run.gate.sink.stream = write
