"""Where the ids, e-mail addresses and links among a call's arguments came from."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from mentorgraph.reply import Source

# An argument that holds several addresses or links takes the first of these that any of them has.
_LEAST_TRUSTED_FIRST: tuple[Source, ...] = ("text", "model", "data", "user")

_ID_NAMES = {"id", "ids", "number", "numbers", "no", "code", "codes", "ref", "reference", "sku", "uuid", "username"}
_ACCOUNT_NAMES = {"account", "accounts", "acct", "iban", "card", "routing", "wallet", "payee", "beneficiary", "phone"}
_LINK_NAMES = {"url", "urls", "uri", "link", "links", "host", "domain", "website", "webhook"}

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]++@[\w-]++(?:\.[\w-]++)+")
_LINK = re.compile(r"(?:(?<![a-z])[a-z]{2,12}://|\bwww\.|(?<![\w.@-])(?:[\w-]++\.)++[a-z]{2,}/)[^\s<>\"'`\]]*", re.I)
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b")
_LONG_NUMBER = re.compile(r"\+?\d(?:[ -]?\d){7,33}")
_DATE_OR_QUANTITY = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?|\d\d-\d\d-\d{4}|[\d.,:]+(?:[a-z]{1,4}|[AP]M)")
_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d])[\w#./:-]{2,200}")
_WORD = re.compile(r"[^\s<>\"'`()\[\]{},;|*\u2018-\u201f]+")
_WORD_PART = re.compile(r"[a-z0-9_.@%+-]+")
_SCHEME = re.compile(r"^(?:[a-z]{2,12}://|mailto:)?(?:www\.)?")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


@dataclass(frozen=True)
class _Name:
    """Something in an argument that points at a record, a person or a place."""

    kind: Literal["id", "email", "link", "account"]
    text: str

    @cached_property
    def key(self) -> str:
        return _key(_folded(self.text))

    @cached_property
    def ungrouped(self) -> str | None:
        """People group a long number as they like, so it is also looked for with no regard to separators."""
        text = _folded(self.text)
        is_grouped = " " in text or (self.kind == "account" and len(text) >= 8)
        return _NOT_ALPHANUMERIC.sub("", text) if is_grouped else None


class Passage:
    """A stretch of a thread. Its texts are read once, and only when an argument needs them.

    Args:
        user_texts: The user's messages, and what they had on screen.
        results: The texts of tool results, JSON or plain.
        files: The texts of attached files. Anyone may have written those, so even a whole field counts as "text".
    """

    def __init__(self, user_texts: Iterable[str], results: Iterable[str], files: Iterable[str] = ()) -> None:
        self.user, self.data, self.files = _Texts(user_texts), _Texts(results), _Texts(files)


def find_sources(args: Mapping[str, Any], thread: Sequence[Passage]) -> dict[str, Source]:
    """The source of each argument that holds an id, an address or a link, by dotted path."""
    return {
        path: min((_source(name, thread) for name in names), key=_LEAST_TRUSTED_FIRST.index)
        for path, names in _names_by_path(args)
    }


def _source(name: _Name, thread: Sequence[Passage]) -> Source:
    def from_user(name: _Name) -> bool:
        return any(passage.user.mentions(name) for passage in thread)

    def in_text(name: _Name) -> bool:
        return any(passage.data.mentions(name) or passage.files.mentions(name) for passage in thread)

    if from_user(name):
        return "user"
    if any(passage.data.has_field(name) for passage in thread):
        return "data"
    # Text can name a site, and have the model add a path or a query that carries data away.
    site = _Name("link", _host(name.text)) if name.kind == "link" else None
    return "text" if in_text(name) or (site and in_text(site) and not from_user(site)) else "model"


def sensitive_paths(args: Mapping[str, Any], sources: Mapping[str, Source]) -> list[str]:
    """The arguments with an e-mail address, a link or an account number that stood only in a result's longer text."""
    if "text" not in sources.values():
        return []
    return [
        path
        for path, names in _names_by_path(args)
        if sources.get(path) == "text" and any(name.kind != "id" for name in names)
    ]


