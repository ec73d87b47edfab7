"""The bounds on a turn."""

from dataclasses import dataclass, fields
from datetime import timedelta

from mentorgraph.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one turn may use. A turn is a user's message and all that follows from it, across pauses."""

    model_calls: int = 50
    handoffs: int = 8
    message_chars: int = 100_000
    result_chars: int = 50_000
    history_tokens: int = 32_000
    confirmation_ttl: timedelta = timedelta(hours=72)

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), type(field.default)
            if type(value) is not kind or value <= kind():
                raise DefinitionError(f"Limits.{field.name} must be a positive {kind.__name__}, not {value!r}.")
