"""Recognises a tool call that a model wrote as text. Such a call is never run, and never shown."""

import re
from collections.abc import Container

_MARKUP = re.compile(r"<\|?/?(?:tool_calls?|function_calls?|python_tag)\b|\[TOOL_CALLS\]|<function=|<invoke name=")
_NAMED = re.compile(
    r"""["']?\b(?:name|tool|tool_name|function|specialist)["']\s*:\s*["'](?:functions\.)?([\w.-]+)["']"""
)
_AS_KEY_OR_CODE = re.compile(r"""(?<![\w-])([\w-]++)(?:["']?:?\s{0,3}\{\s*["']|\((?!s?\)))""")
_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args|request)["']\s*:""")
_STARTS_AS_JSON = re.compile(r"\s*(?:```\w*\s*)?\[?\s*\{")


def written_call(text: str, tools: Container[str], *, is_start: bool) -> str | None:
    """The name of the tool, or "a tool" if it is not one of the app's. None if the text holds no call.

    Args:
        text: A sentence, or a whole block of JSON or code.
        tools: The names of the app's tools.
        is_start: Whether the answer starts with this text. Later on, an unknown name may be a sample of code.
    """
    if not any(mark in text for mark in "{(<["):
        return None
    named = _NAMED.findall(text)
    if known := [name for name in (*named, *_AS_KEY_OR_CODE.findall(text)) if name in tools]:
        return str(known[0])
    has_shape_of_call = named and is_start and _STARTS_AS_JSON.match(text) and _ARGUMENTS.search(text)
    return "a tool" if has_shape_of_call or _MARKUP.search(text) else None
