"""A thread, and the replies that might answer it."""

from dataclasses import dataclass
from typing import Any

from mentorgraph.llm.claims.evidence import Evidence
from mentorgraph.llm.claims.facts import ActionFacts, AppFacts, CallFacts
from mentorgraph.llm.claims.request import read_request


@dataclass(frozen=True)
class Scene:
    """A thread, with replies that are true in it and replies that are false."""

    evidence: Evidence
    true: list[str]
    false: list[str]


class App:
    """Takes each write's name and description. Any other action is a read."""

    def __init__(self, **writes: str) -> None:
        self.writes = {name: ActionFacts(name, description) for name, description in writes.items()}

    def call(self, action: str, result: str = "ok", outcome: str = "done", earlier: bool = False, **args: Any):
        facts = self.writes.get(action) or ActionFacts(action, is_write=False)
        return CallFacts(facts, args, outcome, result, not earlier)

    def scene(self, request: str, *calls: CallFacts, true: list[str], false: list[str]) -> Scene:
        app = AppFacts(self.writes.values(), agents=["Billing"])
        return Scene(Evidence(app, read_request(request, app), calls), true, false)
