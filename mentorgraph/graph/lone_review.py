"""A team's review of a call that has no thread, as one of `Mentor.run` has none. The nodes run without a graph."""

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall
from langgraph.errors import GraphInterrupt

from mentorgraph.graph.gate_node import gate_node
from mentorgraph.graph.routing import speaker
from mentorgraph.graph.run import Run
from mentorgraph.graph.state import merge
from mentorgraph.graph.team_node import member_node, opening
from mentorgraph.llm import prompts
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.marks import StepMark, metadata


async def hold_review(run: Run, record: CallRecord) -> None:
    """Have the team discuss the call, until the ledger holds its verdict or it has none to give."""
    call = ToolCall(name=record.action, args=record.given_args, id=record.tool_call_id, type="tool_call")
    mark = metadata(StepMark(record.agent, key=record.message_key, tries=0))
    messages: list[AnyMessage] = [
        HumanMessage(prompts.DIRECT_REQUEST, id=record.id),
        AIMessage("", id="proposal", tool_calls=[call], response_metadata=mark),
    ]
    added: list[AnyMessage] = [opening(record, run.read_turn(messages).steps[-1])]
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
