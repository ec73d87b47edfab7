"""The bounds on a turn, and on what one person may use."""

from dataclasses import dataclass, fields
from datetime import timedelta

from mentorgraph.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one turn may use. A turn is a user's message and all that follows from it, across pauses.

    Args:
        model_calls: Model calls in a turn.
        handoffs: Handoffs in a turn.
        calls: Calls of actions in a turn.
        reads_at_once: Neighbouring reads of one model message that run at the same time.
        message_chars: The length of a user's message, and again that of its text files together.
        files: Files in one message.
        file_bytes: The size of one message's files together.
        context_chars: The length of one message's context, as JSON.
        argument_chars: The length of one call's arguments, as JSON.
        result_chars: How much of a result is stored and shown to a model.
        history_tokens: How much of the conversation a model is sent.
        model_timeout: How long a model may stay silent.
        action_timeout: How long an action, a check or a hook of the app's may take.
        confirmation_ttl: How long a confirmation waits for a decision.
        user_messages_per_minute: Messages from one person, across all workers.
        user_tokens_per_day: Tokens for one person, across all workers, in a day by UTC.

    Raises:
        DefinitionError: A limit is not a positive value of its type.
    """

    model_calls: int = 50
    handoffs: int = 8
    calls: int = 200
    reads_at_once: int = 10
    message_chars: int = 100_000
    files: int = 10
    file_bytes: int = 10_000_000
    context_chars: int = 10_000
    argument_chars: int = 1_000_000
    result_chars: int = 50_000
    history_tokens: int = 32_000
    model_timeout: timedelta = timedelta(minutes=2)
    action_timeout: timedelta = timedelta(minutes=5)
    confirmation_ttl: timedelta = timedelta(hours=72)
    user_messages_per_minute: int | None = None
    user_tokens_per_day: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), timedelta if isinstance(field.default, timedelta) else int
            if value is not field.default and (type(value) is not kind or value <= kind()):
                raise DefinitionError(f"Limits.{field.name} must be a positive {kind.__name__}, not {value!r}.")
