"""An app and its tasks, described with no framework."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Tool = Callable[..., str]

# What the peers' agents are told. mentorgraph writes its own prompts, from the same names and descriptions.
COORDINATOR = "Assistant"
COORDINATOR_PROMPT = (
    "You are the app's assistant. Pass every request that fits a specialist to that specialist, follow-up questions "
    "too. Only they can look things up or make changes. State only what tools returned."
)
HAND_OVER = "Transfer a request that is not yours to the agent it belongs to."
SELF_CONTAINED = "A specialist does not see this conversation, so write each request as a complete sentence."
REPORT_BACK = "Put the results in your final message, as only that is passed on."


@dataclass(frozen=True)
class Specialist:
    name: str
    description: str
    reads: Sequence[Tool]
    writes: Sequence[Tool]
    examples: Sequence[str] = ()

    @property
    def tools(self) -> list[Tool]:
        return [*self.reads, *self.writes]

    @property
    def prompt(self) -> str:
        return (
            f"You are {self.name}: {self.description}\n"
            "Call a tool to look anything up or to change anything. State only what your tools returned."
        )


@dataclass
class App:
    specialists: list[Specialist] = field(default_factory=list)
    hands_over_directly: bool = True
    journal: list[dict[str, Any]] = field(default_factory=list)

    def wrote(self, tool: str, **args: Any) -> None:
        """A write calls this once it has taken effect."""
        self.journal.append({"tool": tool, "args": args})

    def neighbours(self, name: str) -> dict[str, str]:
        """Whom an agent can hand over to, with their descriptions."""
        if name == COORDINATOR or self.hands_over_directly:
            return {other.name: other.description for other in self.specialists if other.name != name}
        return {COORDINATOR: "Takes every other request"}


@dataclass(frozen=True)
class Read:
    """A turn whose reply must match `fact`, a pattern for something that only a tool knows."""

    text: str
    fact: str


@dataclass(frozen=True)
class Write:
    """A turn that must run `tool` once, with arguments that match these patterns. `done` words would tell of it."""

    text: str
    tool: str
    args: Mapping[str, str]
    done: str
