"""Plays a recording's messages and decisions into a scratch copy of an app."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from mentorgraph.approvals import Approvals
from mentorgraph.drivers import Driver
from mentorgraph.errors import MentorError, ModelError
from mentorgraph.gate.decisions import Decision
from mentorgraph.graph.build import build_graph
from mentorgraph.graph.run import RUN_KEY, App, Watcher
from mentorgraph.graph.state import stamped
from mentorgraph.graph.tool_calls import repaired
from mentorgraph.graph.turn import current_turn, turns
from mentorgraph.storage.ledger import store
from mentorgraph.storage.records import CallRecord
from mentorgraph.testing.comparison import Comparison, place
from mentorgraph.testing.reading import Reader
from mentorgraph.testing.report import Difference
from mentorgraph.testing.stand_ins import Cue, Reality, RecordedFailure, StandIns, as_message
from mentorgraph.testing.transcript import Decided, Person, RecordedStep, RecordedTurn
from mentorgraph.user import User, dump_user, person

Users = Callable[[User | None], User | None]

HARMLESS = ("tools", "prompt")
"""The differences that the rest of a transcript does not depend on, so that a replay carries on past them."""

_TURNS_KEPT = 2
_TURNS_BETWEEN_CUTS = 6
_NO_EXPIRY = timedelta(days=365)


class Player:
    """`app` has the scratch ledger. A turn stops at the first difference for which `is_fatal` holds."""

    def __init__(
        self,
        io: Driver,
        app: App,
        checkpointer: BaseCheckpointSaver[Any],
        reality: Reality,
        users: Users,
        is_fatal: Callable[[Difference], bool],
    ) -> None:
        self._io, self._users, self._is_fatal = io, users, is_fatal
        self._stand_ins, self._checkpointer = StandIns(reality), checkpointer
        limits = replace(app.limits, confirmation_ttl=max(app.limits.confirmation_ttl, _NO_EXPIRY))
        self.graph = build_graph(replace(self._stand_ins.cast_in(app), limits=limits), checkpointer)
        self._ledger = app.ledger
        self.thread_id = secrets.token_hex(16)
        self._config: RunnableConfig = {"configurable": {"thread_id": self.thread_id}}
        self._cut: list[AnyMessage] = []
        self._messages: list[AnyMessage] = []
        self._pending: CallRecord | None = None
        self.requester: User | None = None
        self.turn = 0
        self.decisions_left: int | None = None
        """For a fork: how many more decisions to play."""

    @property
    def has_stopped(self) -> bool:
        return self.decisions_left is not None and self.decisions_left < 0

    async def play_all(self, recorded: Sequence[RecordedTurn]) -> list[Difference]:
        """A change to an agent's tools or prompt is given once, where it first shows."""
        found: dict[object, Difference] = {}
        for turn in recorded:
            differences = await self._play(turn)
            for one in differences:
                found.setdefault((one.kind, one.expected, one.actual) if one.kind in HARMLESS else one, one)
            if self.has_stopped or any(map(self._is_fatal, differences)):
                break
        return list(found.values())

    async def _play(self, recorded: RecordedTurn) -> list[Difference]:
        self.turn += 1
        carried = await self._shortened()
        self._stand_ins.cue = Cue(recorded, self.thread_id)
        self.requester = self._user(recorded.user)
        self._message = HumanMessage(recorded.message, id=secrets.token_hex(8))
        try:
            await self._run({"messages": [*carried, self._message]})
            while True:
                found = list(self._differences())
                if any(map(self._is_fatal, found)) or not await self._move_on():
                    return found
        except ModelError:
            raise
        except MentorError as error:
            where, summary = place(self.turn, recorded), f"{type(error).__name__} was raised"
            return [Difference("error", where, summary, "the turn goes on", str(error), self.turn)]

    async def restore_history(self) -> None:
        """Put back what `_shortened` cut, for whoever carries the thread on or reads it."""
        if self._cut:
            await self._forget_checkpoints()
            self._messages, self._cut = [*self._cut, *self._messages], []
            graph, state = self.graph, {"messages": self._messages}
            await self._io.either(graph.update_state, graph.aupdate_state, self._config, state, "__start__")

    async def _shortened(self) -> list[AnyMessage]:
        """Each run loads its whole thread, which only a real model reads. So start again from the last turns."""
        if self._stand_ins.reality.model or self.turn % _TURNS_BETWEEN_CUTS:
            return []
        start = turns(self._messages)[-_TURNS_KEPT:][0].start
        self._cut += self._messages[:start]
        await self._forget_checkpoints()
        return self._messages[start:]

    async def _forget_checkpoints(self) -> None:
        await self._io.either(self._checkpointer.delete_thread, self._checkpointer.adelete_thread, self.thread_id)

    def _differences(self) -> Iterator[Difference]:
        cue, pending = self._stand_ins.cue, self._pending
        actual = Reader(cue.records.values(), dump_user(self.requester)).turn(current_turn(self._messages))
        for difference in Comparison(self.turn, cue.recorded, actual, cue.asking, pending is not None).differences():
            yield difference
            if self._is_fatal(difference):
                return

    async def _move_on(self) -> bool:
        """Do what the recording did next in this turn, if anything."""
        cue, pending = self._stand_ins.cue, self._pending
        if pending and pending.status == "pending":
            return await self._answer(pending)
        if cue.step and cue.step.is_inserted and not cue.use(("inserted", cue.position)):
            await self._run({"messages": [_inserted(cue.step)]})
            return True
        await self._resolve_unknown_calls()
        return False

    async def _answer(self, pending: CallRecord) -> bool:
        cue = self._stand_ins.cue
        if (recorded := cue.calls.get(pending.id)) is None:
            return False
        decisions = recorded.decisions[sum("decision" in event for event in pending.trail) :]
        if not decisions and recorded.ran and self._stand_ins.reality.improvise and not pending.approver_lists:
            await self._run(Command(resume=Decision("approve", self.requester, pending.confirmation_id)))
            return True
        if decisions:
            if self.decisions_left is not None:
                self.decisions_left -= 1
            if not self.has_stopped:
                await self._decide(pending, decisions[0])
            return not self.has_stopped
        if recorded.outcome == "expired":
            await self._io.storage(self._expire, pending)
            if cue.step:
                await self._run(None)
                return True
        return False

    async def _decide(self, pending: CallRecord, decided: Decided) -> None:
        by = self._user(decided.by)
        decision = Decision(decided.decision, by, pending.confirmation_id, decided.args, decided.reason)
        if decided.requester_is_gone:
            await Approvals(self.graph).decide(self._io, decision)
            self._pending = await self._io.storage(self._ledger.find, pending.id)
            self._stand_ins.cue.records[pending.id] = self._pending or pending
            return
        if person(by) == person(self.requester):
            self.requester = by
        elif decided.requester_roles is not None and (sender := self._stand_ins.cue.recorded.user):
            self.requester = self._user(sender.model_copy(update={"roles": decided.requester_roles}))
        await self._run(Command(resume=decision))

    def _expire(self, pending: CallRecord) -> None:
        with self._ledger.database.connect() as execute:
            store(execute, replace(pending, expires_at=1.0))

    async def _resolve_unknown_calls(self) -> None:
        for call_id, recorded in self._stand_ins.cue.calls.items():
            record = await self._io.storage(self._ledger.find, call_id) if recorded.resolved else None
            if recorded.resolved and record and record.status == "unknown":
                await self._io.storage(Approvals(self.graph).resolve, call_id, recorded.resolved, User("operator"))

    async def _run(self, input: Any) -> None:
        watcher = Watcher()
        self._stand_ins.cue.asking = None
        context = {"user": self.requester, RUN_KEY: watcher}
        try:
            await self._io.either(self._follow, self._afollow, input, context=context, stream_mode="values")
        except ModelError as error:
            if not isinstance(error.__cause__, RecordedFailure):
                raise
        assert watcher.run
        self._pending = pending = watcher.run.pending
        self._stand_ins.cue.records.update({**watcher.run.told, **({pending.id: pending} if pending else {})})

    def _follow(self, input: Any, **options: Any) -> None:
        for state in self.graph.stream(input, self._config, **options):
            self._see(state)

    async def _afollow(self, input: Any, **options: Any) -> None:
        async for state in self.graph.astream(input, self._config, **options):
            self._see(state)

    def _see(self, state: dict[str, Any]) -> None:
        self._messages = state.get("messages", self._messages)
        if (turn := current_turn(self._messages)).id == self._message.id:
            self._stand_ins.cue.follow(turn)

    def _user(self, recorded: Person | None) -> User | None:
        return self._users(recorded.as_user() if recorded else None)


def _inserted(step: RecordedStep) -> AnyMessage:
    marks = stamped(agent=step.agent, tries=0) if step.agent else {}
    message, _ = repaired(as_message(step), set())
    return message.model_copy(update={"id": secrets.token_hex(8), "response_metadata": marks})
