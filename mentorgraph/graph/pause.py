"""A confirmation as a LangGraph interrupt. An answer counts only by becoming a decision in the ledger."""

from dataclasses import replace
from typing import Annotated, Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from pydantic import AfterValidator, WithJsonSchema

from mentorgraph.gate import decisions
from mentorgraph.graph.run import Run, runtime_in
from mentorgraph.storage.records import CallRecord


async def wait_for_person(run: Run, record: CallRecord, config: RunnableConfig) -> None:
    """Pause, or take the answer that a parent graph has passed down. A guarded run has decided before it starts."""
    runtime, ledger = runtime_in(config), run.app.ledger
    assert runtime and runtime.execution_info
    task = runtime.execution_info.task_id
    was_shown = record.pause.get("task") == task
    if was_shown and not run.guarded:
        was_shown = await run.io.storage(ledger.spent_resume, run.thread_id, task) is None

    def decide(value: Any) -> CallRecord:
        return decisions.apply(decisions.parse(value, run.user, record.action), record, run.app.catalog)

    # LangGraph stores a value only once it fits the schema, so a refused decision is never handed to a later run.
    schema: Any = decisions.DECISION_SCHEMA
    if was_shown:
        schema = Annotated[Any, AfterValidator(decide), WithJsonSchema(schema)]
    try:
        decided = interrupt(interrupt_value(record), response_schema=schema)
    except GraphInterrupt as pause:
        place = {
            "interrupt": pause.args[0][0].id,
            "task": task,
            "checkpoint": runtime.execution_info.checkpoint_id,
            "parent_step": run.parent_step,
            "hosted": run.hosted,
        }
        if place != record.pause:
            run.pending = await run.gate.save(replace(record, pause=place))
        raise
    if was_shown:
        await run.record_decision(decided)
    elif run.parent_step:
        # A value that was there before the question cannot be its answer.
        await run.io.storage(ledger.spend_resume, run.thread_id, run.parent_step, "")


def interrupt_value(record: CallRecord) -> dict[str, Any]:
    asked = record.as_confirmation()
    request = {"name": asked.action, "args": asked.args, "description": asked.description}
    allowed = ["reject"] if asked.approver_roles else ["approve", "edit", "reject"]
    return {
        "type": "tool_approval",
        "tool_call_id": record.tool_call_id,
        **request,
        "confirmation_id": asked.id,
        "agent": asked.agent,
        "approver_roles": sorted(asked.approver_roles),
        "expires_at": asked.expires_at.isoformat(),
        "action_requests": [request],
        "review_configs": [{"action_name": asked.action, "allowed_decisions": allowed}],
    }
