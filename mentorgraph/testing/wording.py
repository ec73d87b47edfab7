"""The parts of a recording, in words for a report."""

import json
from typing import Any

from mentorgraph.testing.schema import NO_RESULT, Asked, Checked, RecordedCall, RecordedStep, RecordedTurn, result_text

GAVE_UP = frozenset({"limit", "model_failed"})

_QUOTED_CHARS = 50
_CAUSES = {
    "no_such_action": "the agent has no such action",
    "roles": "the user lacks a required role",
    "switched_off": "it is switched off",
    "undecidable": "the check failed (if it reads User.data, supply users), or no approver can be asked",
    "exception": "it raised an exception",
    "timeout": "its time ran out",
    "review": "the team did not approve",
    "repeat": "it repeats a declined or unknown call",
    "already_done": "the same write is already done",
}
_STOPS = {
    "answered": "tells the user",
    "truncated": "is cut off while it tells the user",
    "limit": "stops at a limit",
    "model_failed": "gives no usable answer",
}


def turn_label(number: int, turn: RecordedTurn) -> str:
    return f'turn {number} "{turn.text[:_QUOTED_CHARS]}{"..." if turn.text[_QUOTED_CHARS:] else ""}"'


def describe_step(step: RecordedStep) -> str:
    if step.calls:
        return f"{step.agent} calls {', '.join(describe_call(call.name, call.args) for call in step.calls)}"
    does = _STOPS.get(step.stop or "", "tells the coordinator")
    return f"{step.agent} {does}" if step.stop in GAVE_UP else f"{step.agent} {does}: {step.text}"


def describe_call(action: str, args: dict[str, Any]) -> str:
    listed = (f"{name}={json.dumps(value, ensure_ascii=False, default=str)}" for name, value in args.items())
    return f"{action}({', '.join(listed)})"


def describe_handoff(call: RecordedCall) -> str:
    wanted = call.args.get("specialist", "the router")
    return f"handed to {call.to}" if call.to else f"the handoff to {wanted} is refused"


def describe_asked(asked: Asked) -> str:
    return f"a second person is asked ({describe_role_lists(asked.asked)})" if asked.asked else "the user is asked"


def describe_shown(checked: Checked) -> str:
    previews = {"before": checked.before, "after": checked.after}
    shown = (f"{name}: {json.dumps(v, ensure_ascii=False, sort_keys=True)}" for name, v in previews.items() if v)
    return "; ".join([checked.description or "the action's description", *shown])


def describe_ending(call: RecordedCall) -> str:
    if call.over_limit:
        return "not run: it is past Limits.calls"
    if call.was_left:
        return "waits for a person"
    if call.result == NO_RESULT:
        return "the gate lets it run"
    detail = result_text(call.result) if call.cause in ("arguments", "action_error") else _CAUSES.get(call.cause or "")
    return f"{call.outcome}: {detail}" if detail else str(call.outcome)


def describe_role_lists(lists: list[list[str]]) -> str:
    return "; and ".join(" or ".join(map(str, roles)) for roles in lists if roles)
