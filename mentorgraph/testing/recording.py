"""A stored conversation as a value, and as a file."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, ValidationError, model_validator

from mentorgraph.catalog.entries import ROUTER
from mentorgraph.drivers import ASYNC, SYNC, Driver, complete
from mentorgraph.errors import InvalidInput, MentorError
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.testing.reading import Reader
from mentorgraph.testing.redaction import Redact, redacted
from mentorgraph.testing.rules import Rules, rules_used
from mentorgraph.testing.transcript import Part, RecordedTurn
from mentorgraph.transcript.marks import (
    step_mark,
)
from mentorgraph.user import identifier

if TYPE_CHECKING:
    from mentorgraph.mentor import Mentor

VERSION = 1
_VERSION_KEY = "mentorgraph_recording"
_CARRIED = ("tools", "prompt")
_MAX_PROBLEMS = 5


class RecordingError(MentorError):
    """A recording cannot be made, read or written."""


class Recording(Part):
    """What was said, decided and run in one thread, and the rules that applied to it."""

    turns: list[RecordedTurn] = Field(min_length=1)
    rules: Rules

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

    @classmethod
    def from_thread(cls, mentor: "Mentor", thread_id: str, *, redact: Redact | None = None) -> Self:
        """Read a stored thread. It is the host's own tool, and checks no owner."""
        return complete(cls._read(SYNC, mentor._graph, thread_id)).redacted(redact)

    @classmethod
    async def afrom_thread(cls, mentor: "Mentor", thread_id: str, *, redact: Redact | None = None) -> Self:
        return (await cls._read(ASYNC, mentor._graph, thread_id)).redacted(redact)

    @classmethod
    async def _read(cls, io: Driver, graph: GuardedGraph, thread_id: str) -> Self:
        ledger = graph.app.ledger
        messages = await graph.stored_messages(io, identifier(thread_id, "A thread_id"), with_files=True)
        marks = [mark for mark in map(step_mark, messages) if mark.prompt]
        if not marks:
            raise RecordingError(
                f"Thread {thread_id!r} holds nothing that an agent said. Check its id, and the Mentor's database."
            )
        turns = Reader(await io.storage(ledger.of_thread, thread_id), marks[0].user).turns(messages)
        stored = await io.storage(ledger.rules, {mark.rules or "" for mark in marks})
        if any(mark.rules not in stored for mark in marks):
            raise RecordingError(
                f"The ledger lacks the rules under which thread {thread_id!r} ran. Give Mentor that run's database."
            )
        return cls(
            turns=turns, rules=rules_used(turns, {(m.agent, m.rules or ""): stored[m.rules or ""] for m in marks})
        )

    def redacted(self, redact: Redact | None) -> Self:
        """A copy in which `redact` has rewritten each message, argument, result, reason and user."""
        if redact is None:
            return self
        if not callable(redact):
            raise InvalidInput(f"redact must be a function from text to text, not a {type(redact).__name__}.")
        data = self.model_dump(exclude_defaults=True)
        return self._validated({**data, "turns": redacted(data["turns"], redact)}, "The redacted recording")

    def save(self, path: str | os.PathLike[str], *, redact: Redact | None = None) -> None:
        """Write indented JSON, and make the folder if need be."""
        data = self.redacted(redact).model_dump(exclude_defaults=True)
        for step, key, before in _carried(data):
            if step.get(key) == before:
                step.pop(key, None)
        text = json.dumps({_VERSION_KEY: VERSION, **data}, indent=2, ensure_ascii=False)
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(f"{text}\n".encode(errors="backslashreplace"))
        except OSError as error:
            raise RecordingError(f"{path} cannot be written: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote."""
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


def as_recording(given: "Recording | str | os.PathLike[str]") -> Recording:
    if not isinstance(given, Recording | str | os.PathLike):
        raise InvalidInput(f"The first argument must be a Recording or its file's path, not a {type(given).__name__}.")
    return given if isinstance(given, Recording) else Recording.load(given)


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
