"""Runs an action's checks, which add up: any one can refuse a call, and each one's approvers are needed."""

import copy
import logging
from collections.abc import Callable
from typing import Any

from mentorgraph.catalog.arguments import Validated
from mentorgraph.catalog.calls import CallContext, Confirm
from mentorgraph.catalog.entries import Action
from mentorgraph.errors import ActionError
from mentorgraph.gate.host_code import Attempt, Host
from mentorgraph.storage.records import CallRecord
from mentorgraph.storage.trail import Checked, Json
from mentorgraph.text import storable

log = logging.getLogger("mentorgraph")


async def run_checks(host: Host, action: Action, record: CallRecord, arguments: Callable[[], Validated]) -> Checked:
    """Each check gets `arguments` afresh, so that it cannot change what runs after it was shown."""
    confirms: list[Confirm] = []
    for check in action.checks:
        attempt = Attempt(check, arguments(), CallContext(record.id, record.thread_id, action.name), _only_confirm)
        confirm, error = await host.run(attempt, host.seconds_for())
        if isinstance(error, ActionError):
            return Checked("refuse", message=storable(str(error))[: host.policy.limits.result_chars])
        if error:
            log.error("A check of %s failed, so the call is refused.", action.name, exc_info=error)
            return Checked("error")
        confirms += [confirm] if confirm else []
    if not confirms:
        return Checked("pass")
    descriptions = dict.fromkeys(confirm.description for confirm in confirms if confirm.description)
    first, *further = [sorted(roles) for roles in dict.fromkeys(c.approver_roles for c in confirms) if roles] or [[]]
    return Checked(
        "confirm",
        description=storable("\n".join(descriptions)),
        approver_roles=first,
        further_roles=further,
        before=_merged([confirm.before for confirm in confirms]),
        after=_merged([confirm.after for confirm in confirms]),
    )


def _merged(previews: list[Json | None]) -> Json | None:
    given = [copy.deepcopy(preview) for preview in previews if preview is not None]
    return {name: value for preview in given for name, value in preview.items()} if given else None


def _only_confirm(result: Any) -> Confirm | None:
    if result is not None and not isinstance(result, Confirm):
        raise TypeError(f"A check returns None or a Confirm, or raises ActionError. It returned {type(result)}.")
    return result
