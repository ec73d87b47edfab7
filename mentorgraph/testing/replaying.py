"""Replays a recording through today's app: to compare, or to record it again."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Literal, TypedDict, Unpack, get_args

from langgraph.checkpoint.memory import InMemorySaver

from mentorgraph.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import InvalidInput, suggest
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.opening import open_database
from mentorgraph.testing.comparison import place
from mentorgraph.testing.player import HARMLESS, Player, Users
from mentorgraph.testing.recording import Recording, RecordingError, as_recording
from mentorgraph.testing.redaction import Redact
from mentorgraph.testing.report import Difference, Report
from mentorgraph.testing.rules import rule_differences
from mentorgraph.testing.stand_ins import Reality
from mentorgraph.testing.transcript import NO_RESULT
from mentorgraph.user import User, person

Source = Recording | str | os.PathLike[str]
Allowable = Literal["tools", "values", "result", "reply", "rules"]

_RECORDABLE = (*HARMLESS, "confirmation", "result")
"""The differences after which the recorded replies still fit."""
_NEEDS_MODEL = ", or record it again with the real model"


class Options(TypedDict, total=False):
    real_actions: bool
    real_model: bool
    users: Iterable[User] | Callable[[User], User]
    strict_prompts: bool
    allow: Collection[Allowable]


def replay(recording: Source, mentor: Mentor, **options: Unpack[Options]) -> Report:
    """Run a recording through the mentor's graph and gate, on a scratch database, and say what differs.

    By default, the results of the model, the actions and their checks come from the recording.
    """
    return complete(_Replay.of(SYNC, recording, mentor, options).report())


async def areplay(recording: Source, mentor: Mentor, **options: Unpack[Options]) -> Report:
    return await _Replay.of(ASYNC, recording, mentor, options).report()


def rerecord(
    recording: Source, mentor: Mentor, *, redact: Redact | None = None, **options: Unpack[Options]
) -> Recording:
    """The same messages and decisions, recorded under today's rules."""
    return complete(_Replay.of(SYNC, recording, mentor, options).record()).redacted(redact)


async def arerecord(
    recording: Source, mentor: Mentor, *, redact: Redact | None = None, **options: Unpack[Options]
) -> Recording:
    return (await _Replay.of(ASYNC, recording, mentor, options).record()).redacted(redact)


@dataclass(frozen=True)
class _Replay:
    io: Driver
    recording: Recording
    mentor: Mentor
    real_model: bool
    real_actions: bool
    users: Users
    allowed: frozenset[str]

    @classmethod
    def of(cls, io: Driver, recording: Source, mentor: Mentor, options: Options) -> "_Replay":
        recording = as_recording(recording)
        require_mentor(mentor, "A replay")
        for name in options.keys() - Options.__optional_keys__:
            raise InvalidInput(f"A replay has no option {name!r}. {suggest(name, Options.__optional_keys__)}")
        allow = options.get("allow", ())
        allowed = {allow} if isinstance(allow, str) else set(allow)
        for kind in allowed - set(get_args(Allowable)):
            raise InvalidInput(
                f"A difference of kind {kind!r} cannot be allowed. Choose from: {', '.join(get_args(Allowable))}."
            )
        return cls(
            io,
            recording,
            mentor,
            options.get("real_model", False),
            options.get("real_actions", False),
            _users(options.get("users", ())),
            frozenset(allowed if options.get("strict_prompts") else {*allowed, "prompt"}),
        )

    @asynccontextmanager
    async def _player(self, is_fatal: Callable[[Difference], bool], *, improvise: bool) -> AsyncIterator[Player]:
        database = await self.io.storage(open_database, None)
        try:
            app = replace(self.mentor._app, policy=replace(self.mentor._app.policy, ledger=Ledger(database)))
            reality = Reality(self.real_model, self.real_actions, improvise)
            yield Player(self.io, app, InMemorySaver(), reality, self.users, is_fatal)
        finally:
            await self.io.storage(database.close)

    async def report(self) -> Report:
        def is_fatal(difference: Difference) -> bool:
            return difference.kind not in HARMLESS and difference.kind not in self.allowed

        async with self._player(is_fatal, improvise=False) as player:
            found = await player.play_all(self.recording.turns)
        found += rule_differences(self.recording.rules, self.mentor._app.catalog)
        failing = [difference for difference in found if difference.kind not in self.allowed]
        notes = [difference for difference in found if difference.kind in self.allowed]
        return Report(failing, notes, len(self.recording.turns), player.turn)

    async def record(self) -> Recording:
        def is_fatal(difference: Difference) -> bool:
            return difference.kind == "error" if self.real_model else difference.kind not in _RECORDABLE

        async with self._player(is_fatal, improvise=True) as player:
            found = await player.play_all(self.recording.turns)
            if blocking := next(filter(is_fatal, found), None):
                raise _cannot_record(str(blocking), "" if self.real_model else _NEEDS_MODEL)
            await player.restore_history()
            fresh = await Recording._read(self.io, player.graph, player.thread_id)
        for number, (old, new) in enumerate(zip(self.recording.turns, fresh.turns, strict=True), 1):
            if call := next((call for call in new.calls() if call.result == NO_RESULT), None):
                raise _cannot_record(f"{place(number, old)}: {call.name}: {NO_RESULT}.", ", or use real actions")
            if not self.real_model and len(new.steps) < len(old.steps):
                raise _cannot_record(f"{place(number, old)}: it now waits for a decision that nobody made.", "")
        return fresh


def _cannot_record(cause: str, way: str) -> RecordingError:
    return RecordingError(
        f"The conversation no longer goes as it was recorded.\n{cause}\n"
        f"Hold the conversation again and record that thread{way}."
    )


def _users(given: Iterable[User] | Callable[[User], User]) -> Users:
    """From a recorded user to the one who acts in the replay."""
    listed = [] if callable(given) else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(user, User) for user in listed):
        raise InvalidInput("users must be a list of User objects, or a function from the recorded User to today's.")
    known = {person(user): user for user in listed}

    def find(recorded: User | None) -> User | None:
        if recorded is None:
            return None
        user = given(recorded) if callable(given) else known.get(person(recorded), recorded)
        if not isinstance(user, User):
            raise InvalidInput(f"users must give a User for {recorded.id!r}, not {type(user).__name__}.")
        return user

    return find
