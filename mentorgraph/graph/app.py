"""What all runs of one app's graph have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from mentorgraph.catalog.entries import COORDINATOR, Catalog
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
    must_ask_coordinator: Callable[[], bool]
    """Whether a script or a recording has the coordinator move next, even where it has nothing to decide."""
    has_named_database: bool
    has_hosts_checkpointer: bool
    prompt_context: Callable[[User | None], Any] | None
    reply_check: AppCheck | None

    @cached_property
    def may_be_only_specialist(self) -> list[str]:
        """The specialists that take every message of a user to whom no other is open.

        There are none if the coordinator has work of its own. It also keeps its place in front of an agent that could
        not answer a greeting, or that has a model of its own, which may be a costly one.
        """
        coordinator = self.catalog.agents[COORDINATOR]
        if coordinator.actions or coordinator.definition.instructions or self.replies == "coordinator":
            return []
        agents = (agent for name in coordinator.definition.handoff_to if (agent := self.catalog.agents.get(name)))
        return [
            agent.name
            for agent in agents
            if agent.model is coordinator.model and not agent.definition.model_options
            if not agent.definition.output and not agent.definition.tool_choice
        ]

    @property
    def catalog(self) -> Catalog:
        return self.policy.catalog

    @property
    def ledger(self) -> Ledger:
        return self.policy.ledger

    @property
    def limits(self) -> Limits:
        return self.policy.limits
