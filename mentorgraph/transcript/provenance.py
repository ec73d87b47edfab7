"""Notes on proposed calls where their values came from, and whether other people's words may have led to them."""

from collections.abc import Iterable
from dataclasses import replace

from mentorgraph.catalog.entries import Action
from mentorgraph.gate.gate import Gate
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.sources import SourceFinder, sensitive_paths


def is_plain_read(action: Action) -> bool:
    """Whether nobody is ever shown a call of it to confirm."""
    return action.read_only and not (action.requires_confirmation or action.checks)


def trace(
    gate: Gate,
    records: list[CallRecord],
    user_texts: Iterable[str],
    results: Iterable[str],
    untrusted: Iterable[str],
    files: Iterable[str] = (),
) -> list[CallRecord]:
    """`untrusted` names the untrusted actions whose results the model saw. Each iterable is read only if needed."""
    actions, texts = gate.policy.catalog.actions, gate.texts

    def may_be_shown(record: CallRecord) -> bool:
        action = actions.get(record.action)
        return bool(action and not is_plain_read(action) and record.id not in gate.records)

    if not any(map(may_be_shown, records)):
        return records
    finder = SourceFinder(user_texts, results, files)
    warnings = [texts.untrusted.format(action=name) for name in dict.fromkeys(untrusted)]

    def traced(record: CallRecord) -> CallRecord:
        sources = finder.find(record.given_args)
        copied = (texts.from_text.format(argument=path) for path in sensitive_paths(record.given_args, sources))
        return replace(
            record, sources=sources, cautions=[] if actions[record.action].read_only else [*warnings, *copied]
        )

    return [traced(record) if may_be_shown(record) else record for record in records]
