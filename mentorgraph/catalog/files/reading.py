"""Reads a YAML file into text, lists and maps that know their lines.

The tree is built from the parser's events. So no tag ever constructs an object, limits hold before the work is done,
and `no` or `1.10` stays text until the field that receives it asks for something else.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources.abc import Traversable
from typing import Any

import yaml

from mentorgraph.catalog.files.finding import unreadable
from mentorgraph.errors import DefinitionError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 40

# PyYAML has its fast parser only where it was built with libyaml.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_PLAIN_TAGS = {None, "!", *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "map", "seq"))}
_NULLS = {"", "~", "null", "Null", "NULL"}
_MERGE = "<<"
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it."
_QUOTE = "Put text in quotes if it has ': ' in it, or starts with a sign such as { [ * & ! % @ `."


@dataclass
class Node:
    """A value in a file. In a map, its line is that of its key."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    is_unquoted: bool = False
    spans_lines: bool = False
    after: str = ""
    """What follows unquoted text on its last line."""

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def locate(self, path: Iterable[str | int]) -> tuple[int, str]:
        """The line and the dotted keys of as much of a path as exists. A number also counts into a map."""
        node, keys = self, []
        for step in path:
            inner = node.value
            if isinstance(inner, dict):
                key = node._keys[step] if isinstance(step, int) and step < len(inner) else step
                if key in inner:
                    node = inner[str(key)]
                    keys.append(f"{key:.60}")
            elif isinstance(inner, list) and isinstance(step, int):
                node = inner[step]
        return node.line, ".".join(keys)

    @cached_property
    def _keys(self) -> list[str]:
        return list(self.value) if isinstance(self.value, dict) else []


def read_documents(
    file: Traversable,
    mistakes: list[str],
    if_empty: str = "Give it a name and a description",
    if_repeated: str = "put a line of --- between two agents",
) -> list[Node]:
    """The file's documents. A repeated key is added to `mistakes`; what stops the reading is raised."""
    data = _read_bytes(file)
    try:
        documents = list(_Tree(data, str(file), mistakes, if_repeated).documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        is_fence = b"".join(data.splitlines()[line - 1 : line]).startswith(b"```")
        problem = "this is a Markdown fence. Remove the ``` lines." if is_fence else _syntax_problem(error)
        raise DefinitionError(f"{file}:{line}: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise DefinitionError(
            f"{file}:{line}: unreadable text ({error.reason}). Save the file as UTF-8, with no control characters."
        ) from None
    if not documents:
        raise DefinitionError(f"{file}:1: the file is empty. {if_empty}, or delete it.")
    return documents


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    # The parser looks ahead, and so can meet its own limit before ours.
    if "nesting depth" in str(error.problem):
        return _TOO_DEEP
    begun = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
    return (
        f"not valid YAML: {error.problem}{begun}. "
        f"Use plain spaces, not tabs or no-break spaces, and line up the keys of one level. {_QUOTE}"
    )


def _read_bytes(file: Traversable) -> bytes:
    if not file.is_file():
        raise DefinitionError(f"{file}: not a file. If it is a broken link, mend or delete it.")
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise unreadable(file, error) from error
    if len(data) > MAX_BYTES:
        raise DefinitionError(f"{file}:1: the file is larger than 1 MB. Shorten it, or split it into several.")
    return data


class _Tree:
    def __init__(self, data: bytes, file: str, mistakes: list[str], if_repeated: str) -> None:
        self._if_repeated = if_repeated
        self._events, self._file, self._mistakes = yaml.parse(data, _LOADER), file, mistakes
        encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        self._lines = _LINE_BREAK.split(data.decode(encoding, "replace"))
        self._anchors: dict[str, Node] = {}
        self._values = self._copied_characters = 0

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                if (document := self._node(next(self._events), 0)).value is not None:
                    yield document

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"*{event.anchor:.60} refers to no finished &anchor above it. {_QUOTE}")
            self._count_copy(self._anchors[event.anchor], line, depth)
            return replace(self._anchors[event.anchor], line=line)
        self._count(line, depth)
        if event.tag not in _PLAIN_TAGS:
            raise self._error(line, f"the tag {event.tag!r:.80} is not allowed. Remove it, or put the text in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            node = self._text(event, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node([self._node(inner, depth + 1) for inner in self._until_end()], line)
        else:
            node = Node(self._map(depth + 1), line)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _text(self, event: Any, line: int) -> Node:
        if event.style:
            return Node(event.value, line)
        end = event.end_mark
        after = "".join(text[end.column : end.column + 60] for text in self._lines[end.line : end.line + 1])
        value = None if event.implicit[0] and event.value in _NULLS else event.value
        return Node(value, line, is_unquoted=True, spans_lines=end.line + 1 > line, after=after)

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _map(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for event in self._until_end():
            key = self._node(event, depth)
            name = event.value if isinstance(event, yaml.ScalarEvent) else key.value
            if not isinstance(name, str):
                raise self._error(key.line, "a key must be text. Put text such as {{name}} in quotes.")
            entry = self._node(next(self._events), depth)
            entry.line = key.line
            if (first := entries.setdefault(name, entry)) is not entry:
                self._mistakes.append(
                    f"{self._file}:{key.line}: {name!r:.60} is already on line {first.line}. Keep one of them, "
                    f"and {self._if_repeated}."
                )
        return {**self._merged(entries.pop(_MERGE)), **entries} if _MERGE in entries else entries

    def _merged(self, node: Node) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for source in reversed(node.value) if isinstance(node.value, list) else [node]:
            if not isinstance(source.value, dict):
                raise self._error(node.line, "<< takes a map, or a list of maps, as in <<: *defaults.")
            merged.update(source.value)
        return merged

    def _count_copy(self, node: Node, line: int, depth: int) -> None:
        """An alias costs what it would if it were written out."""
        self._count(line, depth)
        if isinstance(node.value, str):
            self._copied_characters += len(node.value)
        elif isinstance(node.value, dict):
            self._copied_characters += sum(map(len, node.value))
            for inner in node.value.values():
                self._count_copy(inner, line, depth + 1)
        else:
            for inner in node.value or ():
                self._count_copy(inner, line, depth + 1)
        if self._copied_characters > MAX_BYTES:
            raise self._error(line, "the aliases repeat more than 1 MB of text. Use fewer of them.")

    def _count(self, line: int, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP)
        if self._values > MAX_VALUES:
            raise self._error(line, f"more than {MAX_VALUES:,} values, with aliases written out. Split the file.")

    def _error(self, line: int, problem: str) -> DefinitionError:
        return DefinitionError(f"{self._file}:{line}: {problem}")
