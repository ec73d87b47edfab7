"""Plays a recording's messages, decisions and answers into a scratch copy of an app."""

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
from mentorgraph.concurrency.drivers import Driver
from mentorgraph.errors import MentorError, ModelError
from mentorgraph.gate.decisions import Decision, may_approve
from mentorgraph.gate.operators import resolve
from mentorgraph.graph.app import App
from mentorgraph.graph.build import build_graph
from mentorgraph.graph.run import RUN_KEY
from mentorgraph.hosting.resumes import Answer, Decisions
from mentorgraph.llm.tool_calls import repaired
from mentorgraph.reply import Question
from mentorgraph.storage import records
from mentorgraph.storage.records import CallRecord
from mentorgraph.testing.comparison import Comparison, Standard
from mentorgraph.testing.cursor import Cursor, RealParts
from mentorgraph.testing.random_ids import RandomIds
from mentorgraph.testing.reading import Reader
from mentorgraph.testing.report import Difference
from mentorgraph.testing.schema import Decided, Person, RecordedStep, RecordedTurn, result_text
from mentorgraph.testing.scratch import any_approver, with_policy
from mentorgraph.testing.stand_in_models import RecordedFailure, as_message
from mentorgraph.testing.stand_ins import StandIns
from mentorgraph.testing.wording import turn_label
from mentorgraph.transcript.marks import PageMark, StepMark, metadata
from mentorgraph.transcript.turn import Turn, current_turn
from mentorgraph.user import User, dump_user, person

Users = Callable[[User | None], User | None]

HARMLESS = ("tools", "prompt", "addition")
"""The differences that the rest of a transcript does not depend on, so that a replay carries on past them."""

_NO_EXPIRY = timedelta(days=365)


