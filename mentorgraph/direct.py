"""A call that no agent of ours makes: the app's own, or another assistant's. It needs no transcript."""

import json
import secrets
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

from mentorgraph.catalog.arguments import BadArguments
from mentorgraph.catalog.entries import Action
from mentorgraph.concurrency.drivers import Driver
from mentorgraph.errors import InvalidInput, LimitReached, RunFailed, ThreadBusy, suggest
from mentorgraph.gate.gate import Gate
from mentorgraph.gate.repeats import Repeats
from mentorgraph.graph.app import App as App
from mentorgraph.graph.lone_review import hold_review
from mentorgraph.graph.run import Run
from mentorgraph.reply import RunResult, batched
from mentorgraph.storage.records import NO_THREAD, CallRecord
from mentorgraph.text import as_plain_json, json_length
from mentorgraph.transcript.marks import digest
from mentorgraph.user import User, identifier, person


async def run_directly(app: App, io: Driver, user: Any, action: Any, args: Any, key: str | None) -> RunResult:
    call = await submit(app, io, proposal(app, user, action, args, key))
    reason = call.result if call.cause == "arguments" else call.explanation
    pending = call.as_confirmation() if call.status == "pending" else None
    return RunResult(call.id, call.action, call.args, call.status, pending, call.value, reason)


async def submit(app: App, io: Driver, proposed: CallRecord) -> CallRecord:
    """Take a call with no thread through the gate. If the ledger has its id, it carries on from where it stands.

    Raises:
        InvalidInput: The id is that of another call.
        LimitReached: A team would review it, and its requester has used up a budget.
    """
    gate = Gate(app.policy, io, proposed.requester)
    try:
        [known] = await gate.load([proposed])
        _require_same_call(app, proposed, known)
        if not known.version and app.catalog.actions[known.action].reviewed_by:
            await gate.count_message()  # a review is the only use of our models here
        call = await carry_on(app, gate, known)
        _require_same_call(app, proposed, call)  # another worker may have had the key first
    except (InvalidInput, LimitReached) as error:
        gate.sink.refused(error, gate.user)
        raise
    finally:
        await gate.close()
        await gate.sink.flush()
    return call


async def carry_on(app: App, gate: Gate, call: CallRecord, later: Sequence[CallRecord] = ()) -> CallRecord:
    """Take a call as far as it may go, and give where it then stands. `later` is as in `Gate.propose`."""
    try:
        with nullcontext() if gate.lease else suppress(ThreadBusy):
            call, *_ = await gate.load([call, *later])
            was_asked = call.confirmation_id
            if call.status != "reviewing":
                call = await gate.resume(call, later)
            if call.status == "reviewing":
                await hold_review(Run(app, gate), call)
                call = await gate.resume(call, later)
            is_newly_asked = call.status == "pending" and call.confirmation_id != was_asked
            if is_newly_asked and (asked := batched([record.as_confirmation() for record in gate.pending])):
                gate.sink.emit(asked)
            return call
    except RunFailed as error:
        error.calls = list(gate.sink.calls.values())
        raise
    # Another worker has the same call, and got to this step first.
    return await gate.io.storage(app.ledger.find, call.id) or call


async def offered(gate: Gate, only: str | None = None) -> dict[str, Action]:
    """The actions to show to another assistant that acts for the gate's user. With `only`, that one or none."""
    actions = gate.policy.catalog.open_actions(gate.user, only)
    switched_off = await gate.host.switched_off(actions)
    return {name: action for name, action in actions.items() if name not in switched_off}


def proposal(app: App, user: Any, action: Any, args: Any, key: str | None = None) -> CallRecord:
    """A call as the gate takes it. Its id follows from the key, or is random.

    Raises:
        InvalidInput: The user, the action, the form of the arguments or the key is wrong.
    """
    if not isinstance(user, User | None):
        raise InvalidInput(f"user must be a mentorgraph.User, or None for a visitor, not a {type(user).__name__}.")
    if not (isinstance(action, str) and action in app.catalog.actions):
        raise InvalidInput(f"The app has no action {action!r:.80}. {suggest(str(action)[:80], app.catalog.actions)}")
    if key is not None and user is None:
        raise InvalidInput("A key belongs to one person, so an anonymous visitor cannot have one.")
    if not isinstance(args, Mapping | None):
        raise InvalidInput(f"args must be a mapping of the action's arguments, not a {type(args).__name__}.")
    try:
        given = as_plain_json(dict(args or {}))
    except ValueError:
        raise InvalidInput(
            f"The arguments of {action} must be JSON, or values that pydantic can write as that."
        ) from None
    if json_length(given) > (limit := app.limits.argument_chars):
        raise InvalidInput(f"The arguments of {action} are over {limit:,} characters (Limits.argument_chars).")
    id = secrets.token_hex(16) if key is None else digest("run", *person(user), identifier(key, "A key"))
    return CallRecord(
        id=id,
        thread_id=NO_THREAD,
        agent=app.catalog.owner(action, user),
        action=action,
        args=given,
        given_args=given,
        requester=user,
        message_key=id,
        tool_call_id=id,
    )


def _require_same_call(app: App, proposed: CallRecord, known: CallRecord) -> None:
    if not (proposed.version or is_same_call(app, proposed, known)):  # a stored call is itself, even if edited
        raise InvalidInput("That key has been used for another call. Each call needs a key of its own.")


def is_same_call(app: App, proposed: CallRecord, known: CallRecord) -> bool:
    """An edit changes a call's arguments, but not those that its key was sent with."""
    first_given = known.given_args if known.original_args is None else known.original_args
    if known.action != proposed.action:
        return False
    if json.dumps(first_given, sort_keys=True) == json.dumps(proposed.given_args, sort_keys=True):
        return True
    action = app.catalog.actions[proposed.action]
    try:
        return Repeats().is_same(action, action.arguments.validate(proposed.given_args), first_given)
    except BadArguments:
        return False
