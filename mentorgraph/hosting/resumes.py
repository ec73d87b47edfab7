"""Turns a resume value into decisions in the ledger. No node ever sees one, so none can be kept or repeated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt

from mentorgraph.catalog.arguments import BadArguments, SchemaArguments
from mentorgraph.errors import InvalidInput, StaleConfirmation
from mentorgraph.gate.decisions import Decision, from_json, stale
from mentorgraph.gate.gate import Gate
from mentorgraph.hosting.interrupts import confirmation_ids, pauses_at
from mentorgraph.text import json_length, storable


@dataclass(frozen=True)
class Decisions:
    """A chat's resume value. As no JSON can imitate it, it can name a second person."""

    decisions: Sequence[Decision]
    are_stored: bool = False
    """Whether the ledger has them already, along with decisions on other threads."""


@dataclass(frozen=True)
class Answer:
    """A chat's answer to the question `id`."""

    id: str
    value: Any


async def take_resume(gate: Gate, saver: BaseCheckpointSaver[Any], resume: Any, checkpoint_id: str | None) -> Any:
    """Where the graph has a thread of its own. An answer to a read's question is given back, for LangGraph.

    Gives True if the thread is paused on the decided calls or on a question, and False if a crash or a fork lost that.
    """
    latest = await _pauses(gate, saver, None)
    pauses = await _pauses(gate, saver, checkpoint_id) if checkpoint_id else latest
    questions = [pause for pause in pauses if not confirmation_ids(pause)]
    names_a_confirmation = isinstance(resume, Decisions) or _keyed_by_confirmation(gate, resume)
    if isinstance(resume, Answer) or (questions and not names_a_confirmation):
        return _answer(gate, questions, resume)

    decided = resume.decisions if isinstance(resume, Decisions) else _decisions(gate, resume, pauses)
    ids = {decision.confirmation_id for decision in decided}
    if checkpoint_id and not any(ids.intersection(confirmation_ids(pause)) for pause in pauses):
        raise stale()
    waiting = {record.confirmation_id for record in gate.pending}
    if isinstance(resume, Decisions) and resume.are_stored:
        if not (stored := {record.id for record in gate.records.values() if record.confirmation_id in ids}):
            raise stale()  # another run has carried them out
        gate.decided, waiting = stored, waiting | ids
    else:
        await gate.decide(decided)
    return any(not (asked := confirmation_ids(pause)) or waiting.intersection(asked) for pause in latest)


async def take_parents_resume(gate: Gate, saver: BaseCheckpointSaver[Any], configurable: Mapping[str, Any]) -> None:
    """In a parent graph only a keyed decision counts.

    A parent keeps a bare value for its whole step, and offers it again on each later run, so a stranger's "approve"
    would count on the owner's next one. A keyed value is only ever in the config of the run that it came with.
    """
    if not gate.pending:
        return
    keyed = keyed_resume(configurable)
    pauses = await _pauses(gate, saver, configurable.get("checkpoint_map", {}).get(""))
    ours = [pause for pause in pauses if confirmation_ids(pause)]
    has_bare_value = bool(ours) and _drop_bare_values()
    if _keyed_by_confirmation(gate, keyed) or any(pause.id in keyed for pause in ours):
        others = {pause.id for pause in pauses if not confirmation_ids(pause)}
        await gate.decide(_decisions(gate, {key: keyed[key] for key in keyed if key not in others}, ours))
    elif ours and keyed and not any(pause.id in keyed for pause in pauses):
        raise stale()
    elif has_bare_value and not keyed:
        raise InvalidInput(
            "In a parent graph or a LangChain agent, a decision must be keyed by its interrupt's id: "
            'Command(resume={interrupt.id: {"type": "approve"}}). A bare one came with this run or an earlier one, '
            "and the call is still pending."
        )


def keyed_resume(configurable: Mapping[str, Any]) -> dict[str, Any]:
    """The resume values that came with this run, by the id of their interrupt."""
    return next(filter(_is_keyed, configurable.values()), {})


