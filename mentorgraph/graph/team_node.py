"""A team member's move. In a review, the ledger holds what counts: the call, who has spoken, and the verdict."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig

from mentorgraph.catalog.entries import VERDICT_TOOL, Team
from mentorgraph.graph import prompts
from mentorgraph.graph.asking import Question, ask, closing, out_of_calls
from mentorgraph.graph.routing import speaks_to_user
from mentorgraph.graph.run import Run
from mentorgraph.graph.state import stamp, stamped, tool_result
from mentorgraph.graph.tool_calls import with_calls
from mentorgraph.graph.turn import Discussion, Step, Turn
from mentorgraph.reply import Remark, Verdict
from mentorgraph.storage.records import CallRecord


def opening(record: CallRecord, step: Step) -> AIMessage:
    """Begins a review. A review goes in front of the message with the call, which so stays next to its result."""
    review = record.review or {}
    marks = {"agent": review["team"], "review": review["id"], "before": step.message.id, "tries": 0}
    about = {"call": record.id, "tool_call_id": record.tool_call_id}
    return AIMessage(prompts.review_subject(record), id=review["id"], response_metadata=stamped(**marks, **about))


async def member_move(
    name: str, run: Run, messages: Sequence[AnyMessage], turn: Turn, config: RunnableConfig
) -> list[AnyMessage]:
    team = run.app.catalog.teams[run.app.catalog.agents[name].definition.team or ""]
    discussion = turn.discussion or Discussion(team.name)
    marks: dict[str, Any] = {"team": team.name, "review": discussion.review, "before": discussion.before}
    remarks, record = discussion.remarks(), None

    def end(approved: bool = False, reason: str = prompts.NO_VERDICT) -> AIMessage:
        return _conclusion(run, turn, Verdict(team.name, approved, reason, remarks), marks, config)

    if discussion.review:
        record = await run.io.storage(run.app.ledger.find, discussion.call)
        if record and record.review and record.review["id"] == discussion.review and "approved" in record.review:
            return [end(record.review["approved"], record.review["reason"])]  # reached again, from an old checkpoint
        if not _is_as_recorded(run, record, discussion) or out_of_calls(run, turn):
            return [end()]
    elif out_of_calls(run, turn):
        return [closing(run, prompts.LIMIT_REACHED, agent=team.name, stop="limit", tries=0)]

    subject = prompts.review_subject(record) if record else None
    cue = prompts.cue(run.app.catalog.agents[name], team)
    message, is_usable = await ask(Question(name, messages, turn, marks, subject, cue), run, config)
    added: list[AnyMessage] = [message]
    if not is_usable and not discussion.review:
        return [message, closing(run, prompts.MODEL_FAILED, agent=team.name, stop="model_failed", tries=0)]
    if not is_usable:
        return [message, end()]
    if not message.tool_calls:
        remarks.append(Remark(name, str(message.text)))
        run.emit(config, remarks[-1])
        await _note(run, record, remarks)
        return [message, end()] if len(remarks) >= len(team.members) * team.max_rounds else added
    if tools := _tools_first(message, name, team):
        return [tools]

    verdict = _read_verdict(message)
    told = prompts.BAD_VERDICT if verdict is None else prompts.VERDICT_TAKEN
    added += [tool_result(message, call["id"] or "", told, ok=verdict is not None) for call in message.tool_calls]
    if verdict is None:
        return added
    await _note(run, record, remarks, **verdict)
    return [*added, end(**verdict)]


def _is_as_recorded(run: Run, record: CallRecord | None, discussion: Discussion) -> bool:
    """Whether the transcript agrees with the ledger, so that no forged or stale state can skip a member."""
    if record is None or record.thread_id != run.thread_id or record.status != "reviewing" or not record.review:
        return False
    review = record.review
    is_this_one = (review["id"], review["team"]) == (discussion.review, discussion.team) and "approved" not in review
    return is_this_one and [Remark(*said) for said in review["said"]] == discussion.remarks()


async def _note(run: Run, record: CallRecord | None, remarks: list[Remark], **verdict: Any) -> None:
    if record and record.review:
        said = [[remark.agent, remark.text] for remark in remarks]
        await run.gate.save(replace(record, review={**record.review, "said": said, **verdict}))


def _tools_first(message: AIMessage, name: str, team: Team) -> AIMessage | None:
    """The message for the gate, if it has calls for it. A verdict given before their results is dropped."""
    if name != team.members[-1]:
        return message
    calls = [call for call in message.tool_calls if call["name"] != VERDICT_TOOL]
    return with_calls(message, calls) if calls else None


def _read_verdict(message: AIMessage) -> dict[str, Any] | None:
    args = message.tool_calls[0]["args"]
    is_clear = len(message.tool_calls) == 1 and not stamp(message).get("broken")
    if is_clear and isinstance(args.get("approved"), bool) and isinstance(args.get("reason"), str):
        return {"approved": args["approved"], "reason": args["reason"]}
    return None


def _conclusion(run: Run, turn: Turn, verdict: Verdict, marks: dict[str, Any], config: RunnableConfig) -> AIMessage:
    run.verdicts.append(verdict)
    run.emit(config, verdict)
    text = prompts.conclusion(verdict.approved, verdict.reason)
    own = {"agent": verdict.agent, "tries": 0, "data": {"approved": verdict.approved, "reason": verdict.reason}}
    if not marks["review"] and speaks_to_user(run.app, verdict.agent, turn):
        return closing(run, text, **own, stop="answered")
    metadata = stamped(**own, review=marks["review"], before=marks["before"])
    return AIMessage(text, id=secrets.token_hex(8), response_metadata=metadata)
