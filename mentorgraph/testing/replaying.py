"""Replays a recording through today's app: to compare, or to record it again."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Literal, TypedDict, Unpack, get_args

from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import InvalidInput, suggest
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.testing.comparison import Standard
from mentorgraph.testing.cursor import RealParts
from mentorgraph.testing.masks import Mask, Masks
from mentorgraph.testing.player import HARMLESS, Player, Users
from mentorgraph.testing.recording import Recording, RecordingError, as_recording, read_thread
from mentorgraph.testing.redaction import Redact
from mentorgraph.testing.report import Difference, Report
from mentorgraph.testing.rules import new_reads, rule_differences
from mentorgraph.testing.schema import NO_RESULT
from mentorgraph.testing.scratch import scratch_copy
from mentorgraph.testing.wording import turn_label
from mentorgraph.user import User, person

Source = Recording | str | os.PathLike[str]
Allowable = Literal["tools", "values", "result", "reply", "rules"]

_RECORDABLE = (*HARMLESS, "confirmation", "question", "result")
"""The differences after which the recorded replies still fit."""
_NEEDS_MODEL = ", or record it again with the real model"
_HIDDEN = "[hidden, as the recording is redacted: give the replay the same redact]"


class Options(TypedDict, total=False):
    real_actions: bool
    real_model: bool
    users: Iterable[User] | Callable[[User], User]
    strict_prompts: bool
    allow: Collection[Allowable]
    redact: Redact | None
    mask: Iterable[Mask]
    renames: Mapping[str, str]


def replay(recording: Source, mentor: Mentor, **options: Unpack[Options]) -> Report:
    """Run a recording through the mentor's graph and gate, on a scratch database, and say what differs.

    By default, the results of the model, the actions and their checks come from the recording.

    Args:
        recording: A `Recording`, or its file's path.
        mentor: Today's app.
        real_actions: Run the actions and checks. Writes then really happen, where the recorded ones did.
        real_model: Ask the mentor's models.
        users: Stand in for the recorded users with the same ids. It may be a function of the recorded `User`.
        strict_prompts: Fail on a changed prompt.
        allow: The kinds of difference that are only noted.
        redact: The function that the recording was redacted with. Real results pass through it first.
        mask: Fields' names and compiled patterns, for what differs in every run.
        renames: New names of actions, agents and teams by their old ones, and of arguments as "action.argument".

    Raises:
        RecordingError: The file cannot be read.
        InvalidInput: An option is unknown or malformed.
        ModelError: The real model failed.
    """
    return complete(_Replay(SYNC, recording, mentor, options).report())


async def areplay(recording: Source, mentor: Mentor, **options: Unpack[Options]) -> Report:
    """The async twin of `replay`."""
    return await _Replay(ASYNC, recording, mentor, options).report()


def rerecord(recording: Source, mentor: Mentor, **options: Unpack[Options]) -> Recording:
    """The same messages, decisions and answers, recorded under today's rules.

    Args:
        recording: A `Recording`, or its file's path.
        mentor: Today's app.
        options: As for `replay`. The new recording is redacted with `redact`.

    Raises:
        RecordingError: A route or an outcome has changed, so that the recorded replies no longer fit.
    """
    return complete(_Replay(SYNC, recording, mentor, options).record())


async def arerecord(recording: Source, mentor: Mentor, **options: Unpack[Options]) -> Recording:
    """The async twin of `rerecord`."""
    return await _Replay(ASYNC, recording, mentor, options).record()


class _Replay:
    def __init__(self, io: Driver, source: Source, mentor: Mentor, options: Options) -> None:
        recording = as_recording(source)
        require_mentor(mentor, "A replay")
        for name in options.keys() - Options.__optional_keys__:
            raise InvalidInput(f"A replay has no option {name!r}. {suggest(name, Options.__optional_keys__)}")
        self._io, self._app, self._options = io, mentor._app, options
        self._recording = recording.renamed(options["renames"]) if options.get("renames") else recording
        self._real = RealParts(options.get("real_model", False), options.get("real_actions", False))
        self._users, self._allowed = _users(options.get("users", ())), _allowed(options)

    @asynccontextmanager
    async def _player(self, real: RealParts, is_fatal: Callable[[Difference], bool]) -> AsyncIterator[Player]:
        recording, redact = self._recording, self._options.get("redact")
        if redact is None and recording.is_redacted and (real.actions or real.model):
            redact = lambda text: _HIDDEN  # noqa: E731
        reads = new_reads(recording.rules, self._app.catalog)
        standard = Standard(Masks(self._options.get("mask", ())), redact, reads, recording.prompt_texts())
        app, saver = await self._io.storage(scratch_copy, self._app)
        try:
            yield Player(self._io, app, saver, real=real, users=self._users, standard=standard, is_fatal=is_fatal)
        finally:
            await self._io.storage(app.ledger.database.close)

    async def report(self) -> Report:
        def is_fatal(difference: Difference) -> bool:
            return difference.kind not in HARMLESS and difference.kind not in self._allowed

        async with self._player(self._real, is_fatal) as player:
            found = await player.play_all(self._recording.turns)
        found += rule_differences(self._recording.rules, self._recording.turns, self._app.catalog)
        failing = [difference for difference in found if difference.kind not in self._allowed]
        notes = [difference for difference in found if difference.kind in self._allowed]
        return Report(failing, notes, len(self._recording.turns), player.turns_played)

    async def record(self) -> Recording:
        def is_fatal(difference: Difference) -> bool:
            is_notice = difference.summary == "a notice changed"
            return difference.kind == "error" if is_live else difference.kind not in _RECORDABLE and not is_notice

        is_live, old_turns = self._real.model, self._recording.turns
        async with self._player(replace(self._real, may_depart=True), is_fatal) as player:
            found = await player.play_all(old_turns)
            if blocking := next(filter(is_fatal, found), None):
                raise _cannot_record(str(blocking), "" if is_live else _NEEDS_MODEL)
            fresh = await read_thread(self._io, player.graph, player.thread_id)
        for number, (old, new) in enumerate(zip(old_turns, fresh.turns, strict=True), 1):
            if call := next((call for call in new.calls() if call.result == NO_RESULT), None):
                raise _cannot_record(f"{turn_label(number, old)}: {call.name}: {NO_RESULT}.", ", or use real actions")
            if not is_live and len(new.steps) < len(old.steps):
                raise _cannot_record(f"{turn_label(number, old)}: it now waits for something that nobody gave.", "")
        is_still_redacted = self._recording.is_redacted and not (is_live or self._real.actions)
        return fresh.model_copy(update={"is_redacted": is_still_redacted}).redacted(self._options.get("redact"))


def _cannot_record(cause: str, way: str) -> RecordingError:
    return RecordingError(
        f"The conversation no longer goes as it was recorded.\n{cause}\n"
        f"After a rename, give renames. Otherwise hold the conversation again and record that thread{way}."
    )


def _allowed(options: Options) -> set[str]:
    allow = options.get("allow", ())
    allowed = {allow} if isinstance(allow, str) else set[str](allow)
    for kind in allowed - set(get_args(Allowable)):
        raise InvalidInput(
            f"A difference of kind {kind!r} cannot be allowed. Choose from: {', '.join(get_args(Allowable))}."
        )
    return {*allowed, "addition"} if options.get("strict_prompts") else {*allowed, "addition", "prompt"}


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
