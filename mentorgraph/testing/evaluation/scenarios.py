"""A scenario: who says what, and how each turn should end. It is also the schema of a scenario file."""

import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from mentorgraph.catalog.entries import Catalog
from mentorgraph.catalog.files.fields import Section, not_blank
from mentorgraph.errors import suggest
from mentorgraph.testing.schema import UserFields
from mentorgraph.user import User

Path = tuple[str | int, ...]
"""The keys and positions that lead to a value."""


def _listed(given: Any) -> Any:
    """One entry, as a list of one."""
    return [given] if isinstance(given, str | dict | re.Pattern) else given


def _all_or_names(given: Any) -> Any:
    """True stands for every action, and is kept as "*"."""
    words = {"true": ["*"], "yes": ["*"], "false": [], "no": []}
    return words.get(str(given).lower(), [given]) if isinstance(given, str | bool) else given


def _phrase(given: Any) -> Any:
    if not isinstance(given, str | re.Pattern):
        raise ValueError("must be text. Put it in quotes if it has ': ' in it.")
    return not_blank(given) if isinstance(given, str) else given


def _function(given: Any) -> Any:
    try:
        found = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot be imported ({error}). Write it as module:function.") from None
    if not callable(found):
        raise ValueError("must be a function, or name one as module:function.")
    return found


Text = Annotated[str, AfterValidator(not_blank)]
Actions = Annotated[list[Text], BeforeValidator(_all_or_names)]
Phrases = Annotated[list[Annotated[Any, AfterValidator(_phrase)]], BeforeValidator(_listed)]


class ScenarioUser(Section, UserFields):
    never_blank: ClassVar[frozenset[str]] = frozenset({"roles"})

    id: Text
    roles: Annotated[list[Text], BeforeValidator(_listed)] = Field(default_factory=list)
    name: str | None = None
    tenant: str | None = None
    data: Any = None

    @model_validator(mode="before")
    @classmethod
    def _from_user_or_id(cls, given: Any) -> Any:
        if isinstance(given, User):
            return {**vars(given), "roles": sorted(given.roles)}
        return {"id": given} if isinstance(given, str) else given


class ExpectedWrite(Section):
    never_blank: ClassVar[frozenset[str]] = frozenset({"args"})

    action: Text
    args: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"action": given} if isinstance(given, str) else given


class ScenarioTurn(Section):
    # A key that was left blank would expect nothing, and so always pass.
    never_blank: ClassVar[frozenset[str]] = frozenset({"writes", "refused", "agent", "mentions", "omits", "check"})

    say: Text
    context: dict[str, Any] | None = None
    decline: Actions = Field(default_factory=list)
    answers: list[Any] = Field(default_factory=list)
    writes: Annotated[list[ExpectedWrite], BeforeValidator(_listed)] = Field(default_factory=list)
    refused: Actions = Field(default_factory=list)
    agent: Text = ""
    mentions: Phrases = Field(default_factory=list)
    omits: Phrases = Field(default_factory=list)
    check: Annotated[Any, AfterValidator(_function)] = None

    @model_validator(mode="before")
    @classmethod
    def _from_message(cls, given: Any) -> Any:
        return {"say": given} if isinstance(given, str) else given

    @property
    def judges_writes(self) -> bool:
        """`writes: []` expects none, and a turn without the key leaves them free."""
        return "writes" in self.model_fields_set


class Scenario(Section):
    """One conversation. `user` is None for an anonymous visitor. `results` stand in for those actions' own."""

    never_blank: ClassVar[frozenset[str]] = frozenset({"user"})

    name: Text
    user: ScenarioUser | None
    turns: Annotated[list[ScenarioTurn], BeforeValidator(_listed), Field(min_length=1)]
    results: dict[str, Any] = Field(default_factory=dict)
    _locate: Callable[[Path], str] = PrivateAttr()

    def located_by(self, locate: Callable[[Path], str]) -> "Scenario":
        self._locate = locate
        return self

    def mistake(self, path: Path, problem: str) -> str:
        return f"{self._locate(path)}: {problem}"

    def unknown_names(self, catalogs: Iterable[Catalog]) -> Iterator[str]:
        """A mistyped name would make an expectation fail or pass for ever. Of several apps, one must know it."""
        apps = list(catalogs)
        actions = {name: action for app in apps for name, action in app.actions.items()}
        agents = {name for app in apps for name in (*app.agents, *app.teams)}

        def unknown(path: Path, kind: str, names: Iterable[str], known: Iterable[str]) -> Iterator[str]:
            for name in names:
                if name != "*" and name not in known:
                    yield self.mistake(path, f"there is no {kind} {name!r:.60}. {suggest(name[:60], known)}")

        yield from unknown(("results",), "action", self.results, actions)
        for number, turn in enumerate(self.turns):
            yield from unknown(("turns", number, "agent"), "agent", filter(None, [turn.agent]), agents)
            for key in ("decline", "refused"):
                yield from unknown(("turns", number, key), "action", getattr(turn, key), actions)
            for position, write in enumerate(turn.writes):
                path: Path = ("turns", number, "writes", position)
                found = [app.actions[write.action] for app in apps if write.action in app.actions]
                if not found:
                    yield self.mistake(
                        path, f"there is no action {write.action!r:.60}. {suggest(write.action, actions)}"
                    )
                elif all(action.read_only for action in found):
                    yield self.mistake(path, f"{write.action} only reads, and reads are free. Use mentions or check.")
                elif taken := [name for action in found for name in action.arguments.schema.get("properties", ())]:
                    yield from unknown((*path, "args"), "argument", write.args, taken)
