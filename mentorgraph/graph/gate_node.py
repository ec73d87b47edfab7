"""The gate's node. Each run of it takes one call one stage on, so a resume repeats nothing."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from mentorgraph.catalog.entries import Action
from mentorgraph.events import CallStarted
from mentorgraph.gate.gate import finished
from mentorgraph.graph import prompts
from mentorgraph.graph.pause import wait_for_person
from mentorgraph.graph.results import proposal, report
from mentorgraph.graph.routing import answer_handoffs, speaker
from mentorgraph.graph.run import Run
from mentorgraph.graph.settle import Settlement, set_aside
from mentorgraph.graph.state import stamp
from mentorgraph.graph.team_node import opening
from mentorgraph.graph.tracing import ActionTrace
from mentorgraph.graph.turn import Turn, current_turn, is_routing, previous_turn
from mentorgraph.storage.records import CallRecord


async def gate_move(run: Run, messages: Sequence[AnyMessage], config: RunnableConfig) -> list[AnyMessage]:
    # A `Send` can start this node twice in one step. The second does nothing.
    if not run.gate_lock.acquire(blocking=False):
        return []
    reported = len(run.calls)
    try:
        return await _move(run, messages, config)
    except GraphInterrupt:
        run.is_paused = True
        raise
    finally:
        run.gate_lock.release()
        for call in run.calls[reported:]:
            run.emit(config, call)


async def _move(run: Run, messages: Sequence[AnyMessage], config: RunnableConfig) -> list[AnyMessage]:
    turn = current_turn(messages)
    run.turn_id = turn.id
    advance = functools.partial(_advance, run, config, list(_barred(messages, turn)))
    if (run.unsettled or not turn.own_steps) and (
        added := await Settlement(run, messages, turn, advance).messages_to_add()
    ):
        return added
    if not turn.open_steps or speaker(run.app, run.user, turn.discussion):
        return []
    step = turn.open_steps[-1]
    call, *later = step.open_calls()
    if is_routing(call):
        return [*answer_handoffs(run, turn, step, config)]

    proposed = proposal(run, turn, step, call)
    known = await run.io.storage(run.app.ledger.find, proposed.id)
    if known is None and call["id"] in stamp(step.message).get("broken", ()):
        record = await run.gate.save(finished(proposed, "invalid", "arguments", prompts.BROKEN_JSON))
    else:
        record = await advance(known or proposed)
    if record.status == "reviewing":
        return [opening(record, step)]
    if record.status == "pending":
        await _pause(run, record, known, config)
    if not record.is_finished:
        return []

    if run.pending and run.pending.id == record.id:
        run.pending = None
    result = step.results[record.tool_call_id] = report(run, record, step.message)
    return [result, *(answer_handoffs(run, turn, step, config) if later and is_routing(later[0]) else ())]


async def _pause(run: Run, record: CallRecord, known: CallRecord | None, config: RunnableConfig) -> None:
    is_new = known is None or known.confirmation_id != record.confirmation_id
    other = run.pending if run.pending and run.pending.id != record.id else None
    if other:
        await set_aside(run, other)
    run.pending = record
    if is_new and record.approver_lists:
        run.requests.append(record)
    # A task's interrupts share an id. So a second confirmation waits for the next task, where no earlier answer fits.
    if not (is_new and (known or other)):
        await wait_for_person(run, record, config)


async def _advance(run: Run, config: RunnableConfig, barred: list[tuple[str, Any]], record: CallRecord) -> CallRecord:
    trace = ActionTrace(run.io, config)

    async def on_start(started: CallRecord, action: Action) -> None:
        run.emit(config, CallStarted(started.id, started.agent, started.action, started.args))
        await trace.start(action, started)

    try:
        record = await run.gate.advance(record, barred, on_start)
    except GraphBubbleUp as pause:
        await trace.pause(pause)
        raise
    await trace.end(record)
    return record


def _barred(messages: Sequence[AnyMessage], turn: Turn) -> Iterator[tuple[str, Any]]:
    """What was declined or left unknown in this turn, including what this turn learnt of a dead run."""
    steps, earlier = list(turn.steps), previous_turn(messages, turn)
    while earlier and any(stamp(result).get("before") == turn.id for result in earlier.results()):
        steps += earlier.steps
        earlier = previous_turn(messages, earlier)
    for step in steps:
        for call in step.message.tool_calls:
            mark = stamp(result) if (result := step.results.get(call["id"] or "")) else {}
            is_this_turns = step in turn.steps or mark.get("before") == turn.id
            if is_this_turns and (
                mark.get("outcome") == "unknown" or mark.get("cause") in ("declined", "withdrawn", "review")
            ):
                yield call["name"], call["args"]
                yield call["name"], mark.get("args", call["args"])
