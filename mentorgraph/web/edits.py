"""Tries an edit on its action's checks before it is stored, so that a typing mistake does not end the call."""

from collections.abc import Sequence
from functools import partial

from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.errors import InvalidInput
from mentorgraph.gate.checks import run_checks
from mentorgraph.gate.decisions import Decision, apply_all
from mentorgraph.gate.host_code import Host
from mentorgraph.gate.policy import Policy
from mentorgraph.storage.records import CallRecord


async def try_edits(decided: Sequence[Decision], records: Sequence[CallRecord], policy: Policy) -> None:
    """This lets nothing run: the gate still asks the checks itself.

    Raises:
        InvalidInput: A check turns an edit down. Its call is still pending.
    """
    if not (edits := [decision for decision in decided if decision.type == "edit"]):
        return
    edited = apply_all(edits, records, policy, await ASYNC.storage(policy.ledger.database.time))
    for decision, record in zip(edits, edited, strict=True):
        agent, host = policy.catalog.agents.get(record.agent), Host(policy, ASYNC, decision.by, None)
        action = agent.actions.get(record.action) if agent else None
        # The gate shows a check no call that its requester may not make, and neither may this.
        if not (action and action.open_to(decision.by)) or await host.switched_off([action.name]):
            continue
        checked = await run_checks(host, action, record, partial(action.arguments.validate, record.given_args))
        if checked.check == "refuse":
            raise InvalidInput(checked.message)
