"""What an action returned, as a model is shown it."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from mentorgraph.text import storable


@dataclass(frozen=True)
class Result:
    text: str
    is_json: bool = False


class UnreadableResult(Exception):
    """The action ran, but its result has no JSON form. The message names the fix, and quotes no data."""


def present(value: Any) -> Result:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return Result(storable(value))
    try:
        return Result(to_json(value, fallback=str, inf_nan_mode="strings").decode(), is_json=True)
    except ValueError:
        return Result(json.dumps(str(value)), is_json=True)