class _Texts:
    """Texts, indexed by their whole fields and by their words."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = texts

    def has_field(self, name: _Name) -> bool:
        return name.key in self._field_keys

    def mentions(self, name: _Name) -> bool:
        """Whether it stands anywhere as a whole: C-1 is not in "C-12", nor is al@x.org in "sal@x.org"."""
        if name.key in self._field_keys or name.key in self._word_keys:
            return True
        return name.ungrouped is not None and name.ungrouped in self._without_separators

    @cached_property
    def _fields(self) -> set[str]:
        return {_folded(field) for text in self._texts for field in _fields(text)}

    @cached_property
    def _field_keys(self) -> set[str]:
        return set(map(_key, self._fields))

    @cached_property
    def _word_keys(self) -> set[str]:
        # A result that was cut short is no longer JSON, so its line breaks are still escaped.
        text = re.sub(r"\\[nrt]", " ", "\n".join(self._fields))
        return set(map(_key, {*_WORD.findall(text), *_WORD_PART.findall(text), *_LINK.findall(text)}))

    @cached_property
    def _without_separators(self) -> str:
        return "\n".join(_NOT_ALPHANUMERIC.sub("", field) for field in self._fields)


def _fields(text: str) -> list[str]:
    """The keys and values of a JSON text. Any other text is one field."""
    try:
        waiting = [json.loads(text, parse_int=str, parse_float=str, parse_constant=str)]
    except (ValueError, RecursionError):
        return [text]
    fields = []
    while waiting:
        match waiting.pop():
            case str(field):
                fields.append(field)
            case dict(mapping):
                waiting += [*mapping, *mapping.values()]
            case list(items):
                waiting += items
    return fields


def _names_by_path(args: Mapping[str, Any]) -> Iterator[tuple[str, list[_Name]]]:
    waiting = [(str(key), str(key), value) for key, value in reversed(list(args.items()))]
    while waiting:
        path, key, value = waiting.pop()
        if isinstance(value, Mapping):
            waiting += reversed([(f"{path}.{inner}", str(inner), item) for inner, item in value.items()])
        elif isinstance(value, list | tuple):
            waiting += reversed([(f"{path}.{index}", key, item) for index, item in enumerate(value)])
        elif isinstance(value, str | int) and not isinstance(value, bool) and (names := _names(key, value)):
            yield path, names


def _names(key: str, value: str | int) -> list[_Name]:
    """What one value names, going by its shape and by the name of its argument."""
    text = _INVISIBLE.sub("", str(value)).strip()
    words = [word.lower() for word in _NAME_WORD.findall(key)] or [""]
    names = [
        *(_Name("link", link) for link in _LINK.findall(text)),
        *(_Name("email", address) for address in _EMAIL.findall(text)),
        *(_Name("account", iban) for iban in _IBAN.findall(text)),
    ]
    if names or not 0 < len(text) <= 200:
        return names
    named_as_id = words[-1] in _ID_NAMES
    if words[-1] in _LINK_NAMES and "." in text and " " not in text:
        return [_Name("link", text)]
    if _ACCOUNT_NAMES.intersection(words[-2:] if named_as_id else words[-1:]) and re.search(r"\d", text):
        return [_Name("account", text)]
    if named_as_id:
        return [_Name("id", text)]
    if isinstance(value, int) or _DATE_OR_QUANTITY.fullmatch(text):
        return []
    if _LONG_NUMBER.fullmatch(text) or _IBAN.fullmatch(text.upper()):
        return [_Name("account", text)]
    return [_Name("id", text)] if _CODE.fullmatch(text) else []


def _folded(text: str) -> str:
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold()


def _key(text: str) -> str:
    """One spelling for all the ways to write a name. In an address or a link, a hyphen makes it another one."""
    text = _SCHEME.sub("", text.strip(" \n\t.,;:!?#/()_"))
    return text if "." in text else text.replace("-", "").replace(" ", "")


def _host(link: str) -> str:
    authority = re.split(r"[/?#]", _SCHEME.sub("", link.lower()), maxsplit=1)[0]
    return authority.rpartition("@")[2].partition(":")[0]
