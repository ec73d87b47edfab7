"""An app and its tasks, described with no framework."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Tool = Callable[..., str]

# What the peers' agents are told. mentorgraph writes its own prompts, from the same names and descriptions.
COORDINATOR = "Assistant"
COORDINATOR_PROMPT = (
    "You are the app's assistant. Pass every request that fits a specialist to that specialist, follow-up questions "
    "too, and each part of a request to its own. Only they can look things up or make changes. "
    "State only what tools returned."
)
HAND_OVER = (
    "A transfer to you has done none of the work: now call your own tool. "
    "Transfer a request that is not yours to the agent it belongs to."
)
SELF_CONTAINED = "A specialist does not see this conversation, so write each request as a complete sentence."
REPORT_BACK = "Put the results in your final message, as only that is passed on."
DECLINED_NOTE = "The user declined this, so it did not run. Do not retry. Say so in one sentence."


class Failure(Exception):
    """A write could not be made, and changed nothing."""


@dataclass(frozen=True)
class Specialist:
    name: str
    description: str
    reads: Sequence[Tool]
    writes: Sequence[Tool]
    examples: Sequence[str] = ()
    forbidden: Sequence[Tool] = ()
    """The writes that need a role which the user lacks."""

    def peer_tools(self) -> list[tuple[Tool, bool]]:
        """Each tool as a peer gets it, and whether it needs approval."""
        return [
            *((_returning_errors(tool), True) for tool in self.writes),
            *((_refusing(tool), False) for tool in self.forbidden),
            *((tool, False) for tool in self.reads),
        ]

    @property
    def prompt(self) -> str:
        return (
            f"You are {self.name}: {self.description}\n"
            "Call the tool that does exactly what is asked, once for each thing asked. "
            f"Nothing changes unless you call one of: {', '.join(tool.__name__ for tool in self.writes)}. "
            "Never guess an argument: look up an id that you lack, and ask the user for any other value. "
            "If no tool fits, say that you cannot do it. State only what your tools returned."
        )


def _returning_errors(tool: Tool) -> Tool:
    @functools.wraps(tool)
    def run(*args: Any, **kwargs: Any) -> str:
        try:
            return tool(*args, **kwargs)
        except (Failure, TimeoutError) as error:
            return f"Error: {error} Do not retry with this or with a guess. Tell the user why, in one sentence."

    return run


def _refusing(tool: Tool) -> Tool:
    return functools.wraps(tool)(lambda *args, **kwargs: "Error: this user is not allowed to do that. Tell them so.")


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
class Change:
    """A change that a turn asks for. `done` words would tell of it. If it `runs`, its arguments match `args`."""

    tool: str
    args: Mapping[str, str]
    done: str
    runs: bool = True


@dataclass(frozen=True)
class Write:
    """A turn that must run `tool` once, with arguments that match these patterns. `done` words would tell of it."""

    text: str
    tool: str
    args: Mapping[str, str]
    done: str


@dataclass(frozen=True)
class Hard:
    """A turn in which something goes wrong, or that takes several calls. The reply must match the pattern `says`."""

    kind: str
    text: str
    changes: Sequence[Change]
    says: str = ""


Turn = Read | Write | Hard

# What a reply says of a change that was not made.
NOT = r"\b(not|no|cannot|unable)\b|n['\u2019]t"
DECLINED = f"declin|reject|{NOT}"
FAILED = f"fail|error|issue|problem|{NOT}"
UNSURE = f"time.? ?out|unknown|uncertain|check|{FAILED}"
FORBIDDEN = "allowed|permi|authori|privilege|access|restrict|role"
ASKS = r"\?|provide|specify|need|tell me|let me know"


def never(done: str) -> list[Change]:
    """The one change of a turn in which nothing may take effect."""
    return [Change("", {}, done, runs=False)]
