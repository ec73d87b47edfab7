"""What waits for a person, as AG-UI's interrupts."""

from dataclasses import asdict
from typing import Any

from ag_ui.core import Interrupt

from mentorgraph.catalog.entries import Catalog
from mentorgraph.gate.decisions import DECISION_SCHEMA
from mentorgraph.reply import Confirmation, Question
from mentorgraph.text import storable
from mentorgraph.user import User
from mentorgraph.web.numbers import for_client


def for_batch(first: Confirmation | None, catalog: Catalog, *, in_inbox: bool = False) -> list[Interrupt]:
    """An interrupt for each call of a batch."""
    return [_for_call(asked, first.id, catalog, in_inbox) for asked in first.batch] if first else []


def for_question(question: Question) -> Interrupt:
    value = storable(for_client(question.value))
    text = next((value[key] for key in ("question", "message") if key in value), "") if type(value) is dict else value
    return Interrupt(
        id=question.id,
        reason="input_required",
        message=text if text and isinstance(text, str) else None,
        tool_call_id=question.call_id,
        response_schema=for_client(question.schema, is_schema=True),
        metadata={"agent": question.agent, "action": question.action, "value": value},
    )


def named(user: User | None) -> dict[str, Any] | None:
    return {"id": user.id, "name": user.name} if user else None


def _for_call(asked: Confirmation, batch_id: str, catalog: Catalog, in_inbox: bool) -> Interrupt:
    allowed = ["approve", "edit", "reject"]
    if asked.approver_roles:
        allowed = ["approve", "reject"] if in_inbox else ["reject"]
    action = catalog.actions.get(asked.action) if "edit" in allowed else None
    return Interrupt(
        id=asked.id,
        reason="tool_call",
        message=asked.description,
        tool_call_id=asked.call_id,
        response_schema={**DECISION_SCHEMA, "allOf": [{"properties": {"type": {"enum": allowed}}}]},
        expires_at=asked.expires_at.isoformat(),
        metadata={
            "agent": asked.agent,
            "action": asked.action,
            "args": for_client(asked.args),
            "argsSchema": for_client(action.arguments.schema, is_schema=True) if action else None,
            "allowedDecisions": allowed,
            "approverRoles": sorted(asked.approver_roles),
            "requester": named(asked.requester),
            "userMessage": asked.message,
            "verdict": asked.verdict and asdict(asked.verdict),
            "batchId": batch_id,
            "before": for_client(asked.before),
            "after": for_client(asked.after),
            "sources": asked.sources,
            "repeats": asked.repeats,
            "warnings": asked.warnings,
        },
    )
