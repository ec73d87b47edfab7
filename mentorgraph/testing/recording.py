"""A stored conversation as a value, and as a file."""

import copy
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, cast

from langgraph.checkpoint.base import BaseCheckpointSaver
from pydantic import Field, ValidationError, model_validator

from mentorgraph.catalog.entries import ROUTER
from mentorgraph.concurrency.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import InvalidInput, MentorError
from mentorgraph.graph.attachments import Attachments
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.graph.hosts.parent_turns import Saver, with_kept_turns
from mentorgraph.hosting.interrupts import as_question, pauses_at
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.testing.random_ids import RandomIds
from mentorgraph.testing.reading import Reader
from mentorgraph.testing.redaction import Redact, redacted
from mentorgraph.testing.renaming import renamed
from mentorgraph.testing.rules import Rules, rules_used
from mentorgraph.testing.schema import Part, RecordedTurn
from mentorgraph.transcript.marks import step_mark
from mentorgraph.transcript.turn import current_turn
from mentorgraph.user import identifier

VERSION = 2
"""Format 2 only adds keys, so one schema reads both."""
_VERSION_KEY = "mentorgraph_recording"
_CARRIED = ("tools", "prompt")
_MAX_PROBLEMS = 5


class RecordingError(MentorError):
    """A recording or a snapshot of rules cannot be made, read or written."""


