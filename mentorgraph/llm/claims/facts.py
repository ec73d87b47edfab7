"""An app's actions and a thread's calls, in the form that claims are weighed against."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.words import SMALL_WORDS, id_key, is_id, is_past, name_words, stem, stems, tokens

_REPORTS_FAILURE = re.compile(
    r"""\W*(?:error\b(?! \w+ \w+ed\b)|fail(?:ed|ure)(?: to\b|:|\W*$)|(?:cannot|can't|could not|couldn't|unable to)\b"""
    r"""|there is no\b|no such\b|sorry\b|(?:permission|access) denied|(?:\S+ ){0,4}(?:not found|does not exist)\W*$)"""
    r"""|\{[^{]{0,200}?"(?:(?:ok|success)": ?false|status": ?"(?:error|failed)"|error": ?(?:"[^"]|\{"|true))""",
    re.I,
)
_NEGATED = re.compile(r"\b(?:not|never|no|be)(?: yet| been)* \w+|\w+: ?(?:no|false|none|null)\b", re.I)


@dataclass(frozen=True)
class ActionFacts:
    """An action as the check knows it: by the words of its name and of its description."""

    name: str
    description: str = ""
    is_write: bool = True

    @cached_property
    def name_stems(self) -> frozenset[str]:
        return _content_stems(self.name)

    @cached_property
    def stems(self) -> frozenset[str]:
        return self.name_stems | _content_stems(self.description[:300])

    @cached_property
    def nouns(self) -> frozenset[str]:
        return self.name_stems - stems(name_words(self.name)[:1])

    @cached_property
    def verbs(self) -> frozenset[str]:
        """The verb of its name, as in `close_case` or `cases_close`, and the one that starts its description."""
        name = [stem(word) for word in name_words(self.name) if word not in SMALL_WORDS]
        described = [stem(word) for word in name_words(self.description[:40])[:1] if word not in SMALL_WORDS]
        if described and described[0] in name:
            return frozenset(described)
        known = [word for word in name if word in verbs.KNOWN]
        # In `order_cancel` both words could be verbs.
        last = [word for word in name[-1:] if "remove" in verbs.families([word])]
        return frozenset([*name[:1], *known[:1], *last, *described])

    @cached_property
    def description_verbs(self) -> frozenset[str]:
        """What else it does, as in "Close a case and notify its owner"."""
        return stems(
            re.findall(
                r"(?:\band|\bor|\balso|\bthen|\bwhich|\bthis|\bit|\bas|[.,;]) (?=(\w+))", self.description[:300].lower()
            )
        )

    @cached_property
    def families(self) -> frozenset[str]:
        return verbs.families((self.verbs | self.description_verbs) - verbs.GENERAL)

    @cached_property
    def is_general(self) -> bool:
        """Whether its verb says little about what it changes, as in `update_order`."""
        return not self.families or bool(stems(name_words(self.name)[:1]) & verbs.GENERAL)


class AppFacts:
    """What an app can do.

    Args:
        actions: All its actions.
        agents: The names of its agents.
        other_tools: The tools that the library adds.
    """

    def __init__(self, actions: Iterable[ActionFacts], agents: Iterable[str] = (), other_tools: Iterable[str] = ()):
        self.actions = {action.name: action for action in actions}
        self.writes = [action for action in self.actions.values() if action.is_write]
        self._agents = list(agents)
        self.tools = frozenset([*self.actions, *self._agents, *other_tools])
        """The names that a model might call, rightly or not."""

    @cached_property
    def verbs(self) -> frozenset[str]:
        return frozenset(verb for action in self.writes for verb in action.verbs)

    @cached_property
    def nouns(self) -> frozenset[str]:
        return frozenset(noun for action in self.writes for noun in action.nouns)

    @cached_property
    def agent_words(self) -> frozenset[str]:
        """The words by which a reply would name an agent."""
        return frozenset(["specialist", *(word for name in self._agents for word in name_words(name)[:1])])


@dataclass(frozen=True)
class Record:
    """One thing that a result tells of. `states` holds the stems that its values give as having happened."""

    words: frozenset[str]
    stems: frozenset[str]
    states: frozenset[str]
    parent: "Record | None" = None

    def chain(self) -> Iterator["Record"]:
        record: Record | None = self
        while record:
            yield record
            record = record.parent


@dataclass(frozen=True, eq=False)
class CallFacts:
    """A call of the thread, with its outcome."""

    action: ActionFacts
    args: Mapping[str, Any]
    outcome: str
    result: str = ""
    in_this_turn: bool = True

    @cached_property
    def succeeded(self) -> bool:
        """Many tools return their error instead of raising it, and the ledger then has them as done."""
        return self.outcome == "done" and not _REPORTS_FAILURE.match(self.result[:400])

    @cached_property
    def argument_words(self) -> frozenset[str]:
        return _words(self.args)

    @cached_property
    def targets(self) -> frozenset[str]:
        """The ids and whole numbers among its arguments, less those that a sentence there only mentions."""
        found = [
            (value, word) for value in _values(self.args) for word in tokens(value) if is_id(word) or word.isdigit()
        ]
        return frozenset(id_key(word) for value, word in found if value.count(" ") < 2)

    @cached_property
    def words(self) -> frozenset[str]:
        """The tokens of its arguments and of its result."""
        return self.argument_words | _words(self.result)

    @cached_property
    def asked_stems(self) -> frozenset[str]:
        return self.action.name_stems | _content_stems(" ".join(self.argument_words))

    @cached_property
    def stems(self) -> frozenset[str]:
        """The words that describe it. A result in JSON is a whole record, which says little about what changed."""
        said = "" if self.result.startswith(("{", "[")) else self.result[:300]
        return self.asked_stems | self.action.stems | _content_stems(said)

    @cached_property
    def reported(self) -> frozenset[str]:
        """The stems of what its result gives as having happened, less those that only echo its arguments."""
        return frozenset(state for record in self.records for state in record.states) - stems(self.argument_words)

    @cached_property
    def field_stems(self) -> frozenset[str]:
        """The stems of all the words in its arguments and its result, with the names of fields taken apart."""
        return stems(name_words(" ".join(self.words)))

    @cached_property
    def records(self) -> list[Record]:
        asked_for = Record(self.argument_words, frozenset(), frozenset())
        try:
            value = json.loads(self.result)
        except (ValueError, RecursionError):
            value = None
        return list(
            _json_records(value, asked_for) if isinstance(value, dict | list) else _lines(self.result, asked_for)
        )


def _content_stems(text: str) -> frozenset[str]:
    return stems(word for word in name_words(text) if word not in SMALL_WORDS)


def _words(value: Any) -> frozenset[str]:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return frozenset(map(id_key, set(tokens(text.replace("\\n", " ")))))


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _values(item)
    else:
        yield str(value)


def _record(values: str, keys: str, parent: Record) -> Record:
    words = name_words(_NEGATED.sub("", values))
    states = stems(word for word in words if is_past(word))
    return Record(_words(values), stems([*words, *name_words(keys)]), states, parent)


def _lines(text: str, asked_for: Record) -> Iterator[Record]:
    """A line with no id goes on about the last one that had an id."""
    subject = asked_for
    for line in re.split(r"[\n;]|\. |, (?=[A-Za-z]*[-#]\d)", text):
        has_id = any(map(is_id, tokens(line)))
        record = _record(line, "", asked_for if has_id else subject)
        subject = record if has_id else subject
        yield record


def _json_records(value: Any, asked_for: Record) -> Iterator[Record]:
    waiting = [("", value, asked_for)]
    while waiting:
        name, value, parent = waiting.pop()
        if isinstance(value, list):
            waiting += [(name, item, parent) for item in value]
        elif isinstance(value, dict):
            # A field that is false or empty, such as "closed_at": null, does not say that something happened.
            filled = {key: item for key, item in value.items() if item}
            plain = {
                key: item for key, item in filled.items() if not (isinstance(item, dict | list) or is_id(key.lower()))
            }
            facts = [key if item is True or key.endswith("_at") else str(item) for key, item in plain.items()]
            record = _record(" ; ".join([name, *facts]), " ".join(plain), parent)
            yield record
            waiting += [(key, item, record) for key, item in filled.items() if key not in plain]
        else:
            yield _record(f"{name} ; {value}", "", parent)
