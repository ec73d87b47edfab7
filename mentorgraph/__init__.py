"""Let an app's users get work done by chat, safely."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mentorgraph.errors import (
    AccessDenied,
    ActionError,
    ApprovalPending,
    DefinitionError,
    InvalidInput,
    LimitReached,
    MentorError,
    ModelError,
    StaleConfirmation,
    StorageError,
    ThreadBusy,
)
from mentorgraph.limits import Limits
from mentorgraph.reply import Confirmation, Reply
from mentorgraph.user import User

if TYPE_CHECKING:
    from mentorgraph.catalog.calls import CallContext, Confirm
    from mentorgraph.catalog.decorators import action, agent
    from mentorgraph.catalog.files import load_agents
    from mentorgraph.catalog.services import Injected, per_call
    from mentorgraph.catalog.teams import Member, team
    from mentorgraph.chat import Chat
    from mentorgraph.embedding_router import EmbeddingRouter
    from mentorgraph.graph.routing import ModelRouter
    from mentorgraph.mentor import Mentor
    from mentorgraph.storage.audit import AuditRecord
    from mentorgraph.storage.threads import Thread
    from mentorgraph.transcript.composing import user_message

# Imported on first use, so that the command line and the pytest plugin start without LangGraph.
_HOMES = {
    "AuditRecord": "storage.audit",
    "CallContext": "catalog.calls",
    "Chat": "chat",
    "Confirm": "catalog.calls",
    "EmbeddingRouter": "embedding_router",
    "Injected": "catalog.services",
    "Member": "catalog.teams",
    "Mentor": "mentor",
    "ModelRouter": "graph.routing",
    "Thread": "storage.threads",
    "action": "catalog.decorators",
    "agent": "catalog.decorators",
    "load_agents": "catalog.files",
    "per_call": "catalog.services",
    "team": "catalog.teams",
    "user_message": "transcript.composing",
}

__all__ = [
    "AccessDenied",
    "ActionError",
    "ApprovalPending",
    "AuditRecord",
    "CallContext",
    "Chat",
    "Confirm",
    "Confirmation",
    "DefinitionError",
    "EmbeddingRouter",
    "Injected",
    "InvalidInput",
    "LimitReached",
    "Limits",
    "Member",
    "Mentor",
    "MentorError",
    "ModelError",
    "ModelRouter",
    "Reply",
    "StaleConfirmation",
    "StorageError",
    "Thread",
    "ThreadBusy",
    "User",
    "action",
    "agent",
    "load_agents",
    "per_call",
    "team",
    "user_message",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'mentorgraph' has no attribute {name!r}")
        return getattr(import_module(f"mentorgraph.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
