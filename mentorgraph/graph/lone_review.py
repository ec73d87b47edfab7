"""A team's review of a call that has no thread, as one of `Mentor.run` has none. The nodes run without a graph."""

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall
from langgraph.errors import GraphInterrupt

from mentorgraph.gate import reviews
from mentorgraph.graph.answers import own_message
from mentorgraph.graph.gate_node import gate_node
from mentorgraph.graph.routing import speaker
from mentorgraph.graph.run import Run
from mentorgraph.graph.state import merge
from mentorgraph.graph.team_node import member_node, opening
from mentorgraph.llm import prompts
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.marks import StepMark, metadata


async def hold_review(run: Run, record: CallRecord) -> None:
    """Have the team discuss the call from where its review stands, until the ledger holds a verdict.

    Raises:
        ThreadBusy: Another worker has taken the review further meanwhile.
    """
    await _discuss(run, record)
    record = run.gate.records.get(record.id, record)
    if record.review and record.review.approved is None:
        await reviews.note(run.gate, record, record.review.remarks, approved=False)


async def _discuss(run: Run, record: CallRecord) -> None:
    assert record.review
    call = ToolCall(name=record.action, args=record.given_args, id=record.tool_call_id, type="tool_call")
    mark = metadata(StepMark(record.agent, key=record.message_key, tries=0))
    messages: list[AnyMessage] = [
        HumanMessage(prompts.DIRECT_REQUEST, id=record.id),
        AIMessage("", id="proposal", tool_calls=[call], response_metadata=mark),
    ]
    added: list[AnyMessage] = [opening(record, run.read_turn(messages).steps[-1])]
    for remark in record.review.remarks:
        said = StepMark(remark.agent, tries=0, team=record.review.team, review=record.review.id, before="proposal")
        added.append(own_message(remark.text, said))
    while added:
        turn = run.read_turn(messages := merge(messages, [added]))
        if member := speaker(run.app, run.user, turn.discussion):
            added = await member_node(member, run, messages, {})
        elif len(turn.open_steps) > 1:  # a member has called a tool
            try:
                added = await gate_node(run, messages, {})
            except GraphInterrupt:  # that needs a person, and there is no chat to ask in
                await run.gate.leave_behind(run.gate.pending, "")
                return
        else:
            return
