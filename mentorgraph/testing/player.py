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

from mentorgraph.approvals import decide
from mentorgraph.drivers import Driver
from mentorgraph.errors import MentorError, ModelError
from mentorgraph.gate.decisions import Decision, from_ids
from mentorgraph.gate.operators import resolve
from mentorgraph.graph.app import App
from mentorgraph.graph.build import build_graph
from mentorgraph.graph.run import RUN_KEY, Watcher
from mentorgraph.llm.tool_calls import repaired
from mentorgraph.pauses.resumes import Answer, Decisions
from mentorgraph.storage import trail
from mentorgraph.storage.records import CallRecord
from mentorgraph.testing.comparison import Comparison, place
from mentorgraph.testing.reading import Reader
from mentorgraph.testing.report import Difference
from mentorgraph.testing.stand_ins import Cue, Reality, RecordedFailure, StandIns, as_message
from mentorgraph.testing.transcript import Decided, Person, RecordedStep, RecordedTurn
from mentorgraph.transcript.marks import PageMark, StepMark, metadata
from mentorgraph.transcript.turn import current_turn, turns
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
        self._stand_ins, self._checkpointer = StandIns(reality, app.ledger), checkpointer
        limits = replace(app.limits, confirmation_ttl=max(app.limits.confirmation_ttl, _NO_EXPIRY))
        self.graph = build_graph(
            self._stand_ins.cast_in(replace(app, policy=replace(app.policy, limits=limits))), checkpointer
        )
        self._ledger = app.ledger
        self.thread_id = secrets.token_hex(16)
        self._config: RunnableConfig = {"configurable": {"thread_id": self.thread_id}}
        self._cut: list[AnyMessage] = []
        self._messages: list[AnyMessage] = []
        self._pending: list[CallRecord] = []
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
        page = metadata(PageMark(recorded.context, recorded.page_tools or ()))
        self._message = HumanMessage(recorded.message, id=secrets.token_hex(8), response_metadata=page)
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
        for difference in Comparison(self.turn, cue.recorded, actual, cue.asking, bool(pending)).differences():
            yield difference
            if self._is_fatal(difference):
                return

    async def _move_on(self) -> bool:
        """Do what the recording did next in this turn, if anything."""
        cue = self._stand_ins.cue
        if pending := [record for record in self._pending if record.status == "pending"]:
            return await self._answer(pending)
        if cue.step and cue.step.is_inserted and not cue.use(("inserted", cue.position)):
            await self._run({"messages": [_inserted(cue.step)]})
            return True
        await self._resolve_unknown_calls()
        return False

    async def _answer(self, batch: list[CallRecord]) -> bool:
        """Play the next request that decided any of the waiting calls."""
        cue, first = self._stand_ins.cue, batch[0]
        if (recorded := cue.calls.get(first.id)) is None:
            return False
        coming = [(record, decided) for record in batch if (decided := self._next_decision(record))]
        if (
            not self._next_decision(first)
            and recorded.ran
            and self._stand_ins.reality.improvise
            and not first.approver_lists
        ):
            await self._run(Command(resume=Decisions(from_ids(self.requester, first.confirmation_id))))
            return True
        if coming:
            round = min(decided.round for _, decided in coming)
            request = [pair for pair in coming if pair[1].round == round][: None if round else 1]
            if self.decisions_left is not None:
                self.decisions_left -= len(request)
            if not self.has_stopped:
                await self._decide(request)
            return not self.has_stopped
        if recorded.outcome == "expired":
            await self._io.storage(self._ledger.amend, first.id, lambda record: replace(record, expires_at=1.0))
            if cue.step:
                await self._run(None)
                return True
        return False

    def _next_decision(self, record: CallRecord) -> Decided | None:
        recorded = self._stand_ins.cue.calls.get(record.id)
        made = sum(isinstance(note, trail.Decided) for note in record.trail)
        return next(iter(recorded.decisions[made:]), None) if recorded else None

    async def _decide(self, request: list[tuple[CallRecord, Decided]]) -> None:
        (first, decided), cue = request[0], self._stand_ins.cue
        by = self._user(decided.by)
        decisions = [Decision(d.decision, by, record.confirmation_id or "", d.args, d.reason) for record, d in request]
        if decided.requester_is_gone:
            await decide(self.graph, self._io, decisions)
            self._pending = await self._io.storage(self._ledger.around, [first])
            cue.records.update({record.id: record for record in self._pending})
            return
        if person(by) == person(self.requester):
            self.requester = by
        elif decided.requester_roles is not None and (sender := cue.recorded.user):
            self.requester = self._user(sender.model_copy(update={"roles": decided.requester_roles}))
        await self._run(Command(resume=Decisions(decisions)))

    async def _resolve_unknown_calls(self) -> None:
        for call_id, recorded in self._stand_ins.cue.calls.items():
            record = await self._io.storage(self._ledger.find, call_id) if recorded.resolved else None
            if recorded.resolved and record and record.status == "unknown":
                await self._io.storage(resolve, self._ledger, call_id, recorded.resolved, User("operator"))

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
        self._pending = watcher.run.gate.pending
        self._stand_ins.cue.records.update(
            {id: record for id, record in watcher.run.gate.records.items() if record.version}
        )
        asked = watcher.run.question
        if asked and asked.for_page and (recorded := self._stand_ins.cue.calls.get(asked.call_id)) and recorded.ran:
            await self._run(Command(resume=Answer(asked.id, recorded.result)))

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
    marks = metadata(StepMark(step.agent, tries=0)) if step.agent else {}
    message, _ = repaired(as_message(step), set())
    return message.model_copy(update={"id": secrets.token_hex(8), "response_metadata": marks})
