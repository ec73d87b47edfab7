"""The node of the coordinator, the router or a specialist."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig

from mentorgraph.catalog.entries import ROUTER
from mentorgraph.graph.answers import ask_agent, give_up, is_out_of_model_calls
from mentorgraph.graph.routing import answer_handoffs, next_node
from mentorgraph.graph.run import Run
from mentorgraph.graph.team_node import member_node
from mentorgraph.transcript.calls import keeps_repeating
from mentorgraph.transcript.marks import StepMark, result_mark, step_mark
from mentorgraph.transcript.turn import Turn, is_routing


async def agent_node(name: str, run: Run, messages: Sequence[AnyMessage], config: RunnableConfig) -> list[AnyMessage]:
    turn, run.answer = run.read_turn(messages), None
    # A jump or a stale checkpoint can land anywhere. Out of turn, a node does nothing, and its edge routes on.
    if run.left_over or next_node(run.app, run.user, messages, turn, run.picked) != name:
        return []
    await run.gate.keep_up()
    if name != ROUTER and run.app.catalog.definition(name).team:
        return await member_node(name, run, messages, config)
    if is_out_of_model_calls(run) or any(result_mark(r).limit for r in turn.results()) or keeps_repeating(turn):
        return [give_up(run, "limit", StepMark(name, tries=0))]

    message, is_usable = await ask_agent(run, StepMark(name), messages, config)
    if not is_usable:
        return [give_up(run, "model_failed", step_mark(message))]
    if message.tool_calls and all(map(is_routing, message.tool_calls)):
        # Answered here rather than in the gate's node, which saves the graph a step.
        turn = Turn([*messages[turn.start :], message], 0)
        return [message, *answer_handoffs(run, turn, turn.steps[-1])]
    return [message]
