"""Keeps a write out of a transaction that its caller has open, which could undo it after it is recorded as done."""

import sys

from mentorgraph.catalog.entries import Action
from mentorgraph.errors import DefinitionError
from mentorgraph.gate.host_code import Host


async def refuse_open_transaction(host: Host, action: Action | None) -> None:
    """Django's transactions belong to a thread, so a sync caller's sync write would join one without being asked."""
    if "django.db" not in sys.modules or host.io.is_async or not action or action.read_only or action.body.is_async:
        return
    if await host.call(_is_in_django_transaction):
        raise DefinitionError(
            f"{action.name} writes, and was called inside a Django transaction, which could undo it after it is "
            "recorded as done. Nothing ran. Call mentorgraph outside transaction.atomic(); with ATOMIC_REQUESTS, "
            "mark the view @transaction.non_atomic_requests. The action itself may use transaction.atomic()."
        )


def _is_in_django_transaction() -> bool:
    """The blocks of Django's own `TestCase` do not count, as they do not for `atomic(durable=True)`."""
    if not sys.modules["django.conf"].settings.configured:
        return False
    connections = sys.modules["django.db"].connections.all(initialized_only=True)
    blocks = (block for connection in connections for block in connection.atomic_blocks)
    return any(not block._from_testcase for block in blocks) or any(
        each.connection and not (each.autocommit or each.in_atomic_block) for each in connections
    )
