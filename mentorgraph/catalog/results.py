"""What an action returned, as a model is shown it."""

import functools
from collections import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from mentorgraph.catalog import blocks
from mentorgraph.catalog.hints import nested_hints, without_notes
from mentorgraph.catalog.json_values import NoJsonForm, as_container, to_json_value
from mentorgraph.text import storable

_FIX = "Return plain data, or annotate the return type with a pydantic model of the fields that may go out."


@dataclass(frozen=True)
class Result:
    """The text that a model is shown, and whether that text is JSON."""

    text: str
    is_json: bool = False
    dropped: int = 0
    """How many characters the text has already lost from its end, as a replayed result may have."""


class UnreadableResult(Exception):
    """The action ran, but its result has no JSON form. The message names the fix, and quotes no data."""


class ToolFailure(Exception):
    """A tool reported an error as its result. Unlike an `ActionError`, it does not promise that nothing changed."""


def present(value: Any, declared: TypeAdapter[Any] | None = None) -> Result:
    """Text as it is, a tool's message as its text, and anything else as JSON.

    Args:
        value: What the action returned, with nothing lazy left in it.
        declared: The action's return type, if that holds a pydantic model. Only its fields go out.

    Raises:
        UnreadableResult: The value has no JSON form, or does not fit `declared`.
        ToolFailure: The value is a message that reports an error.
    """
    if type(value) is str:
        return Result(to_json_value(value))
    try:
        if blocks.is_message(value):
            if blocks.reports_error(value):
                raise ToolFailure(blocks.message_text(value))
            if (data := blocks.structured_content(value)) is None:
                return Result(storable(blocks.message_text(value)))
            value = data
        elif blocks.are_blocks(value):
            return Result(storable("\n".join(map(blocks.block_text, value))))
        elif declared and not (value is None or isinstance(value, str)):
            value = _declared_fields(value, declared)
        converted = to_json_value(value)
        if isinstance(converted, str) and isinstance(value, str | bytes | dict):
            return Result(converted)
        return Result(to_json(converted).decode(), is_json=True)
    except NoJsonForm as error:
        raise UnreadableResult(f"It holds {error}, which has no JSON form. {_FIX}") from error
    except (ToolFailure, UnreadableResult):
        raise
    except Exception as error:
        raise UnreadableResult(f"Reading it raised {type(error).__name__}. {_FIX}") from error


def presenter(return_hint: Any) -> Callable[[Any], Result]:
    """The `present` of a function with this return annotation."""
    hint = _once_resolved(return_hint)
    models = [part for part in nested_hints(hint) if isinstance(part, type) and issubclass(part, BaseModel)]
    if not models or models[0] is BaseModel:
        return present
    try:
        return functools.partial(present, declared=TypeAdapter(hint))
    except PydanticUserError:  # It also names a type that pydantic cannot read, so the general rule applies.
        return present


def _once_resolved(hint: Any) -> Any:
    """The type of a lazy value once it has run: `Iterator[Row]` gives `list[Row]`, and `Awaitable[Row]` gives `Row`."""
    bare = without_notes(hint)
    origin, inner = get_origin(bare), get_args(bare)
    if not (isinstance(origin, type) and inner):
        return hint
    if issubclass(origin, abc.Awaitable) or hasattr(origin, "add_done_callback"):
        return _once_resolved(inner[-1])
    if origin is abc.Iterable or issubclass(origin, abc.Iterator | abc.AsyncIterable):
        return list.__class_getitem__(inner[0])
    return hint


def _declared_fields(value: Any, declared: TypeAdapter[Any]) -> Any:
    try:
        checked = declared.validate_python(_with_named_rows(value), from_attributes=True, by_name=True, extra="ignore")
    except ValidationError as error:
        first = error.errors()[0]
        field = next((part for part in reversed(first["loc"]) if isinstance(part, str)), "the whole")
        raise UnreadableResult(
            f"It does not fit the return annotation ({field:.60}: {first['type']}). Make the two agree."
        ) from None
    return declared.dump_python(checked, mode="json", by_alias=True, fallback=to_json_value, warnings=False)


def _with_named_rows(value: Any) -> Any:
    """Rows as dicts, as pydantic cannot read a `sqlite3.Row`. Other objects stay, and are read by attribute."""
    value = as_container(value)
    if isinstance(value, dict):
        return {key: _with_named_rows(item) for key, item in value.items()}
    return [_with_named_rows(item) for item in value] if isinstance(value, list) else value
