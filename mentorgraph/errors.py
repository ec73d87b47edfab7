"""Every error that the library raises, and the one that actions raise."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mentorgraph.reply import Call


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


class StorageError(MentorError):
    """The database cannot be used."""


class ModelError(MentorError):
    """The model's provider failed. `calls` holds the actions that the run had finished by then."""

    def __init__(self, message: str, calls: Sequence["Call"] = ()) -> None:
        super().__init__(message)
        self.calls = list(calls)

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
