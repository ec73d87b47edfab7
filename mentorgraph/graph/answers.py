"""Gets an agent's next message: from its model, or from the library where the turn cannot go on."""

import functools
import logging
import secrets
from collections.abc import Sequence
from typing import Literal

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig

from mentorgraph.catalog.entries import COORDINATOR, ROUTER
from mentorgraph.errors import ModelError
from mentorgraph.graph.app import App
from mentorgraph.graph.page_tools import offered_to
from mentorgraph.graph.routing import speaks_to_user
from mentorgraph.graph.run import Run
from mentorgraph.llm.asking import ModelRequest, ask
from mentorgraph.llm.briefings import Briefing
from mentorgraph.llm.calling import ModelCaller
from mentorgraph.llm.history import History
from mentorgraph.llm.reply_check import ReplyCheck
from mentorgraph.reply import Usage
from mentorgraph.transcript.calls import account, calls_in
from mentorgraph.transcript.marks import StepMark, metadata, remarked, result_mark, step_mark
from mentorgraph.transcript.turn import turns
from mentorgraph.user import dump_user

log = logging.getLogger("mentorgraph")

_RECENT_MESSAGES = 200
_UNSURE = ("unknown", "running")


async def ask_agent(
    run: Run,
    mark: StepMark,
    messages: Sequence[AnyMessage],
    config: RunnableConfig,
    *,
    cue: str | None = None,
    subject: str | None = None,
) -> tuple[AIMessage, bool]:
    """The answer of the agent that `mark` names, and whether it is of use."""
    app, name, turn, sink = run.app, mark.agent, run.turn, run.gate.sink

    def count(used: Usage) -> None:
        sink.usage += Usage(used.model_calls, used.input_tokens, used.output_tokens, used.cached_tokens, {name: used})

    briefing = await _briefing(run, name)
    mark = mark._replace(off=sorted(run.switched_off[name]) or ())
    definition = None if name == ROUTER else app.catalog.agents[name].definition
    past = run.past_turns()
    check = ReplyCheck(
        agent=name,
        has_own_instructions=bool(definition and (definition.instructions or definition.additional_instructions)),
        coordinator_knows_more=_coordinator_knows_more(app),
        owner=functools.partial(_owner, run),
        is_team_member=mark.team is not None,
        briefing=briefing,
        messages=messages,
        past=past,
        turn=turn,
        thread_id=run.thread_id,
        writes=run.writes,
        resolved=await _resolved(run, messages),
        app_check=app.reply_check,
        texts=run.gate.texts,
    )
    request = ModelRequest(
        mark=mark._replace(user=dump_user(run.user), picked=None if turn.own_steps else run.picked),
        briefing=briefing,
        prompt_context=await _prompt_context(run),
        turn=turn,
        history=History(name, app.limits, past, only_routes=name == COORDINATOR and _only_routes(app)),
        speaks=speaks_to_user(app, name, turn) and (name == COORDINATOR or not check.parts_left),
        output=definition.output if definition else None,
        texts=run.gate.texts,
        with_files=run.attachments.put_back,
        check=check,
        cue=cue,
        subject=subject,
    )
    on_text = functools.partial(run.speak, name) if run.is_streamed else None
    message, is_usable = await ask(request, ModelCaller(run.io, app.limits, config, count, on_text))
    if is_usable and request.speaks:
        message = for_user(run, message, check.not_allowed(str(message.text)))
    return message, is_usable


def is_out_of_model_calls(run: Run) -> bool:
    return run.turn.model_calls >= run.app.limits.model_calls


def give_up(run: Run, stop: Literal["limit", "model_failed"], mark: StepMark) -> AIMessage:
    """End the turn, and say what it has changed so far."""
    texts, writes = run.gate.texts, run.writes()
    changes = account(writes, texts)
    sentences = [texts.limit if stop == "limit" else texts.model_failed, changes]
    sentences += [texts.try_again] if changes == texts.nothing_done else []
    agent = COORDINATOR if mark.agent == ROUTER else mark.agent
    return for_user(run, own_message(" ".join(filter(None, sentences)), mark._replace(agent=agent, stop=stop)))


def own_message(text: str, mark: StepMark) -> AIMessage:
    return AIMessage(text, id=secrets.token_hex(8), response_metadata=metadata(mark))


def for_user(run: Run, message: AIMessage, more_notices: Sequence[str] = ()) -> AIMessage:
    """Note a message as the one that the user is given. If it ends the turn, it carries the library's notices."""
    stop = step_mark(message).stop
    if stop and (
        notices := [*run.notices(), *more_notices, *([run.gate.texts.truncated] if stop == "truncated" else [])]
    ):
        message = remarked(message, notices=notices)
    run.answer = message
    return message


async def _briefing(run: Run, name: str) -> Briefing:
    app, agent = run.app, run.app.catalog.agents.get(name)
    if name not in run.switched_off:
        allowed = (action.name for action in agent.actions.values() if action.open_to(run.user)) if agent else ()
        run.switched_off[name] = await run.gate.host.switched_off(allowed)
    briefing = app.briefings.get(name, run.user, run.switched_off[name], offered_to(run, name))
    if not app.ledger.has_rules(briefing.rules_hash):
        await run.io.storage(app.ledger.keep_rules, briefing.rules_hash, briefing.rules)
    return briefing


async def _resolved(run: Run, messages: Sequence[AnyMessage]) -> dict[str, str]:
    """What the ledger now says of the recent calls that the transcript gives as unknown."""
    recent = messages[-_RECENT_MESSAGES:]
    if not any(m.type == "tool" and m.status == "error" and result_mark(m).outcome in _UNSURE for m in recent):
        return {}
    unsure = [call.id for turn in turns(recent) for call in calls_in(turn, run.thread_id) if call.outcome in _UNSURE]
    records = [await run.io.storage(run.app.ledger.find, id) for id in unsure]
    return {record.id: record.status for record in records if record}


async def _prompt_context(run: Run) -> str:
    if run.prompt_context is None and run.app.prompt_context:
        try:
            run.prompt_context = str(await run.gate.host.call(run.app.prompt_context, run.user) or "")
        except Exception as error:
            log.exception("prompt_context raised an exception.")
            raise ModelError(f"prompt_context raised {type(error).__name__}. The log has the details.") from error
    return run.prompt_context or ""


def _coordinator_knows_more(app: App) -> bool:
    definition = app.catalog.definition(COORDINATOR)
    return bool(definition.instructions or definition.additional_instructions) or not _only_routes(app)


def _owner(run: Run, action: str) -> str:
    owner = run.app.catalog.owner(action, run.user)
    return owner if owner in run.app.catalog.targets(COORDINATOR, run.user) else ""


def _only_routes(app: App) -> bool:
    coordinator = app.catalog.agents[COORDINATOR]
    return app.replies == "specialist" and bool(coordinator.definition.handoff_to) and not coordinator.actions
