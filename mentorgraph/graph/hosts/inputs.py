"""Reads what a caller gives the graph: its config, and its messages."""

import secrets
from collections.abc import Mapping
from typing import Any, cast

from langchain_core.messages import AnyMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config

from mentorgraph.errors import InvalidInput
from mentorgraph.graph.app import App
from mentorgraph.graph.hosts.enclosures import check_enclosures
from mentorgraph.text import is_storable

COORDINATES = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


def read_configurable(*configs: RunnableConfig | None) -> dict[str, Any]:
    """What LangGraph will see: flat keys count, and so does an inherited config unless a thread is named."""
    given: dict[str, Any] = {}
    for config in configs:
        given.update((config or {}).get("configurable") or {})
        given.update({k: v for k, v in (config or {}).items() if k in COORDINATES and v is not None})
    names_a_place = any(given.get(key) for key in COORDINATES)
    return given if names_a_place else {**ensure_config()["configurable"], **given}


def read_messages(input: Any, app: App, *, is_history: bool) -> list[AnyMessage]:
    """The input's messages, each with an id. A parent passes its whole history, of which only the end is new."""
    given = input.get("messages") if isinstance(input, Mapping) else getattr(input, "messages", None)
    if given is None:
        raise InvalidInput('The input must be {"messages": [("user", "...")]}, or a Command.')
    try:
        converted = convert_to_messages(given if isinstance(given, list) else [given])
    except (ValueError, NotImplementedError, KeyError, TypeError) as error:
        raise InvalidInput(f"The input's messages are malformed: {error!s:.300}") from None
    messages = [m if m.id else m.model_copy(update={"id": secrets.token_hex(8)}) for m in converted]
    limits, said = app.limits, [message for message in messages if message.type == "human"]
    for message in said[-1:] if is_history else said:
        text = message.text
        if len(text) > limits.message_chars:
            raise InvalidInput(f"The message has {len(text):,} characters, and the limit is {limits.message_chars:,}.")
        if not text.strip() and (isinstance(message.content, str) or not message.content):
            raise InvalidInput("The message is empty.")
        if not is_storable(text):
            raise InvalidInput("The message is not valid Unicode: it holds half of a surrogate pair.")
        check_enclosures(cast(AnyMessage, message), limits, app.catalog)
    return cast(list[AnyMessage], messages)
