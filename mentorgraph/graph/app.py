"""What all runs of one app's graph have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from mentorgraph.catalog.entries import Catalog
from mentorgraph.gate.policy import Policy
from mentorgraph.limits import Limits
from mentorgraph.llm.briefings import Briefings
from mentorgraph.llm.reply_check import AppCheck
from mentorgraph.storage.ledger import Ledger
from mentorgraph.user import User


@dataclass(frozen=True, kw_only=True)
class App:
    policy: Policy
    briefings: Briefings
    replies: Literal["specialist", "coordinator"]
    has_model_router: bool
    local_router: Callable[[str, bool], str | None] | None
    """From a request, and whether earlier turns came before it, to a specialist if the choice is clear."""
    has_named_database: bool
    has_hosts_checkpointer: bool
    prompt_context: Callable[[User | None], Any] | None
    reply_check: AppCheck | None

    @property
    def catalog(self) -> Catalog:
        return self.policy.catalog

    @property
    def ledger(self) -> Ledger:
        return self.policy.ledger

    @property
    def limits(self) -> Limits:
        return self.policy.limits
