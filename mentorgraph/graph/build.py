"""Lays the catalog out as one flat `StateGraph`."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph

from mentorgraph.catalog.entries import COORDINATOR, GATE, ROUTER
from mentorgraph.concurrency.drivers import complete
from mentorgraph.errors import DefinitionError
from mentorgraph.graph.agent_node import agent_node
from mentorgraph.graph.app import App
from mentorgraph.graph.gate_node import gate_node
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.graph.routing import next_node, pick_specialist
from mentorgraph.graph.run import Run, run_in, runtime_in
from mentorgraph.graph.state import Context, State
from mentorgraph.hosting.identity import identify
from mentorgraph.transcript.turn import current_turn
from mentorgraph.user import User

NodeWork = Callable[[Run, Sequence[AnyMessage], RunnableConfig], Awaitable[list[AnyMessage]]]


def build_graph(app: App, checkpointer: BaseCheckpointSaver[Any] | None) -> GuardedGraph:
    exits = _exits(app)
    nodes: dict[str, NodeWork] = {name: functools.partial(agent_node, name) for name in exits if name != START}
    nodes[GATE] = gate_node
    builder = StateGraph(State, context_schema=Context)
    for name, work in nodes.items():
        builder.add_node(name, _Node(name, app, work))
    for name, targets in exits.items():
        builder.add_conditional_edges(name, _Router(app, targets), targets)
    compiled = vars(builder.compile(checkpointer, name="mentor"))
    return GuardedGraph(app=app, **{key: value for key, value in compiled.items() if not key.startswith("_")})


def _exits(app: App) -> dict[str, list[str]]:
    """Where each node's edge may lead."""
    catalog = app.catalog

    def reach(name: str) -> list[str]:
        return [catalog.first_node(target) for target in catalog.definition(name).handoff_to]

    exits = {name: [*reach(name), COORDINATOR, GATE, END] for name in catalog.agents}
    exits[COORDINATOR].remove(COORDINATOR)
    for team in catalog.teams.values():
        answers = [COORDINATOR, END] if team.name in catalog.definition(COORDINATOR).handoff_to else []
        for member, following in zip(team.members, [*team.members[1:], team.members[0]], strict=True):
            exits[member] = [following, GATE, *(answers if member == team.members[-1] else [])]
    if app.has_model_router:
        exits[COORDINATOR], exits[ROUTER] = [ROUTER, GATE, END], [*reach(COORDINATOR), COORDINATOR, GATE]
    exits[GATE] = [*exits, GATE, END]
    may_be_alone = app.may_be_only_specialist if len(catalog.targets(COORDINATOR, User("anyone"))) < 2 else []
    direct = [
        n for n in reach(COORDINATOR) if app.local_router or catalog.definition(n).follow_ups or n in may_be_alone
    ]
    return {START: [COORDINATOR, *direct, GATE], **exits}


class _Coroutine(Runnable[Any, Any]):
    """A coroutine as a sync and async runnable, without the cost of `RunnableLambda`."""

    async def call(self, state: State, config: RunnableConfig) -> Any:
        raise NotImplementedError

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return complete(self.call(input, config or {}))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self.call(input, config or {})


class _Node(_Coroutine):
    def __init__(self, name: str, app: App, work: NodeWork) -> None:
        self.name, self._app, self._work = name, app, work

    async def call(self, state: State, config: RunnableConfig) -> State | None:
        if (run := run_in(config, self._app)) is None:
            raise DefinitionError(
                "A graph compiled afresh from mentor.graph.builder has no guard at its door, and does not run. Use "
                "Mentor(checkpointer=...) for a checkpointer of your own, or add mentor.compile() to a parent graph."
            )
        if run.lifts_concurrency_limit:
            config.pop("max_concurrency", None)
        added = await self._work(run, state.get("messages", []), config)
        return {"messages": added} if added else None


class _Router(_Coroutine):
    """The conditional edge. What a node's own edges do not reach goes by way of the gate, which reaches all."""

    def __init__(self, app: App, targets: list[str]) -> None:
        self.name, self._app, self._targets = "route", app, frozenset(targets)

    async def call(self, state: State, config: RunnableConfig) -> str:
        messages, run = state.get("messages", []), run_in(config, self._app)
        if run is None:  # `update_state` follows an edge, to note which node is next
            target = next_node(self._app, _user(config), messages, current_turn(messages), None)
        elif run.left_over:
            return GATE
        else:
            await pick_specialist(run, messages, run.read_turn(messages))
            target = next_node(self._app, run.user, messages, run.turn, run.picked)
        return target if target in self._targets else GATE


def _user(config: RunnableConfig) -> User | None:
    runtime = runtime_in(config)
    return identify(runtime.context if runtime else None, config["configurable"])
