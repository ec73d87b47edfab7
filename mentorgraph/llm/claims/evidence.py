"""All that a reply is weighed against."""

from collections.abc import Sequence
from dataclasses import dataclass

from mentorgraph.llm.claims.facts import AppFacts, CallFacts
from mentorgraph.llm.claims.request import Request


@dataclass(frozen=True)
class Evidence:
    """`request` is the user's message in this turn, and `calls` are oldest first."""

    app: AppFacts
    request: Request
    calls: Sequence[CallFacts]
