"""Notes on proposed calls where their values came from, and whether other people's words may have led to them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from mentorgraph.gate.gate import Gate
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.sources import Passage, find_sources, sensitive_paths


def needs_tracing(gate: Gate, record: CallRecord) -> bool:
    """Whether the call is new to the gate, and a person may be shown it to confirm."""
    action = gate.policy.catalog.actions.get(record.action)
    if action is None or record.id in gate.records:
        return False
    return bool(not action.read_only or action.requires_confirmation or action.checks)


def trace(
    gate: Gate, records: list[CallRecord], thread: Sequence[Passage], untrusted: Iterable[str]
) -> list[CallRecord]:
    """`untrusted` names the untrusted actions whose results the model saw."""
    actions, texts = gate.policy.catalog.actions, gate.texts
    if not any(needs_tracing(gate, record) for record in records):
        return records
    warnings = [texts.untrusted.format(action=name) for name in dict.fromkeys(untrusted)]

    def traced(record: CallRecord) -> CallRecord:
        sources = find_sources(record.given_args, thread)
        copied = (texts.from_text.format(argument=path) for path in sensitive_paths(record.given_args, sources))
        return replace(
            record, sources=sources, cautions=[] if actions[record.action].read_only else [*warnings, *copied]
        )

    return [traced(record) if needs_tracing(gate, record) else record for record in records]
