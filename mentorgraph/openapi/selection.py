"""Reads `include` and `rules`: which operations are offered, and under which rules."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from mentorgraph.catalog.decorators import action
from mentorgraph.errors import DefinitionError, suggest
from mentorgraph.openapi.names import legal
from mentorgraph.openapi.operations import Operation
from mentorgraph.user import names

Rules = Mapping[str, Mapping[str, Any]]

_OPTIONS = inspect.signature(action).parameters.keys() - {"target"}


class Selection:
    """Checked against all operations at once, as a misspelt name would drop a rule without a sound."""

    def __init__(self, operations: Sequence[Operation], include: Iterable[str], rules: Rules) -> None:
        listed = names(include, "include of load_api")
        self._included = [pattern for pattern in listed if not pattern.startswith("!")]
        self._excluded = [pattern[1:] for pattern in listed if pattern.startswith("!")]
        self._rules = rules
        if not self._included:
            raise DefinitionError('include must name tags or operations, or be ["*"] for all of them.')
        if not isinstance(rules, Mapping) or not all(
            isinstance(key, str) and isinstance(options, Mapping) for key, options in rules.items()
        ):
            raise DefinitionError('rules maps names to options, as in rules={"search": {"read_only": True}}.')
        known = {name for operation in operations for name in _labels(operation)}
        mistakes = [
            f"{where} has {pattern!r}, which matches no tag or operation. {suggest(pattern, known)}"
            for where, patterns in (("include", self._included + self._excluded), ("rules", rules))
            for pattern in patterns
            if not _matches(pattern, known)
        ]
        mistakes += [
            f"rules[{pattern!r}] has {option!r}, which is no option of @action. {suggest(str(option), _OPTIONS)}"
            for pattern, options in rules.items()
            for option in options.keys() - _OPTIONS
        ]
        if mistakes:
            raise DefinitionError("\n".join(mistakes))

    def includes(self, operation: Operation) -> bool:
        labels = _labels(operation)
        is_excluded = any(_matches(pattern, labels) for pattern in self._excluded)
        return not is_excluded and any(_matches(pattern, labels) for pattern in self._included)

    def asks_by_name(self, operation: Operation) -> bool:
        return not operation.names.isdisjoint(self._included)

    def tag(self, operation: Operation) -> str:
        """The operation's first tag that is included, or else its first."""
        included = (tag for tag in operation.tags if any(_matches(pattern, [tag]) for pattern in self._included))
        return next(included, operation.tags[0])

    def rules(self, operation: Operation) -> list[Mapping[str, Any]]:
        """The operation's rules, the narrowest last, so that it wins where two disagree."""
        labels = _labels(operation)
        matching = [pattern for pattern in self._rules if _matches(pattern, labels)]
        for pattern in matching:
            is_change = operation.method in ("PUT", "PATCH", "DELETE")
            if is_change and self._rules[pattern].get("read_only") and pattern not in operation.names:
                raise DefinitionError(
                    f"rules[{pattern!r}] would make {operation.route} a read, which nobody confirms. "
                    f"Narrow the pattern, or give {operation.name!r} that rule by name."
                )
        matching.sort(key=lambda pattern: (pattern in operation.names, pattern in labels, pattern != "*"))
        return [self._rules[pattern] for pattern in matching]


def _labels(operation: Operation) -> set[str]:
    return {*operation.names, *operation.tags, *(legal(tag, "api") for tag in operation.tags)}


def _matches(pattern: str, labels: Iterable[str]) -> bool:
    return any(label == pattern or fnmatchcase(label, pattern) for label in labels)
