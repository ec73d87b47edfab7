"""An agent's move."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig

from mentorgraph.catalog.entries import ROUTER
from mentorgraph.graph import prompts
from mentorgraph.graph.asking import Question, ask, closing, out_of_calls
from mentorgraph.graph.routing import answer_handoffs, next_node
from mentorgraph.graph.run import Run
from mentorgraph.graph.state import stamp
from mentorgraph.graph.team_node import member_move
from mentorgraph.graph.turn import Turn, current_turn, is_routing


async def agent_move(name: str, run: Run, messages: Sequence[AnyMessage], config: RunnableConfig) -> list[AnyMessage]:
    turn = current_turn(messages)
    run.turn_id, run.said = turn.id, None
    # A jump or a stale checkpoint can land anywhere. Out of turn, a node does nothing, and its edge routes on.
    if (run.guarded and run.unsettled) or next_node(run.app, run.user, messages, turn, run.picked) != name:
        return []
    if name != ROUTER and run.app.catalog.definition(name).team:
        return await member_move(name, run, messages, turn, config)
    if out_of_calls(run, turn) or any(stamp(result).get("limit") for result in turn.results()):
        return [closing(run, prompts.LIMIT_REACHED, agent=name, stop="limit", tries=0)]

    message, is_usable = await ask(Question(name, messages, turn), run, config)
    if not is_usable:
        return [closing(run, prompts.MODEL_FAILED, **stamp(message), stop="model_failed")]
    if message.tool_calls and all(map(is_routing, message.tool_calls)):
        # Answered here rather than in the gate's node, which saves the graph a step.
        turn = Turn([*messages[turn.start :], message], 0)
        return [message, *answer_handoffs(run, turn, turn.steps[-1], config)]
    return [message]
