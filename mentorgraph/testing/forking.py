"""Replays part of a recording, and hands over a live chat."""

from typing import Any, cast

from langgraph.checkpoint.base import BaseCheckpointSaver

from mentorgraph.chat import Chat
from mentorgraph.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import InvalidInput
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.testing.player import HARMLESS, Player, Users
from mentorgraph.testing.recording import Recording, RecordingError, as_recording
from mentorgraph.testing.replaying import Source
from mentorgraph.testing.report import Difference
from mentorgraph.testing.stand_ins import Reality
from mentorgraph.user import User, person


class Fork(Chat):
    """A chat on a scratch database. `mentor` is the copy that it belongs to, where a second person can decide."""

    def __init__(self, mentor: Mentor, user: User | None, thread_id: str) -> None:
        super().__init__(mentor._graph, user, thread_id)
        self.mentor = mentor


def fork(
    recording: Source,
    mentor: Mentor,
    *,
    before_message: int | None = None,
    before_decision: int | None = None,
    user: User | None = None,
) -> Fork:
    """Replay up to a message or a decision, each counted from 1, or else to the end.

    From there on, the mentor's own model and actions run, for `user` or else for the recorded one.
    """
    return complete(_fork(SYNC, as_recording(recording), mentor, before_message, before_decision, user))


async def afork(
    recording: Source,
    mentor: Mentor,
    *,
    before_message: int | None = None,
    before_decision: int | None = None,
    user: User | None = None,
) -> Fork:
    return await _fork(ASYNC, as_recording(recording), mentor, before_message, before_decision, user)


async def _fork(
    io: Driver, recording: Recording, mentor: Mentor, message: int | None, decision: int | None, user: User | None
) -> Fork:
    require_mentor(mentor, "A fork")
    if message is not None and decision is not None:
        raise InvalidInput("Give before_message or before_decision, not both.")
    if not isinstance(user, User | None):
        raise InvalidInput(f"user must be a mentorgraph.User, not a {type(user).__name__}.")
    _check_number("message", message, len(recording.turns))
    _check_number("decision", decision, sum(len(call.decisions) for turn in recording.turns for call in turn.calls()))

    # Nobody is to be notified of a request that is in no real inbox.
    live = await io.storage(mentor.replace, database=None, checkpointer=None, on_approval_request=None, on_event=None)
    try:
        users = _under_the_name_of(user, recording)
        saver = cast(BaseCheckpointSaver[Any], live.graph.checkpointer)
        player = Player(io, live._app, saver, Reality(), users, _is_fatal)
        player.decisions_left = None if decision is None else decision - 1
        found = await player.play_all(recording.turns[: None if message is None else message - 1])
        if blocking := next(filter(_is_fatal, found), None):
            raise RecordingError(f"The replay departs from the recording before the fork. Fork earlier.\n{blocking}")
        await player.restore_history()
    except BaseException:
        await io.storage(live.close)
        raise
    if user is None and message is not None:
        sender = recording.turns[message - 1].user
        user = sender.as_user() if sender else None
    return Fork(live, user or player.requester, player.thread_id)


def _is_fatal(difference: Difference) -> bool:
    return difference.kind not in HARMLESS


def _check_number(what: str, number: int | None, count: int) -> None:
    if number is not None and not (type(number) is int and 1 <= number <= count):
        wanted = f"It must be from 1 to {count}." if count else f"The recording has no {what}."
        raise InvalidInput(f"before_{what} cannot be {number!r}. {wanted}")


def _under_the_name_of(heir: User | None, recording: Recording) -> Users:
    """A thread has one owner. So its past is played in the new owner's name, with the recorded roles."""
    first = recording.turns[0].user
    owner = first.as_user() if first else None

    def rename(recorded: User | None) -> User | None:
        if heir is None:
            return recorded
        if recorded is None or person(recorded) == person(owner):
            return User(heir.id, recorded.roles if recorded else (), name=heir.name, tenant=heir.tenant)
        # An approver stays a second person, even if the new owner is that approver.
        name = owner.id if owner and recorded.id == heir.id else recorded.id
        return User(name, recorded.roles, name=recorded.name, tenant=heir.tenant)

    return rename
