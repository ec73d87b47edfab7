"""The one rule by which an app's values become JSON. What has no known form is refused, and never shown as its repr.

Values of other libraries are known by their methods, so that none of those libraries has to be imported.
"""

import dataclasses
import json
import math
import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence, Set, ValuesView
from enum import Enum
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from mentorgraph.catalog.blocks import is_message, media_note, message_text
from mentorgraph.catalog.hints import class_names
from mentorgraph.errors import ActionError
from mentorgraph.text import storable

_TEXT_TYPES = {"django.Promise", "fractions.Fraction", "zoneinfo.ZoneInfo", "bson.ObjectId", "pandas.Period"}
_NULL_TYPES = {"pandas.NAType", "pandas.NaTType"}
_DATA_URL = re.compile(r"data:(\w+)/[\w.+-]+;base64,")


class NoJsonForm(Exception):
    """A value cannot become JSON. The message names its type, and quotes no data."""


def to_json_value(value: Any) -> Any:
    """The value as dicts, lists, text, numbers, booleans and None.

    Raises:
        NoJsonForm: It holds an object of no known form, such as an ORM's, or it holds itself.
    """
    try:
        return _convert(value)
    except NoJsonForm:
        raise
    except RecursionError:
        raise NoJsonForm("a value that contains itself, or is nested too deeply") from None
    except Exception as error:
        raise NoJsonForm(f"a {type(value).__name__} whose conversion raised {type(error).__name__}") from error


def _convert(value: Any) -> Any:
    if isinstance(value, Enum):
        return _convert(value.value)
    if isinstance(value, str):
        inline = _DATA_URL.match(value)
        return f"[{inline[1]}, not shown]" if inline else storable(str.__str__(value))
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes_as_text(bytes(value))
    if is_message(value):
        return storable(message_text(value))
    value = as_container(value)
    if isinstance(value, dict):
        return media_note(value) or by_name((_key(key), _convert(item)) for key, item in value.items())
    if isinstance(value, list):
        return [_convert(item) for item in value]
    return _convert(_simplify(value))


def as_container(value: Any) -> Any:
    """A row, mapping, table or collection as a dict or a list of the same items. Anything else is left as it is."""
    kind = type(value)
    if kind in (dict, list) or isinstance(value, str | bytes | bytearray | memoryview | BaseModel):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, sqlite3.Row):
        return by_name(zip(value.keys(), value, strict=True))
    if isinstance(value, Sequence) and hasattr(kind, "_fields"):  # a named tuple, or SQLAlchemy's row
        return by_name(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    if hasattr(kind, "itertuples"):
        return _data_frame_rows(value)
    if hasattr(kind, "keys") and callable(getattr(kind, "items", None)):  # pandas' Series, or asyncpg's Record
        return by_name((_key(key), item) for key, item in value.items())
    return list(value) if isinstance(value, Sequence | Set | ValuesView) else value


def by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A dict that loses no value: in a join with two columns named `id`, the second becomes `id_2`."""
    named: dict[str, Any] = {}
    uses: dict[str, int] = {}
    for name, value in pairs:
        key = name
        while key in named:
            uses[name] = uses.get(name, 1) + 1
            key = f"{name}_{uses[name]}"
        named[key] = value
    return named


def is_orm_object(value: Any) -> bool:
    """Whether SQLAlchemy maps it. It may be a dataclass or a pydantic model too, whose fields are all its columns."""
    return hasattr(type(value), "__mapper__")


def _simplify(value: Any) -> Any:
    """One step from an object towards JSON."""
    kind, names = type(value), class_names(type(value))
    if is_orm_object(value) or isinstance(value, type):
        raise NoJsonForm(f"an object of type {kind.__name__}")
    if isinstance(value, BaseException):  # one of many results, as from asyncio.gather(return_exceptions=True)
        return {"error": str(value) if isinstance(value, ActionError) else "an internal error"}
    if names & _NULL_TYPES:
        return None
    if names & _TEXT_TYPES:
        return str(value)
    if dataclasses.is_dataclass(value) and not hasattr(kind, "__pydantic_serializer__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in value.__attrs_attrs__ if field.repr}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if names & {"numpy.ndarray", "numpy.generic"}:
        return _numpy_items(value)
    if names & {"pandas.Index", "pandas.ExtensionArray"}:
        return value.tolist()
    if hasattr(kind, "__next__"):  # pydantic would read it to its end, which it may not have
        raise NoJsonForm(f"an object of type {kind.__name__}")
    try:
        fallback = to_json_value if hasattr(kind, "__pydantic_serializer__") else None
        return to_jsonable_python(value, by_alias=True, fallback=fallback)
    except PydanticSerializationError:
        raise NoJsonForm(f"an object of type {kind.__name__}") from None


def _key(key: Any) -> str:
    converted = _convert(key)
    return converted if isinstance(converted, str) else json.dumps(converted, ensure_ascii=False)


def _bytes_as_text(data: bytes) -> str:
    text = data.decode(errors="replace")
    return f"[{len(data):,} bytes, not shown]" if "\ufffd" in text or "\0" in text else text


def _data_frame_rows(frame: Any) -> list[dict[str, Any]]:
    """The index is a column too, unless it only numbers the rows."""
    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index(allow_duplicates=True)
    names = [_key(name) for name in frame.columns]
    return [by_name(zip(names, row, strict=True)) for row in frame.itertuples(index=False, name=None)]


def _numpy_items(array: Any) -> Any:
    if array.dtype.names:
        return list(array) if array.ndim else {name: array[name] for name in array.dtype.names}
    # As a list, precise times would be bare counts of nanoseconds.
    return (array.astype(str) if array.dtype.kind in "mM" else array).tolist()
