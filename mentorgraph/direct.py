"""A call that the app's own code makes. It has no model, no transcript and no thread."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mentorgraph.catalog.arguments import BadArguments
from mentorgraph.drivers import Driver
from mentorgraph.errors import InvalidInput, RunFailed, ThreadBusy, suggest
from mentorgraph.gate import reviews
from mentorgraph.gate.gate import Gate
from mentorgraph.gate.repeats import Repeats
from mentorgraph.graph.app import App
from mentorgraph.graph.lone_review import hold_review
from mentorgraph.graph.run import Run
from mentorgraph.reply import RunResult
from mentorgraph.storage.records import NO_THREAD, CallRecord
from mentorgraph.text import as_plain_json, json_length
from mentorgraph.transcript.marks import digest
from mentorgraph.user import User, identifier, person


async def run_directly(app: App, io: Driver, user: Any, action: Any, args: Any, key: str | None) -> RunResult:
    proposal, gate = _proposal(app, user, action, args, key), Gate(app.policy, io, user)
    try:
        known = await io.storage(app.ledger.find, proposal.id) if key else None
        if known and not _is_same_call(app, proposal, known):
            raise InvalidInput(f"The key {key!r} has been used for another call. Each call needs a key of its own.")
        call = await carry_on(app, gate, known or proposal)
        if key and not known and not _is_same_call(app, proposal, call):  # another worker had the key first
            raise InvalidInput(f"The key {key!r} has been used for another call. Each call needs a key of its own.")
    except InvalidInput as error:
        gate.sink.refused(error, user)
        raise
    finally:
        await gate.close()
        await gate.sink.flush()
    reason = call.result if call.cause == "arguments" else call.explanation
    pending = call.as_confirmation() if call.status == "pending" else None
    return RunResult(call.id, call.action, call.args, call.status, pending, call.value, reason)


async def carry_on(app: App, gate: Gate, call: CallRecord) -> CallRecord:
    """Take a call as far as it may go, and give where it then stands."""
    try:
        with suppress(ThreadBusy):
            if call.status == "reviewing":  # whoever began that review may have died
                call = await reviews.begin_again(gate, call)
            was_asked = call.confirmation_id
            if (call := await gate.resume(call)).status == "reviewing":
                await hold_review(Run(app, gate), call)
                call = await gate.resume(call)
            if call.status == "pending" and call.confirmation_id != was_asked:
                gate.sink.emit(call.as_confirmation())
            return call
    except RunFailed as error:
        error.calls = list(gate.sink.calls.values())
        raise
    # Another worker has the same call, and got to this step first.
    return await gate.io.storage(app.ledger.find, call.id) or call


def _proposal(app: App, user: Any, action: Any, args: Any, key: str | None) -> CallRecord:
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
    owners = [agent for agent in app.catalog.agents.values() if action in agent.actions]
    owner = next((agent.name for agent in [*(a for a in owners if a.open_to(user)), *owners]), "")
    id = secrets.token_hex(16) if key is None else digest("run", *person(user), identifier(key, "A key"))
    return CallRecord(
        id=id,
        thread_id=NO_THREAD,
        agent=owner,
        action=action,
        args=given,
        given_args=given,
        requester=user,
        message_key=id,
        tool_call_id=id,
    )


def _is_same_call(app: App, proposal: CallRecord, known: CallRecord) -> bool:
    """An edit changes a call's arguments, but not those that its key was sent with."""
    first_given = known.given_args if known.original_args is None else known.original_args
    if known.action != proposal.action or first_given == proposal.given_args:
        return known.action == proposal.action
    action = app.catalog.actions[proposal.action]
    try:
        return Repeats().is_same(action, action.arguments.validate(proposal.given_args), first_given)
    except BadArguments:
        return False
