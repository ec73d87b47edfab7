"""Carries a conversation on from any point of it, on a scratch database."""

import itertools
from collections.abc import Sequence
from typing import Any, cast

from langchain_core.messages import AnyMessage
from langgraph.checkpoint.base import BaseCheckpointSaver

from mentorgraph.chat import Chat
from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import InvalidInput
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.testing.comparison import Standard
from mentorgraph.testing.cursor import RealParts
from mentorgraph.testing.player import HARMLESS, Player, Users
from mentorgraph.testing.recording import Recording, RecordingError, as_recording, read_thread
from mentorgraph.testing.replaying import Source
from mentorgraph.testing.report import Difference
from mentorgraph.testing.schema import RecordedTurn
from mentorgraph.testing.scratch import with_policy, without_budgets
from mentorgraph.transcript.marks import remarked, step_mark
from mentorgraph.transcript.turn import turns
from mentorgraph.user import User, dump_user, person


class Fork(Chat):
    """A chat on a scratch database. `mentor` is the copy that it belongs to, where a second person can decide."""

    def __init__(self, mentor: Mentor, user: User | None, thread_id: str) -> None:
        super().__init__(mentor._graph, user, thread_id)
        self.mentor = mentor


def fork(
    recording: Source | Chat,
    mentor: Mentor,
    *,
    before_message: int | None = None,
    before_decision: int | None = None,
    user: User | None = None,
) -> Fork:
    """A new chat with the past of another. From there on, the mentor's own model and actions run.

    Args:
        recording: A live `Chat`, a `Recording`, or a recording's path. It stays as it is.
        mentor: The app to carry on with, which may differ from the one that held the conversation.
        before_message: Stop before this message, counted from 1. By default the fork is at the end.
        before_decision: Stop before this decision, counted from 1, so that it waits again.
        user: Who carries on. By default the same person.

    Raises:
        InvalidInput: The conversation has no such message or decision.
        RecordingError: The part that has to be replayed no longer goes as it did.
    """
    return complete(_fork(SYNC, recording, mentor, before_message, before_decision, user))


async def afork(
    recording: Source | Chat,
    mentor: Mentor,
    *,
    before_message: int | None = None,
    before_decision: int | None = None,
    user: User | None = None,
) -> Fork:
    """The async twin of `fork`."""
    return await _fork(ASYNC, recording, mentor, before_message, before_decision, user)


async def _fork(
    io: Driver, source: Source | Chat, mentor: Mentor, message: int | None, decision: int | None, user: User | None
) -> Fork:
    require_mentor(mentor, "A fork")
    if message is not None and decision is not None:
        raise InvalidInput("Give before_message or before_decision, not both.")
    if not isinstance(user, User | None):
        raise InvalidInput(f"user must be a mentorgraph.User, not a {type(user).__name__}.")
    if isinstance(source, Chat):
        await io.either(source.history, source.ahistory)  # which refuses someone else's thread
        recording, user = await read_thread(io, source._conversation.graph, source.thread_id), user or source.user
    else:
        recording = as_recording(source)
    _check_number("message", message, len(recording.turns))
    _check_number("decision", decision, sum(map(_decisions_in, recording.turns)))
    past = recording.turns[: None if message is None else message - 1]

    # Nobody is to be notified of a request that is in no real inbox.
    live = await io.storage(mentor.replace, database=None, checkpointer=None, on_approval_request=None, on_event=None)
    try:
        player = _player(io, live, _under_the_name_of(user, recording))
        if isinstance(source, Chat):
            player.turns_played = _turns_to_copy(past, decision)
            await _copy_turns(io, source, player.turns_played, player.graph, player.thread_id, user)
        if decision is not None:
            player.decisions_left = decision - 1 - sum(map(_decisions_in, past[: player.turns_played]))
        found = await player.play_all(past[player.turns_played :])
        if blocking := next(filter(_is_fatal, found), None):
            raise RecordingError(f"The replay departs from the recording before the fork. Fork earlier.\n{blocking}")
    except BaseException:
        await io.storage(live.close)
        raise
    if user is None and message is not None:
        sender = recording.turns[message - 1].user
        user = sender.as_user() if sender else None
    return Fork(live, user or player.requester, player.thread_id)


def _player(io: Driver, live: Mentor, users: Users) -> Player:
    """The replayed past uses up no budget."""
    app = with_policy(live._app, limits=without_budgets(live._app.limits))
    saver = cast(BaseCheckpointSaver[Any], live.graph.checkpointer)
    return Player(io, app, saver, real=RealParts(), users=users, standard=Standard(), is_fatal=_is_fatal)


def _turns_to_copy(past: Sequence[RecordedTurn], decision: int | None) -> int:
    """A chat's turns are copied as they are, so they suit any app. Only one that is to wait is replayed."""
    if decision is None:
        is_waiting = bool(past) and any(call.was_left and (call.asks or call.questions) for call in past[-1].calls())
        return len(past) - is_waiting
    made = itertools.accumulate(map(_decisions_in, past))
    return next(index for index, count in enumerate(made) if count >= decision)


async def _copy_turns(
    io: Driver, chat: Chat, count: int, graph: GuardedGraph, thread_id: str, user: User | None
) -> None:
    origin = chat._conversation.graph
    messages = await origin.stored_messages(io, chat.thread_id, with_files=True)
    starts = [turn.start for turn in turns(messages) if turn.message]
    copied: list[AnyMessage] = [
        remarked(message, user=dump_user(user)) if message.type == "ai" and step_mark(message).prompt else message
        for message in messages[: starts[count] if count < len(starts) else None]
    ]
    # With their rules, the fork can itself be recorded.
    rules = await io.storage(origin.app.ledger.rules, {step_mark(message).rules or "" for message in copied})
    for hash, stored in rules.items():
        await io.storage(graph.app.ledger.keep_rules, hash, stored)
    if copied:
        config = {"configurable": {"thread_id": thread_id}}
        await io.either(graph.update_state, graph.aupdate_state, config, {"messages": copied}, "__start__")


def _decisions_in(turn: RecordedTurn) -> int:
    return sum(len(call.decisions) for call in turn.calls())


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
