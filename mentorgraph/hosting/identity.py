"""Who a run acts for. Never taken from state, messages, resume values or JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AnyMessage

from mentorgraph.errors import AccessDenied
from mentorgraph.storage.leases import foreign_thread
from mentorgraph.transcript.marks import (
    step_mark,
)
from mentorgraph.user import User, load_user, person


def identify(context: Any, configurable: Mapping[str, Any]) -> User | None:
    if isinstance(context, User):
        raise AccessDenied('Give the user as context={"user": user}.')
    given = _entry(context, "user")
    if isinstance(given, User):
        return given
    # A LangGraph server puts an object here. What a client sends is JSON, which has no attributes.
    account: Any = configurable.get("langgraph_auth_user")
    if getattr(account, "identity", None) and getattr(account, "is_authenticated", True):
        return _user_of(account)
    if given is not None and not is_on_server(configurable):
        # Taking it for an anonymous visitor would let all such callers into each other's threads.
        raise AccessDenied(f'context["user"] must be a mentorgraph.User or None, not a {type(given).__name__}.')
    return None


def is_on_server(configurable: Mapping[str, Any]) -> bool:
    return "graph_id" in configurable or "langgraph_auth_user" in configurable


def check_transcript(messages: Sequence[AnyMessage], user: User | None, thread_id: str) -> None:
    """For checkpoints that have outlived the ledger's note of their owner. A mark can deny, but never grant."""
    first = next((mark for mark in map(step_mark, messages) if mark.prompt), None)
    if first and person(load_user(first.user)) != person(user):
        raise foreign_thread(thread_id, person(user))


def _user_of(account: Any) -> User:
    """What the server's auth handler returned. An empty `roles` means none, whatever its `permissions` are."""
    roles = _entry(account, "roles")
    return User(
        account.identity,
        (_entry(account, "permissions") or ()) if roles is None else roles,
        name=_entry(account, "display_name"),
        tenant=_entry(account, "tenant"),
        data=account,
    )


def _entry(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
