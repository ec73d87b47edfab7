"""A reply, a confirmation and a whole chat."""

from collections.abc import Iterator

from mentorgraph.catalog.entries import VERDICT_TOOL
from mentorgraph.chat import Chat
from mentorgraph.display import parts
from mentorgraph.display.markup import Markup, aside, page
from mentorgraph.drivers import SYNC, complete
from mentorgraph.reply import Confirmation, Reply
from mentorgraph.transcript.marks import (
    result_mark,
)
from mentorgraph.transcript.turn import Step, Turn, is_routing, turns

_EARLY_STOPS = {"limit": "Stopped at a limit. ", "model_failed": "The model gave no usable reply. "}


def confirmation_html(confirmation: Confirmation) -> str:
    return str(page(parts.confirmation(confirmation)))


def reply_html(reply: Reply) -> str:
    pending, usage = reply.pending, reply.usage
    is_a_verdict = any(verdict.agent == reply.agent for verdict in reply.verdicts) and reply.data
    cost = f"Model calls: {usage.model_calls}."
    if usage.input_tokens or usage.output_tokens:
        cost += f" Tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out."
    shown = page(
        *(parts.call(call.action, call.args, call.outcome) for call in reply.calls),
        *(parts.verdict(verdict) for verdict in reply.verdicts if not pending or verdict != pending.verdict),
        parts.answer(reply.agent, reply.text) if reply.text and not is_a_verdict else "",
        *map(aside, reply.notices),
        parts.confirmation(pending) if pending else "",
        aside(_EARLY_STOPS.get(reply.stop_reason, "") + cost),
    )
    return str(shown)


def chat_html(chat: Chat) -> str:
    """The thread as it is stored, with its handoffs, calls and discussions. It checks the owner, as `history` does."""
    shown: list[str] = []
    if chat.history():
        messages = complete(chat._conversation.graph.stored_messages(SYNC, chat.thread_id))
        for turn in turns(messages):
            if turn.message:
                shown.append(parts.question(chat.user, str(turn.message.text)))
            shown += _steps(turn)
    if pending := chat.pending:
        shown.append(parts.confirmation(pending, with_verdict=False))
    return str(page(*shown or [aside("No messages yet.")]))


def _steps(turn: Turn) -> Iterator[Markup]:
    said: dict[str, list[Markup]] = {}  # by team, until its verdict
    for step in turn.steps:
        mark, text = step.mark, str(step.message.text)
        if team := mark.team:
            lines = _calls(step) if step.message.tool_calls else [parts.remark(step.agent, text)]
            said.setdefault(team, []).extend(lines)
        elif verdict := mark.data:
            yield parts.discussion(step.agent, said.pop(step.agent, []), verdict["approved"], verdict["reason"])
        elif step.message.tool_calls:
            yield from _calls(step)
        elif step is turn.reply:
            yield parts.answer(step.agent, text)
            yield from map(aside, step.mark.notices)
        elif text and not step.discussion:
            yield aside(f"{step.agent or 'The host'}: {text}")
    yield from (parts.discussion(team, so_far, None, "") for team, so_far in said.items())


def _calls(step: Step) -> Iterator[Markup]:
    for call in sorted(step.message.tool_calls, key=is_routing):
        if call["name"] != VERDICT_TOOL and (result := step.results.get(call["id"] or "")):
            mark = result_mark(result)
            if mark.to:
                yield parts.handoff(step.agent, mark.to)
            else:
                args = call["args"] if mark.args is None else mark.args
                yield parts.call(call["name"], args, mark.outcome or "not run", str(result.text))
