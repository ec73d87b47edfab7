"""Every error that the library raises, and the one that actions raise."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

NEEDS_DATABASE = (
    "The checkpoints are the host's, so say where the ledger goes: Mentor(database=...). Use a file or a "
    'PostgreSQL URL if the checkpoints are durable, and ":memory:" only if they are not.'
)


class MentorError(Exception):
    """The base of the library's errors."""


class DefinitionError(MentorError):
    """The app is put together wrongly. Raised while it is built, with one line for each mistake."""


class AccessDenied(MentorError):
    """The thread or the decision is someone else's."""


class StaleConfirmation(MentorError):
    """The decision is late, repeated, or for a confirmation that does not exist."""

    expired = False
    """Whether the reason is that the confirmation ran out of time."""


class ThreadBusy(MentorError):
    """Another run holds the thread."""


class ApprovalPending(MentorError):
    """The thread waits for a second person, and takes no message until then."""


class InvalidInput(MentorError):
    """A message, decision or edit is malformed. Nothing was changed."""


class LimitReached(MentorError):
    """The person has used up a budget of `Limits`. They can send again after `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RunFailed(MentorError):
    """A run broke off. `calls` and `notices` are as in a reply, and tell what had happened by then."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.calls: list[Any] = []
        self.notices: list[str] = []


class StorageError(RunFailed):
    """The database cannot be used."""


class ModelError(RunFailed):
    """The model's provider failed, or stayed silent for too long."""

    def __repr__(self) -> str:
        # LangGraph stores a failed step's repr, and a provider's message can quote the API key.
        return "ModelError(...)"


class ActionError(Exception):
    """Raise it in an action or a check to give the model a message. It promises that nothing was changed."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the nearest valid one."""
    by_spelling = {option.casefold(): option for option in valid}
    if nearest := get_close_matches(name.casefold(), by_spelling, n=1):
        return f"Did you mean {by_spelling[nearest[0]]!r}?"
    names = sorted(by_spelling.values())
    return f"Choose from: {', '.join(names[:20])}." if names else "There are none to choose from."


def missing_extra(extra: str) -> str:
    return f'This needs the extra "{extra}". In a checkout of mentorgraph, run: pip install ".[{extra}]"'
