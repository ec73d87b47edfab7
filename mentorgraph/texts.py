"""Every sentence that the library itself says to a user. `Mentor(texts=...)` replaces any of them by name."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from string import Formatter

from mentorgraph.errors import DefinitionError, suggest
from mentorgraph.user import User

log = logging.getLogger("mentorgraph")

GivenTexts = Mapping[str, str] | Callable[[User | None], Mapping[str, str] | None] | None


@dataclass(frozen=True)
class Texts:
    """Each is a template for `str.format`. A replacement may use the same `{names}` as the original, or fewer."""

    # Notices, for a write that did not end as "done".
    declined: str = "{action} ({args}) was rejected, and did not run."
    set_aside: str = "{action} ({args}) was set aside without a confirmation, and did not run."
    expired: str = "{action} ({args}) expired without a confirmation, and did not run."
    refused: str = "{action} ({args}) was refused, and did not run."
    not_allowed: str = "{action} ({args}) did not run, as you are not allowed to use it."
    switched_off: str = "{action} ({args}) did not run, as it is switched off."
    already_done: str = "{action} ({args}) was already done, and did not run again."
    invalid: str = "{action} ({args}) did not run, as its arguments were not valid."
    failed: str = "{action} ({args}) failed, and changed nothing."
    unknown: str = "The outcome of {action} ({args}) is unknown. It may have happened, so check before you try again."
    running: str = "{action} ({args}) is still running."

    # The library's own account of a turn.
    done: str = "{action} ({args}) is done."
    more_done: str = "{count} more calls of {action} are done."
    nothing_done: str = "Nothing was changed."
    nothing_else: str = "Nothing else was changed."
    cannot_confirm: str = "I cannot confirm that the change was made."
    may_not_use: str = "You are not allowed to use {action}."
    needs_values: str = "For {action}, please tell me: {arguments}."
    limit: str = "I stopped, as this request took too many steps."
    model_failed: str = "Sorry, I could not produce an answer."
    model_refused: str = "Sorry, I cannot help with that request."
    try_again: str = "Please try again."
    truncated: str = "This answer was cut off before its end."

    # Warnings on a confirmation.
    repeats: str = "The same change has already been made for this request."
    changed: str = "This has changed since you were last asked."
    after_setback: str = "You are asked again, as an earlier call of this batch did not go through."
    untrusted: str = "The assistant has read text that other people wrote, from {action}. Check that you want this."
    from_text: str = "{argument} was taken from the text of a result, and not from you."

    # A team's conclusion.
    approved: str = "Approved: {reason}"
    not_approved: str = "Not approved: {reason}"
    no_verdict: str = "The team reached no verdict."


ENGLISH = Texts()


def chooser(given: GivenTexts) -> Callable[[User | None], Texts]:
    """From what the app gave to a function that gives each user's texts.

    Raises:
        DefinitionError: A name or a placeholder is unknown.
    """
    if not callable(given):
        texts = _with(given or {})
        return lambda user: texts

    def choose(user: User | None) -> Texts:
        try:
            return _with(given(user) or {})
        except Exception:
            log.exception("texts failed, so the library speaks English.")
            return ENGLISH

    return choose


def _with(given: Mapping[str, str]) -> Texts:
    if not isinstance(given, Mapping):
        raise DefinitionError(f"texts must be a mapping, or a function from a user to one, not {given!r:.60}.")
    for name, text in given.items():
        if name not in vars(ENGLISH):
            raise DefinitionError(f"texts has no sentence {name!r}. {suggest(str(name), vars(ENGLISH))}")
        allowed = [field for _, field, _, _ in Formatter().parse(getattr(ENGLISH, name)) if field]
        try:
            text.format(**dict.fromkeys(allowed, ""))
        except (AttributeError, LookupError, TypeError, ValueError):
            listed = ", ".join(f"{{{field}}}" for field in allowed) or "none"
            raise DefinitionError(f"texts[{name!r}] must be text, and its placeholders can be: {listed}.") from None
    return replace(ENGLISH, **given)
