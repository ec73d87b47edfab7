"""Finds lines that are valid YAML, but almost surely do not mean what their writer meant."""

import re
from collections.abc import Iterator

from mentorgraph.catalog.files.fields import one_of
from mentorgraph.catalog.files.reading import Node

_PROSE = ("description", "instructions", "additionalInstructions", "examples")
_LISTS_OF_NAMES = ("requiredRoles", "handoffTo", "tools")
_NAMES = (*_LISTS_OF_NAMES, "name", "model", "id", "modelId", "stopSequences", "enum", "enumValues")
_NEVER_READ = ("metadata", "connection", "parameters", "inputs", "inputSchema", "template")

_CUT_BY_A_COMMENT = re.compile(r"\s*(#[^\s#]\S*)")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\(\w+\)|\$[A-Z_][A-Z\d_]+|\{\{[^}]*\}\}|%\w+%|Env\.\w+")
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb"
_INVISIBLE = re.compile("[\u00a0\u00ad\u200b\u202f\ufeff]")
_BULLETS = "-\u2013\u2014\u2022"


def misreadings(node: Node, path: tuple[str, ...] = ()) -> Iterator[tuple[int, str, str]]:
    """For each, its line, its dotted keys, and the cause with its fix."""
    if isinstance(node.value, dict):
        for key, inner in node.value.items():
            if not one_of(key, _NEVER_READ):
                yield from misreadings(inner, (*path, f"{key:.60}"))
    elif isinstance(node.value, list):
        for inner in node.value:
            yield from misreadings(inner, path)
    elif path and (cause := misreading(node, path[-1])):
        yield node.line, ".".join(path), cause


def misreading(node: Node, key: str) -> str | None:
    """Why a value under this key would be misread, with its fix."""
    text, is_prose, is_name = str(node.value or ""), one_of(key, _PROSE), one_of(key, _NAMES)
    if (is_prose and _VARIABLE.fullmatch(text)) or (is_name and _VARIABLE.match(text)):
        return f"{text:.60} is not filled in. Write =Env.NAME, and pass the value to load_agents in env={{...}}."
    if not node.is_unquoted:
        return None
    if is_prose and (comment := _CUT_BY_A_COMMENT.match(node.after)):
        return (
            f"the text ends at {comment[1]}, as # starts a comment. Put the text in quotes, "
            "or put a space after the # if it is a comment."
        )
    if is_name and text != text.strip(_CURLY_QUOTES):
        return f"the curly quotes would be part of {text:.60}. Use straight quotes, or none."
    if is_name and key != "name" and _INVISIBLE.search(text):
        return f"{text!r:.60} holds a no-break space or an invisible character. Type it again."
    is_list_of_names = one_of(key, _LISTS_OF_NAMES)
    if (is_list_of_names or key == "examples") and text.startswith(tuple(_BULLETS)):
        return f"{text!r:.60} is read as one text, not as a list. Start each entry with a plain - and a space."
    if (is_list_of_names and node.spans_lines) or (key == "examples" and node.spans_lines and " -" in text):
        return f"these lines are read as one entry, {text!r:.60}. Start each with - and a space, and line them up."
    if is_list_of_names and re.search("[,;|] ", text):
        return "write several names as a list, as in [First, Second]. If this is one name, put it in quotes."
    return None
