"""What the parts of the file format are made of: keys with several spellings, and values that may come from `env`."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasGenerator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    StringConstraints,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel

from mentorgraph.errors import suggest

_USUAL_SLIPS = {"roles": "requiredRoles", "temperature": "model.options.temperature", "prompt": "instructions"}
_ENV_NAME = r"=\s*Env\.(\w+)\s*"


@dataclass(frozen=True)
class StrayKey:
    """Stands in for the value of a key that has no place, so that the error can say why."""

    key: str
    section: type["Section"]

    def explain(self) -> str:
        spellings = self.section.spellings()
        if self.key in spellings:
            same = " and ".join(key for key, field in spellings.items() if field == spellings[self.key])
            return f"{same} are the same key. Keep one of them."
        if (home := _USUAL_SLIPS.get(self.key)) and "instructions" in spellings:
            return f"unknown key. Did you mean {home!r}?"
        usual = {field: key for key, field in reversed(spellings.items())}
        return f"unknown key. {suggest(self.key[:60], usual.values())} {self.section.about_unknown_keys}".strip()


class Section(BaseModel):
    """A map with fixed keys, in camel case or snake case. A key with no value counts as left out."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        alias_generator=AliasGenerator(validation_alias=lambda name: AliasChoices(to_camel(name), name)),
    )
    about_unknown_keys: ClassVar[str] = ""
    never_blank: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    @functools.cache
    def spellings(cls) -> dict[str, str]:
        """The field that each key fills. A field's usual spelling comes first."""
        aliases: dict[str, Any] = {name: field.validation_alias for name, field in cls.model_fields.items()}
        return {key: name for name, alias in aliases.items() for key in alias.choices}

    @model_validator(mode="before")
    @classmethod
    def _sort_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        spellings, filled, kept = cls.spellings(), set(), dict[str, Any]()
        for key in sorted(given.keys() & spellings.keys(), key=list(spellings).index):
            if given[key] is not None or spellings[key] in cls.never_blank:
                kept[key] = StrayKey(key, cls) if spellings[key] in filled else given[key]
                filled.add(spellings[key])
        return kept | {key: StrayKey(key, cls) for key in given if key not in spellings}

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core_schema)
        properties, usual = handler.resolve_ref_schema(schema)["properties"], dict[str, str]()
        for key, field in cls.spellings().items():
            properties[key] = properties[usual.setdefault(field, key)]
        return schema


def _evaluate(value: Any, info: ValidationInfo) -> Any:
    if not (isinstance(value, str) and value.startswith("=")):
        return value
    if not (match := re.fullmatch(_ENV_NAME, value)):
        raise ValueError(
            "text that starts with = is an expression, and only =Env.NAME is read. Use that, or reword it."
        )
    env: Mapping[str, Any] = info.context or {}
    if env.get(match[1]) is None:
        raise ValueError(
            f"{match[1]:.60} is not in env. Pass it to load_agents in env={{...}}, or to mentorgraph check with --env."
        )
    return str(env[match[1]])


def from_env(kind: Any = str) -> BeforeValidator:
    """Lets a value of this kind be written as `=Env.NAME`."""
    reference = Annotated[str, StringConstraints(pattern=f"^{_ENV_NAME}$")]
    return BeforeValidator(_evaluate, json_schema_input_type=kind if kind is str else kind | reference)


def one_of(word: str, meanings: Iterable[str]) -> str | None:
    """The meaning that a word spells, whatever its letter case and underscores."""
    return next((meaning for meaning in meanings if _bare(meaning) == _bare(word)), None)


def _bare(word: str) -> str:
    return word.replace("_", "").casefold()


def listed(given: Any) -> Any:
    """One text, as a list of one."""
    return [given] if isinstance(given, str) else given


def by_name(given: Any, shorthand: str) -> Any:
    """A map of entries by name, as a list of entries with a `name`. An entry that is only text gives `shorthand`."""
    if not isinstance(given, dict):
        return given
    entries = []
    for name, entry in given.items():
        entry = {shorthand: entry} if entry is None or isinstance(entry, str) else entry
        if isinstance(entry, dict) and entry.setdefault("name", name) != name:
            raise ValueError(f"{name!r:.60} also has another name. Remove its name key.")
        entries.append(entry)
    return entries


def not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank. Give it some text.")
    return text.strip()


Text = Annotated[str, from_env()]
Words = Annotated[Text, AfterValidator(not_blank)]
Flag = Annotated[bool, from_env(bool)]
