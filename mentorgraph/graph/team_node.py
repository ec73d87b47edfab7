"""A team member's node. In a review, it is the ledger that holds what counts: see `gate/reviews.py`."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig

from mentorgraph.catalog.entries import VERDICT_TOOL, Team
from mentorgraph.gate import reviews
from mentorgraph.graph.answers import ask_agent, for_user, give_up, is_out_of_model_calls, own_message
from mentorgraph.graph.routing import speaks_to_user
from mentorgraph.graph.run import Run
from mentorgraph.llm import prompts
from mentorgraph.llm.tool_calls import with_calls
from mentorgraph.reply import Remark, Verdict
from mentorgraph.storage.records import CallRecord
from mentorgraph.transcript.marks import ResultMark, StepMark, metadata, step_mark, tool_result
from mentorgraph.transcript.turn import Discussion, Step


def opening(record: CallRecord, step: Step) -> AIMessage:
    """Begins a review. A review goes in front of the message with the call, which so stays next to its result."""
    assert record.review
    mark = StepMark(record.review.team, tries=0, review=record.review.id, before=step.message.id)
    mark = mark._replace(call=record.id, tool_call_id=record.tool_call_id)
    return AIMessage(prompts.review_subject(record), id=record.review.id, response_metadata=metadata(mark))


async def member_node(name: str, run: Run, messages: Sequence[AnyMessage], config: RunnableConfig) -> list[AnyMessage]:
    agent = run.app.catalog.agents[name]
    team = run.app.catalog.teams[agent.definition.team or ""]
    discussion = run.turn.discussion or Discussion(team.name)
    remarks, record = discussion.remarks(), None

    def end(approved: bool = False, reason: str = run.gate.texts.no_verdict) -> AIMessage:
        return _conclusion(run, discussion, Verdict(team.name, approved, reason, remarks))

    if discussion.review:
        record = await reviews.under_review(run.gate, discussion.call, discussion.review)
        if record and record.review and record.review.approved is not None:
            return [end(record.review.approved, record.review.reason)]  # reached again, from an old checkpoint
        if not (record and reviews.may_speak_next(record, discussion.team, remarks)) or is_out_of_model_calls(run):
            return [end()]
    elif is_out_of_model_calls(run):
        return [give_up(run, "limit", StepMark(team.name, tries=0))]

    mark = StepMark(name, team=team.name, review=discussion.review, before=discussion.before)
    subject = prompts.review_subject(record) if record else None
    message, is_usable = await ask_agent(run, mark, messages, config, cue=prompts.cue(agent, team), subject=subject)
    if not is_usable:
        silence = message.model_copy(update={"content": prompts.NO_REMARK})
        return [silence, end() if discussion.review else give_up(run, "model_failed", StepMark(team.name, tries=0))]
    if not message.tool_calls:
        remarks.append(Remark(name, str(message.text)))
        run.emit(remarks[-1])
        if record:
            await reviews.note(run.gate, record, remarks)
        return [message, end()] if len(remarks) >= len(team.members) * team.max_rounds else [message]
    if for_the_gate := _tools_first(message, name, team):
        return [for_the_gate]

    verdict = _read_verdict(message)
    text = prompts.VERDICT_TAKEN if verdict else prompts.BAD_VERDICT
    results = [
        tool_result(message, call["id"] or "", text, ResultMark(), ok=bool(verdict)) for call in message.tool_calls
    ]
    if verdict and record:
        await reviews.note(run.gate, record, remarks, *verdict)
    return [message, *results, *([end(*verdict)] if verdict else [])]


def _tools_first(message: AIMessage, name: str, team: Team) -> AIMessage | None:
    """The message for the gate, if it has calls for it. A verdict given before their results is dropped."""
    if name != team.members[-1]:
        return message
    calls = [call for call in message.tool_calls if call["name"] != VERDICT_TOOL]
    return with_calls(message, calls) if calls else None


def _read_verdict(message: AIMessage) -> tuple[bool, str] | None:
    args = message.tool_calls[0]["args"]
    is_clear = len(message.tool_calls) == 1 and not step_mark(message).broken
    if is_clear and isinstance(args.get("approved"), bool) and isinstance(args.get("reason"), str):
        return args["approved"], args["reason"]
    return None


def _conclusion(run: Run, discussion: Discussion, verdict: Verdict) -> AIMessage:
    run.emit(verdict)
    text = (run.gate.texts.approved if verdict.approved else run.gate.texts.not_approved).format(reason=verdict.reason)
    mark = StepMark(verdict.agent, tries=0, data={"approved": verdict.approved, "reason": verdict.reason})
    if not discussion.review and speaks_to_user(run.app, verdict.agent, run.turn):
        return for_user(run, own_message(text, mark._replace(stop="answered")))
    return own_message(text, mark._replace(review=discussion.review, before=discussion.before))
