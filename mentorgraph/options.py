"""Finds mistakes in what `Mentor(...)` was given, before anything is built from it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver

from mentorgraph.catalog.entries import Catalog
from mentorgraph.embedding_router import EmbeddingRouter
from mentorgraph.errors import NEEDS_DATABASE, DefinitionError, suggest
from mentorgraph.graph.routing import ModelRouter
from mentorgraph.limits import Limits


def listed(items: Any, option: str) -> list[Any]:
    if isinstance(items, str | Mapping | BaseTool) or not isinstance(items, Iterable):
        raise DefinitionError(f"{option} must be a list, as in {option}=[{getattr(items, '__name__', '...')}].")
    return list(items)


def check_options(options: Mapping[str, Any]) -> None:
    kinds: dict[str, tuple[Any, str]] = {
        "instructions": (str, "text"),
        "prompt_context": (Callable, "a function of the user"),
        "find_user": (Callable, "a function of an id and a tenant"),
        "on_approval_request": (Callable, "a function of a Confirmation"),
        "on_event": (Callable, "a function of an event"),
        "enabled": (Callable, "a function of an action's name and a user"),
        "reply_check": (Callable, "a function of a sentence and the calls"),
        "checkpointer": (BaseCheckpointSaver, "a LangGraph checkpointer"),
        "router": (ModelRouter | EmbeddingRouter, "ModelRouter() or EmbeddingRouter()"),
        "limits": (Limits, "a Limits(...)"),
    }
    for name, (kind, wanted) in kinds.items():
        if options[name] is not None and not isinstance(options[name], kind):
            raise DefinitionError(f"{name} must be {wanted}, not {options[name]!r:.60}.")
    for name, taken in {
        "prompt_context": ["user"],
        "find_user": ["id", "tenant"],
        "on_approval_request": ["request"],
        "on_event": ["event"],
        "enabled": ["action", "user"],
        "reply_check": ["sentence", "calls"],
    }.items():
        if options[name] is not None and not accepts(options[name], taken):
            raise DefinitionError(f"{name} is called as {name}({', '.join(taken)}), and must take just that.")
    if inspect.iscoroutinefunction(options["reply_check"]):
        raise DefinitionError("reply_check runs between the chunks of a stream, so it cannot be async.")
    modes = ("specialist", "coordinator")
    if options["replies"] not in modes:
        raise DefinitionError(f"replies cannot be {options['replies']!r}. {suggest(str(options['replies']), modes)}")
    if options["replies"] == "coordinator" and isinstance(options["router"], EmbeddingRouter):
        raise DefinitionError('EmbeddingRouter skips the coordinator, so it cannot go with replies="coordinator".')
    if options["checkpointer"] is not None and options["database"] is None:
        raise DefinitionError(NEEDS_DATABASE)


def accepts(function: Callable[..., Any], arguments: list[str]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # some built-ins have no signature
        pass
    return True


def refuse_approvers(catalog: Catalog) -> None:
    if names := [action.name for action in catalog.actions.values() if action.approver_roles]:
        raise DefinitionError(
            f"{', '.join(names)} has approver_roles, so Mentor needs find_user=: a function from an id and a tenant "
            "to the requester's User, which is looked up afresh when the second person decides."
        )
