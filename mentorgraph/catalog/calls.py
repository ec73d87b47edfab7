"""What an app's code is told about a call, and what a check may answer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

from mentorgraph.catalog.json_values import NoJsonForm, to_json_value
from mentorgraph.errors import DefinitionError, InvalidInput
from mentorgraph.text import storable
from mentorgraph.user import names


@dataclass(frozen=True)
class CallContext:
    """Give a parameter of an action or a check this type, to learn about the call.

    Attributes:
        id: The call's id. It is stable, and so serves as an idempotency key.
        thread_id: The conversation's id.
        action: The action's name.
    """

    id: str
    thread_id: str
    action: str = ""
    on_progress: Callable[[str, float | None], None] | None = field(default=None, repr=False, compare=False)

    def progress(self, text: str, fraction: float | None = None) -> None:
        """Tell the user how far the work has got. It never blocks, and may be called from any thread.

        Args:
            text: What is happening, in words for the user.
            fraction: How much is done, from 0 to 1.

        Raises:
            InvalidInput: `text` is not text, or `fraction` is not a number from 0 to 1.
        """
        if not isinstance(text, str):
            raise InvalidInput(f"The text of progress() must be a string, not a {type(text).__name__}.")
        if fraction is not None:
            is_number = isinstance(fraction, SupportsFloat) and not isinstance(fraction, bool)
            # Rounded, as a sum of steps may end a hair above 1.
            if not (is_number and 0 <= round(float(fraction), 9) <= 1):
                raise InvalidInput(f"The fraction of progress() must be a number from 0 to 1, not {fraction!r:.40}.")
            fraction = min(abs(float(fraction)), 1.0)
        if self.on_progress:
            self.on_progress(storable(text), fraction)


@dataclass(frozen=True, init=False)
class Confirm:
    """What a check returns to have a person confirm the call.

    Args:
        description: The text that the person is shown. By default the action's description.
        approver_roles: A second person, who holds one of them, decides instead of the requester.
        before: The fields that the call will change, as they are now: a dict, dataclass, pydantic model or row.
        after: The same fields, as they will be.

    Raises:
        DefinitionError: A role is not a name, or `before` or `after` cannot become a JSON object.
    """

    description: str
    approver_roles: frozenset[str]
    before: dict[str, Any] | None = field(hash=False)
    after: dict[str, Any] | None = field(hash=False)

    def __init__(
        self, description: str = "", *, approver_roles: Iterable[str] = (), before: Any = None, after: Any = None
    ) -> None:
        vars(self).update(
            description=str(description),
            approver_roles=frozenset(names(approver_roles, "approver_roles of a Confirm")),
            before=_preview(before, "before"),
            after=_preview(after, "after"),
        )


def _preview(value: Any, name: str) -> dict[str, Any] | None:
    try:
        fields = storable(to_json_value(value))
    except NoJsonForm as error:
        raise DefinitionError(f"Confirm({name}=...) holds {error}. Give it a dict of plain values.") from error
    if not isinstance(fields, dict | None):
        raise DefinitionError(f"Confirm({name}=...) takes fields by name, as a dict, not a {type(value).__name__}.")
    return fields
