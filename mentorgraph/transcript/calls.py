"""The calls that a turn made, and what the library itself says of them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from langchain_core.messages import ToolCall, ToolMessage

from mentorgraph.reply import Call
from mentorgraph.texts import Texts
from mentorgraph.transcript.marks import call_id, message_key, result_mark
from mentorgraph.transcript.turn import Step, Turn

_MAX_REPEATS = 3
_MAX_LISTED = 10
_VALUE_CHARS = 60
_ARGS_CHARS = 200


def calls_in(turn: Turn, thread_id: str) -> Iterator[Call]:
    """Each call that has an outcome, in order."""
    for step, call, result in answered_calls(turn):
        mark = result_mark(result)
        if mark.outcome:
            id = call_id(thread_id, message_key(step.message), result.tool_call_id)
            args = call["args"] if mark.args is None else mark.args
            yield Call(id, step.agent, call["name"], args, mark.outcome, mark.cause, result=result.artifact)


def answered_calls(turn: Turn) -> Iterator[tuple[Step, ToolCall, ToolMessage]]:
    for step in turn.own_steps:
        for call in step.message.tool_calls:
            if result := step.results.get(call["id"] or ""):
                yield step, call, result


def keeps_repeating(turn: Turn) -> bool:
    """Whether the models have made one call in too many messages. A read is new if its result is, or after a write."""
    if len(turn.steps) <= _MAX_REPEATS:
        return False
    recorded: dict[object, set[Step]] = {}
    reads: dict[object, set[Step]] = {}
    for step, call, result in answered_calls(turn):
        mark = result_mark(result)
        key = step.agent, call["name"], json.dumps(call["args"], sort_keys=True, default=str)
        if mark.recorded and mark.outcome == "done" and key not in recorded:
            reads.clear()
        if mark.outcome and not step.discussion:
            seen = recorded.setdefault(key, set()) if mark.recorded else reads.setdefault((key, result.text), set())
            seen.add(step)
    return any(len(steps) > _MAX_REPEATS for steps in (*recorded.values(), *reads.values()))


def notices(writes: Sequence[Call], texts: Texts) -> list[str]:
    """A sentence for each write that did not end as "done"."""
    return list(dict.fromkeys(_sentence(_template(call, texts), call) for call in writes if call.outcome != "done"))


def slips_put_right(turn: Turn, thread_id: str) -> set[str]:
    """The calls with wrong arguments or by the wrong agent, where later messages call that action as many times."""
    put_right, called_later = set[str](), Counter[str]()
    for step in reversed(turn.own_steps):
        slips: dict[str, list[str]] = {}
        for call in step.message.tool_calls:
            result = step.results.get(call["id"] or "")
            if result and result_mark(result).cause in ("arguments", "no_such_action"):
                id = call_id(thread_id, message_key(step.message), result.tool_call_id)
                slips.setdefault(call["name"], []).append(id)
        for action, ids in slips.items():
            if len(ids) <= called_later[action]:
                put_right.update(ids)
                called_later[action] -= len(ids)
        called_later.update(call["name"] for call in step.message.tool_calls)
    return put_right


def account(writes: Sequence[Call], texts: Texts) -> str:
    """What has changed, in the library's own words. The notices say the rest."""
    done = [call for call in writes if call.outcome == "done"]
    if not done:
        return "" if any(call.outcome in ("unknown", "running") for call in writes) else texts.nothing_done
    rest = Counter(call.action for call in done[_MAX_LISTED:])
    counted = (texts.more_done.format(count=count, action=action) for action, count in rest.items())
    return " ".join([*(_sentence(texts.done, call) for call in done[:_MAX_LISTED]), *counted])


def _template(call: Call, texts: Texts) -> str:
    by_cause = {
        "set_aside": texts.set_aside,
        "roles": texts.not_allowed,
        "switched_off": texts.switched_off,
        "already_done": texts.already_done,
    }
    by_outcome = {
        "rejected": texts.declined,
        "expired": texts.expired,
        "refused": texts.refused,
        "invalid": texts.invalid,
        "failed": texts.failed,
        "running": texts.running,
    }
    return by_cause.get(call.cause or "") or by_outcome.get(call.outcome, texts.unknown)


def _sentence(template: str, call: Call) -> str:
    values = (f"{_plain(name)}: {_shortened(_plain(value), _VALUE_CHARS)}" for name, value in call.args.items())
    args = _shortened(", ".join(values), _ARGS_CHARS)
    sentence = template.format(action=call.action, args=args)
    return sentence if args else sentence.replace(" ()", "")


def _plain(value: object) -> str:
    is_plain = isinstance(value, str) and value.isprintable()
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False, default=str)


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"
