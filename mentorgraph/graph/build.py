"""Lays the catalog out as one flat `StateGraph`."""

import functools
import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph

from mentorgraph.catalog.entries import COORDINATOR, GATE, ROUTER
from mentorgraph.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import MentorError
from mentorgraph.graph.agent_node import agent_move
from mentorgraph.graph.gate_node import gate_move
from mentorgraph.graph.guarded import GuardedGraph
from mentorgraph.graph.identity import identify
from mentorgraph.graph.routing import next_node, pick_locally
from mentorgraph.graph.run import App, Run, run_in, runtime_in
from mentorgraph.graph.state import Context, State
from mentorgraph.graph.turn import current_turn
from mentorgraph.user import User

Move = Callable[[Run, Sequence[AnyMessage], RunnableConfig], Awaitable[list[AnyMessage]]]


def build_graph(app: App, checkpointer: BaseCheckpointSaver[Any] | None) -> GuardedGraph:
    exits = _exits(app)
    moves: dict[str, Move] = {name: functools.partial(agent_move, name) for name in exits if name != START}
    moves[GATE] = gate_move
    builder = StateGraph(State, context_schema=Context)
    for name, move in moves.items():
        builder.add_node(name, _Node(name, app, move))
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
    direct = [name for name in reach(COORDINATOR) if app.local_router or catalog.definition(name).follow_ups]
    return {START: [COORDINATOR, *direct, GATE], **exits}


class _Step(Runnable[Any, Any]):
    """A coroutine as a sync and async runnable, without the cost of `RunnableLambda`."""

    async def work(self, io: Driver, state: State, config: RunnableConfig) -> Any:
        raise NotImplementedError

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return complete(self.work(SYNC, input, config or {}))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self.work(ASYNC, input, config or {})


class _Node(_Step):
    def __init__(self, name: str, app: App, move: Move) -> None:
        self.name, self._app, self._move = name, app, move

    async def work(self, io: Driver, state: State, config: RunnableConfig) -> State | None:
        messages = state.get("messages", [])
        run = run_in(config, self._app)
        added = await (self._move(run, messages, config) if run else self._move_unguarded(io, messages, config))
        return {"messages": added} if added else None

    async def _move_unguarded(self, io: Driver, messages: list[AnyMessage], config: RunnableConfig) -> list[AnyMessage]:
        """In a graph compiled afresh from `builder`, the node holds the thread for just its own move."""
        thread_id = str(config["configurable"].get("thread_id") or secrets.token_hex(16))
        run = Run(self._app, io, None, thread_id)
        try:
            run = Run(self._app, io, _user(config), thread_id, guarded=False, hosted=True)
            await run.open()
            return await self._move(run, messages, config)
        except MentorError:
            # LangGraph has stored whatever resume value came with this run, and will offer it again.
            if (runtime := runtime_in(config)) and runtime.execution_info:
                await io.storage(self._app.ledger.spend_resume, thread_id, runtime.execution_info.task_id, "")
            raise
        finally:
            await run.close(stored=True)


class _Router(_Step):
    """The conditional edge. What a node's own edges do not reach goes by way of the gate, which reaches all."""

    def __init__(self, app: App, targets: list[str]) -> None:
        self.name, self._app, self._targets = "route", app, frozenset(targets)

    async def work(self, io: Driver, state: State, config: RunnableConfig) -> str:
        messages, run = state.get("messages", []), run_in(config, self._app)
        if run and run.unsettled:
            return GATE
        turn = current_turn(messages)
        if run:
            await pick_locally(run, turn, config)
        target = next_node(self._app, run.user if run else _user(config), messages, turn, run.picked if run else None)
        return target if target in self._targets else GATE


def _user(config: RunnableConfig) -> User | None:
    runtime = runtime_in(config)
    return identify(runtime.context if runtime else None, config["configurable"])
