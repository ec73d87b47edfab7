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
    on_screen: Sequence[CallFacts] = ()
    """The context of the user's message, as if a read had returned it."""
    has_files: bool = False
    """Whether the user has lately attached a file, which may say anything."""