class Recording(Part):
    """What was said, decided and run in one thread, and the rules that applied to it."""

    turns: list[RecordedTurn] = Field(min_length=1)
    rules: Rules
    prompts: dict[str, list[str]] = Field(default_factory=dict)
    """The lines of each agent's prompt, by the hash that its steps name."""
    is_redacted: bool = False

    @model_validator(mode="after")
    def _has_its_agents_rules(self) -> Self:
        """Without them, a weakened rule would pass unseen."""
        spoke = {step.agent for turn in self.turns for step in turn.steps if step.tries}
        for name in spoke - {ROUTER, *self.rules.agents}:
            raise ValueError(f'a step names the agent {name!r}, which "rules" lacks')
        return self

    def __repr__(self) -> str:
        return f"Recording({len(self.turns)} turns, from {self.turns[0].text[:40]!r})"

    __str__ = __repr__

    @staticmethod
    def from_thread(
        mentor: Mentor, thread_id: str, *, redact: Redact | None = None, checkpointer: Saver | None = None
    ) -> "Recording":
        """Read a stored thread. It is the host's own tool, and checks no owner.

        Args:
            mentor: The app, on the database that the thread ran with.
            thread_id: The thread.
            redact: Rewrites each text, as in `redacted`.
            checkpointer: The parent graph's, if the thread is one of those.

        Raises:
            RecordingError: No agent has spoken in that thread, or the database is another one.
        """
        return complete(read_thread(SYNC, _graph_on(mentor, checkpointer), thread_id)).redacted(redact)

    @staticmethod
    async def afrom_thread(
        mentor: Mentor, thread_id: str, *, redact: Redact | None = None, checkpointer: Saver | None = None
    ) -> "Recording":
        """The async twin of `from_thread`."""
        return (await read_thread(ASYNC, _graph_on(mentor, checkpointer), thread_id)).redacted(redact)

    def redacted(self, redact: Redact | None) -> Self:
        """A copy in which each message, argument, result, preview, reason and user is rewritten.

        Args:
            redact: A function from text to text. People whose ids it would merge get a number each.

        Raises:
            InvalidInput: It gives something other than text.
        """
        if redact is None:
            return self
        data = self.model_dump(exclude_defaults=True)
        changes = {"turns": redacted(data["turns"], redact), "is_redacted": True}
        return self._validated({**data, **changes}, "The redacted recording")

    def renamed(self, renames: Mapping[str, str]) -> Self:
        """A copy with new names.

        Args:
            renames: New names of actions, agents and teams by their old ones, and of arguments as "action.argument".
        """
        return self._validated(renamed(self.model_dump(exclude_defaults=True), renames), "The renamed recording")

    def prompt_texts(self) -> dict[str, str]:
        """Each prompt by its hash."""
        return {hash: "\n".join(lines) for hash, lines in self.prompts.items()}

    def save(self, path: str | os.PathLike[str], *, redact: Redact | None = None) -> None:
        """Write indented JSON.

        Args:
            path: The file. Its folder is made if need be.
            redact: Rewrites each text, as in `redacted`.

        Raises:
            RecordingError: The file cannot be written.
        """
        data = self.redacted(redact).model_dump(exclude_defaults=True)
        for step, key, before in _carried(data):
            if step.get(key) == before:
                step.pop(key, None)
        write_file(path, json.dumps({_VERSION_KEY: VERSION, **data}, indent=2, ensure_ascii=False) + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote, in this version or an earlier one.

        Raises:
            RecordingError: It is missing, cut off, wrongly edited or of a newer format.
        """
        data = _read_json(path)
        if not isinstance(data, dict) or _VERSION_KEY not in data:
            raise RecordingError(f'{path} is not a recording: it has no "{_VERSION_KEY}". Make one with save().')
        version = data.pop(_VERSION_KEY)
        if type(version) is not int or version < 1:
            raise RecordingError(f'{path}: "{_VERSION_KEY}" must be the format\'s number, not {version!r:.40}.')
        if version > VERSION:
            raise RecordingError(f"{path} has format {version}, and this version reads {VERSION}. Upgrade mentorgraph.")
        cls._validated(data, path)
        for step, key, before in _carried(data):
            step.setdefault(key, before)
        return cls._validated(data, path)

    @classmethod
    def _validated(cls, data: Any, source: object) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problems = [f"  {_path(e['loc'])}: {e['msg']}" for e in error.errors()[:_MAX_PROBLEMS]]
            raise RecordingError("\n".join([f"{source} is not a valid recording:", *problems])) from None


async def read_thread(io: Driver, graph: GuardedGraph, thread_id: str) -> Recording:
    ledger, saver = graph.app.ledger, Checkpointer.for_run(cast(Saver, graph.checkpointer), None, is_for_chat=False)
    state = await graph.stored_messages(io, identifier(thread_id, "A thread_id"))
    messages = await with_kept_turns(io, saver, thread_id, state)
    messages = await Attachments(io, ledger.database, thread_id).put_back(messages)
    marks = [mark for mark in map(step_mark, messages) if mark.prompt]
    if not marks:
        raise RecordingError(
            f"Thread {thread_id!r} holds nothing that an agent said. Check its id, and the Mentor's database. "
            "For a parent graph's thread, give that graph's checkpointer."
        )
    head = await io.either(
        saver.get_tuple, saver.aget_tuple, {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
    )
    waiting = filter(None, (as_question(pause, current_turn(messages), thread_id) for pause in pauses_at(head)))
    questions = {question.call_id: [question] for question in waiting}
    records = await io.storage(ledger.of_thread, thread_id)
    turns = Reader(records, RandomIds(thread_id), marks[0].user, questions).turns(messages)
    stored = await io.storage(ledger.rules, {mark.rules or "" for mark in marks})
    if any(mark.rules not in stored for mark in marks):
        raise RecordingError(
            f"The ledger lacks the rules under which thread {thread_id!r} ran. Give Mentor that run's database."
        )
    versions = {(mark.agent, mark.rules or ""): stored[mark.rules or ""] for mark in marks}
    texts = {mark.prompt or "": stored[mark.rules or ""].get("prompt") for mark in marks}
    prompts = {hash: text.split("\n") for hash, text in texts.items() if text}
    return Recording(turns=turns, rules=rules_used(turns, versions), prompts=prompts)


def _graph_on(mentor: Mentor, checkpointer: Saver | None) -> GuardedGraph:
    require_mentor(mentor, "A recording")
    if not isinstance(checkpointer, BaseCheckpointSaver | None):
        raise InvalidInput(f"checkpointer must be one, as in parent.checkpointer, not a {type(checkpointer).__name__}.")
    graph = copy.copy(mentor._graph)
    graph.checkpointer = checkpointer or graph.checkpointer
    return graph


def as_recording(given: "Recording | str | os.PathLike[str]") -> Recording:
    if not isinstance(given, Recording | str | os.PathLike):
        raise InvalidInput(f"The first argument must be a Recording or its file's path, not a {type(given).__name__}.")
    return given if isinstance(given, Recording) else Recording.load(given)


def write_file(path: str | os.PathLike[str], text: str) -> None:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise RecordingError(f"{path} cannot be written: {error.strerror}.") from error


def _carried(data: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """A file gives an agent's tools and prompt only where they change. This yields each with its last value."""
    last: dict[tuple[str | None, str], Any] = {}
    for step in (step for turn in data["turns"] for step in turn.get("steps", ()) if step.get("tries", 1)):
        for key in _CARRIED:
            before = last.get((step.get("agent"), key))
            last[step.get("agent"), key] = step.get(key, before)
            yield step, key, before


def _read_json(path: str | os.PathLike[str]) -> Any:
    try:
        return json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise RecordingError(f"{path} cannot be read: {error.strerror}.") from error
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(error.doc.rstrip()) or not error.doc.rstrip().endswith("}")
        cause = "is cut off, or is not JSON" if is_cut else "is not valid JSON"
        raise RecordingError(f"{path} {cause}. {error}. Restore the file, or record it again.") from None
    except UnicodeDecodeError as error:
        raise RecordingError(f"{path} is cut off, or is not UTF-8: {error.reason} at byte {error.start}.") from None
    except (ValueError, RecursionError) as error:
        raise RecordingError(f"{path} is not valid JSON: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"the key {key!r:.60} comes twice in one object")
        data[key] = value
    return data


def _path(location: tuple[int | str, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".") or "recording"
