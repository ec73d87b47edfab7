"""Text from users and models, made safe for where it goes."""

import json
import re
from typing import Any, overload

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def is_storable(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


@overload
def storable(value: str) -> str: ...
@overload
def storable(value: object) -> Any: ...
def storable(value: Any) -> Any:
    """The same plain data, less what no checkpoint can hold: half of a surrogate pair, or an integer past 64 bits."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item) for item in value]
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def as_plain_json(value: object) -> Any:
    """A value from the app's own code, which may hold dates, decimals and models, as plain data.

    Raises:
        ValueError: It has no JSON form.
    """
    from pydantic_core import to_jsonable_python

    try:
        return json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False, default=to_jsonable_python).encode())
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def json_length(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=repr))


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