async def questions_answered(
    gate: Gate, saver: BaseCheckpointSaver[Any], namespace: str, keyed: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """A read's answers so far, if `keyed` holds its next one. Of its earlier questions, LangGraph keeps only those."""
    config: RunnableConfig = {"configurable": {"thread_id": gate.thread_id, "checkpoint_ns": namespace}}
    stored = await gate.io.either(saver.get_tuple, saver.aget_tuple, config)
    pause = next((pause for pause in pauses_at(stored) if pause.id in keyed and not confirmation_ids(pause)), None)
    if stored is None or pause is None:
        return []
    resumes = (value for _, channel, value in stored.pending_writes or () if channel == RESUME)
    earlier = max((value for value in resumes if isinstance(value, list)), key=len, default=[])
    schema = {"schema": pause.response_schema} if isinstance(pause.response_schema, dict) else {}
    return [*({"answer": one} for one in earlier), {"question": pause.value, **schema, "answer": keyed[pause.id]}]


def _decisions(gate: Gate, resume: Any, pauses: Sequence[Interrupt]) -> list[Decision]:
    """A value is for an interrupt's calls, or for the one confirmation whose id is its key."""
    pending = {record.confirmation_id or "": record for record in gate.pending}
    if not pending:
        raise stale()
    if _is_bare(resume):
        first = next(iter(pending))
        shown = next((ids for ids in map(confirmation_ids, pauses) if ids[:1] == [first]), [first])
        given = [(shown, resume)]
    else:
        by_key = {id: [id] for id in pending} | {pause.id: confirmation_ids(pause) for pause in pauses}
        given = [(by_key.get(key, []), value) for key, value in resume.items()]
    decided = []
    for ids, value in given:
        for id, one in _paired(ids, value):
            if id not in pending:
                raise stale()
            decided.append(from_json(one, gate.user, id, pending[id].action))
    return decided


def _paired(ids: list[str], value: Any) -> list[tuple[str, Any]]:
    """One decision is for the first call alone, so that a page which shows one call never approves thirty."""
    is_list = isinstance(value, Mapping) and "type" not in value and isinstance(value.get("decisions"), list)
    given = value["decisions"] if is_list else [value]
    if not ids:
        raise stale()
    if len(given) not in (1, len(ids)):
        each = f", or one for each of the {len(ids)} calls" if ids[1:] else ""
        raise InvalidInput(f'"decisions" must hold one, for the first call{each}, and not {len(given)}.')
    return list(zip(ids, given, strict=False))


def _answer(gate: Gate, questions: Sequence[Interrupt], resume: Any) -> dict[str, Any]:
    """Checked here, as LangGraph stores an answer before the read sees it."""
    if isinstance(resume, Answer):
        resume = {resume.id: resume.value}
    elif not _is_keyed(resume):
        resume = {questions[0].id: resume}
    question = next((question for question in questions if question.id in resume), None)
    if question is None:
        raise StaleConfirmation("That question is not waiting on this thread: it was answered, or set aside.")
    value, limit = resume[question.id], gate.policy.limits.argument_chars
    if json_length(value) > limit or storable(value) != value:
        raise InvalidInput(f"An answer must be valid JSON of at most {limit:,} characters.")
    if isinstance(schema := question.response_schema, dict):
        try:
            SchemaArguments({"properties": {"answer": schema}, "$defs": schema.get("$defs", {})}).validate(
                {"answer": value}
            )
        except BadArguments as error:
            raise InvalidInput(f"The answer does not fit the question ({error}).") from None
    return {question.id: value}


async def _pauses(gate: Gate, saver: BaseCheckpointSaver[Any], checkpoint_id: str | None) -> list[Interrupt]:
    """The interrupts that a checkpoint of the outermost graph is waiting on."""
    config: RunnableConfig = {"configurable": {"thread_id": gate.thread_id, "checkpoint_ns": ""}}
    config["configurable"].update({"checkpoint_id": checkpoint_id} if checkpoint_id else {})
    return pauses_at(await gate.io.either(saver.get_tuple, saver.aget_tuple, config))


def _drop_bare_values() -> bool:
    """Take what the parent's task holds for an `interrupt()`, so that no read's question gets it for an answer."""
    taken = False
    try:
        while True:
            interrupt(None)
            taken = True
    except GraphInterrupt:
        return taken


def _keyed_by_confirmation(gate: Gate, resume: Any) -> bool:
    return isinstance(resume, dict) and any(record.confirmation_id in resume for record in gate.pending)


def _is_bare(resume: Any) -> bool:
    """Whether it has no keys. Decisions under malformed ids count as keyed, and so are stale."""
    if not (isinstance(resume, dict) and resume) or "type" in resume or "decisions" in resume:
        return True
    return not (_is_keyed(resume) or all(isinstance(value, dict) for value in resume.values()))


def _is_keyed(resume: Any) -> bool:
    return isinstance(resume, dict) and bool(resume) and all(isinstance(k, str) and len(k) == 32 for k in resume)