class Player:
    """`app` has the scratch ledger. A turn stops at the first difference for which `is_fatal` holds."""

    def __init__(
        self,
        io: Driver,
        app: App,
        checkpointer: BaseCheckpointSaver[Any],
        *,
        real: RealParts,
        users: Users,
        standard: Standard,
        is_fatal: Callable[[Difference], bool],
    ) -> None:
        self._io, self._real, self._users, self._standard, self._is_fatal = io, real, users, standard, is_fatal
        limits = replace(app.limits, confirmation_ttl=max(app.limits.confirmation_ttl, _NO_EXPIRY))
        self._stand_ins, self._ledger = StandIns(with_policy(app, limits=limits), real, standard.prompts), app.ledger
        self.graph = build_graph(self._stand_ins.app, checkpointer)
        self.thread_id = secrets.token_hex(16)
        self._config: RunnableConfig = {"configurable": {"thread_id": self.thread_id}}
        self._ids = RandomIds(self.thread_id)
        self._pending: list[CallRecord] = []
        self._question: Question | None = None
        self.requester: User | None = None
        self.turns_played = 0
        self.decisions_left: int | None = None
        """For a fork: how many more decisions to play."""

    @property
    def has_stopped(self) -> bool:
        return self.decisions_left is not None and self.decisions_left < 0

    @property
    def _cursor(self) -> Cursor:
        return self._stand_ins.cursor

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
        self.turns_played += 1
        self._stand_ins.cursor = Cursor(self.turns_played, recorded, self._ids)
        self.requester = self._user(recorded.user)
        page = metadata(PageMark(recorded.context, recorded.page_tools or ()))
        message = HumanMessage(self._ids.to_ids(recorded.message), id=secrets.token_hex(8), response_metadata=page)
        self._turn = Turn([message], 0)
        try:
            await self._run({"messages": [message]})
            while True:
                found = list(self._differences())
                if any(map(self._is_fatal, found)) or not await self._move_on():
                    return found
        except ModelError:
            raise
        except MentorError as error:
            where, summary = turn_label(self.turns_played, recorded), f"{type(error).__name__} was raised"
            return [Difference("error", where, summary, "the turn goes on", str(error), self.turns_played)]

    def _differences(self) -> Iterator[Difference]:
        cursor, is_paused = self._cursor, bool(self._pending or self._question)
        reader = Reader(cursor.records.values(), self._ids, dump_user(self.requester), cursor.questions)
        actual = reader.turn(self._turn)
        compared = Comparison(cursor.number, cursor.recorded, actual, cursor.asking, is_paused, self._standard)
        for difference in compared.differences():
            yield difference
            if self._is_fatal(difference):
                return

    async def _move_on(self) -> bool:
        """Do what the recording did next in this turn, if anything."""
        cursor = self._cursor
        if self._question:
            return await self._answer(self._question)
        if pending := [record for record in self._pending if record.status == "pending"]:
            return await self._decide_next(pending)
        if cursor.step and cursor.step.is_inserted and not cursor.count(("inserted", cursor.position)):
            await self._run({"messages": [_inserted(cursor.step, self._ids)]})
            return True
        await self._resolve_unknown_calls()
        return False

    async def _answer(self, question: Question) -> bool:
        if (recorded := self._cursor.calls.get(question.call_id)) is None:
            return False
        if question.for_page:  # the page's answer was the call's result
            answers = [result_text(recorded.result) + " " * recorded.cut] if recorded.ran else []
        else:
            given = [asked.answer for asked in recorded.questions if not asked.waiting]
            answers = given[len(self._cursor.questions[question.call_id]) - 1 :]
        if answers:
            await self._run(Command(resume=Answer(question.id, self._ids.to_ids(answers[0]))))
        return bool(answers)

    async def _decide_next(self, batch: list[CallRecord]) -> bool:
        """Play the next request that decided any of the waiting calls."""
        cursor, first = self._cursor, batch[0]
        if (recorded := cursor.calls.get(first.id)) is None:
            return False
        coming = [(record, decided) for record in batch if (decided := self._next_decision(record))]
        if self._real.may_depart and recorded.ran and not self._next_decision(first):
            coming = [(first, Decided(decision="approve", by=cursor.recorded.user))]  # the confirmation is new
        if coming:
            round = min(decided.round for _, decided in coming)
            request = [pair for pair in coming if pair[1].round == round][: None if round else 1]
            if self.decisions_left is not None:
                self.decisions_left -= len(request)
            if not self.has_stopped:
                await self._decide(request)
            return not self.has_stopped
        if recorded.outcome == "expired":
            for record in batch:
                await self._io.storage(self._ledger.amend, record.id, lambda record: replace(record, expires_at=1.0))
            if cursor.step:
                await self._run(None)
                return True
        return False

    def _next_decision(self, record: CallRecord) -> Decided | None:
        recorded = self._cursor.calls.get(record.id)
        made = sum(isinstance(note, records.Decided) for note in record.trail)
        return next(iter(recorded.decisions[made:]), None) if recorded else None

    async def _decide(self, request: list[tuple[CallRecord, Decided]]) -> None:
        (first, decided), cursor = request[0], self._cursor
        by = self._user(decided.by)
        if person(by) == person(self.requester):
            self.requester = by
        elif decided.requester_roles is not None and (sender := cursor.recorded.user) and not decided.requester_is_gone:
            self.requester = self._user(sender.model_copy(update={"roles": decided.requester_roles}))
        decisions = [
            Decision(d.decision, self._decider(r, by), r.confirmation_id or "", self._ids.to_ids(d.args), d.reason)
            for r, d in request
        ]
        if decided.requester_is_gone:
            await decide(self.graph, self._io, decisions)
            self._pending = await self._io.storage(self._ledger.around, [first])
            cursor.records.update({record.id: record for record in self._pending})
        else:
            await self._run(Command(resume=Decisions(decisions)))

    def _decider(self, record: CallRecord, recorded: User | None) -> User | None:
        """To record again, a decision goes to whomever today's rules ask."""
        is_withdrawal = self._cursor.calls[record.id].cause == "withdrawn"
        if not self._real.may_depart or is_withdrawal or may_approve(recorded, self.requester, record.approver_lists):
            return recorded
        return any_approver(self.requester, record.approver_lists)

    async def _resolve_unknown_calls(self) -> None:
        for call_id, recorded in self._cursor.calls.items():
            record = await self._io.storage(self._ledger.find, call_id) if recorded.resolved else None
            if recorded.resolved and record and record.status == "unknown":
                await self._io.storage(resolve, self._ledger, call_id, recorded.resolved, User("operator"))

    async def _run(self, input: Any) -> None:
        cursor, watcher = self._cursor, self._cursor.start_run()
        context = {"user": self.requester, RUN_KEY: watcher}
        try:
            await self._io.either(self._follow, self._afollow, input, context=context, stream_mode="values")
        except ModelError as error:
            if not isinstance(error.__cause__, RecordedFailure):
                raise
        assert watcher.run
        self._pending, self._question = watcher.run.gate.pending, watcher.run.question
        if self._question:
            cursor.questions.setdefault(self._question.call_id, []).append(self._question)
        cursor.records.update({id: record for id, record in watcher.run.gate.records.items() if record.version})

    def _follow(self, input: Any, **options: Any) -> None:
        for state in self.graph.stream(input, self._config, **options):
            self._see(state)

    async def _afollow(self, input: Any, **options: Any) -> None:
        async for state in self.graph.astream(input, self._config, **options):
            self._see(state)

    def _see(self, state: dict[str, Any]) -> None:
        if (turn := current_turn(state.get("messages", []))).id == self._turn.id:
            self._turn = turn
            self._cursor.follow(turn)

    def _user(self, recorded: Person | None) -> User | None:
        return self._users(recorded.as_user() if recorded else None)


def _inserted(step: RecordedStep, ids: RandomIds) -> AnyMessage:
    marks = metadata(StepMark(step.agent, tries=0)) if step.agent else {}
    message, _ = repaired(as_message(step, ids), set())
    return message.model_copy(update={"id": secrets.token_hex(8), "response_metadata": marks})
