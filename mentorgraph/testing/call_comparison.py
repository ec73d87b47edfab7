"""Finds where one replayed call of an action departs from the recorded one."""

from collections.abc import Iterator
from itertools import zip_longest

from mentorgraph.testing.report import Kind
from mentorgraph.testing.schema import Questioned, RecordedCall, result_text
from mentorgraph.testing.wording import describe_asked, describe_call, describe_ending, describe_shown

Found = tuple[Kind, str, str, str]
"""A kind, a summary, the expected and the actual."""


def call_differences(expected: RecordedCall, actual: RecordedCall, *, is_behind: bool) -> Iterator[Found]:
    """`is_behind` says that an earlier call of its batch still waits, and may yet change what this one shows."""
    name, endings = expected.name, (describe_ending(expected), describe_ending(actual))
    calls = describe_call(name, expected.args), describe_call(name, actual.args)
    if expected.args != actual.args and calls[0] != calls[1]:  # NaN equals nothing
        yield "values", f"{name} is called with other arguments", *calls
    if is_behind and actual.was_left and not (expected.was_left and expected.asks and actual.asks):
        return
    if expected.cause != actual.cause and not (actual.was_left and len(actual.asks) <= len(expected.asks)):
        if "roles" in (expected.cause, actual.cause):
            yield "roles", f"{name} is {'now' if actual.cause == 'roles' else 'no longer'} refused for roles", *endings
            return
        if "arguments" in (expected.cause, actual.cause):
            change = "no longer" if actual.cause == "arguments" else "now"
            yield "arguments", f"the arguments of {calls[0]} {change} validate", *endings
            return
    yield from _stops(expected, actual)
    yield from _shown(expected, actual)
    yield from _questions(expected, actual)
    if actual.was_left:
        return
    if (expected.outcome, expected.cause, expected.over_limit) != (actual.outcome, actual.cause, actual.over_limit):
        yield "outcome", f"{name} ends in another way", *endings
    elif expected.cause != "arguments" and not _is_same_result(expected, actual):
        yield "result", f"the result of {name} changed", result_text(expected.result), result_text(actual.result)


def _stops(expected: RecordedCall, actual: RecordedCall) -> Iterator[Found]:
    """The reviews and the confirmations that the call had to pass."""
    reviews = [[f"{team} reviews it" for team in call.reviews] for call in (expected, actual)]
    asked = [[describe_asked(asked) for asked, _ in call.confirmations] for call in (expected, actual)]
    stops: list[tuple[Kind, list[list[str]], str]] = [
        ("review", reviews, "no team reviews it"),
        ("confirmation", asked, "nobody is asked"),
    ]
    is_stopped_earlier = actual.over_limit or (
        actual.outcome in ("refused", "invalid") and expected.outcome != actual.outcome
    )
    for kind, (before, today), nothing in stops:
        old, new = next(((old, new) for old, new in zip_longest(before, today) if old != new), (None, None))
        # What is missing may be still to come, unless the call has already got further.
        is_to_come = actual.was_left and not (kind == "review" and len(actual.asks) > len(today))
        if new or (old and not (is_to_come or is_stopped_earlier)):
            change = "lost its" if new is None else "gained a" if old is None else "needs another"
            yield kind, f"{expected.name} {change} {kind}", old or nothing, new or nothing


def _shown(expected: RecordedCall, actual: RecordedCall) -> Iterator[Found]:
    """What a person was shown: the checks' text and preview, and the warnings."""
    summary = f"the confirmation of {expected.name} shows something else"
    for (_, old), (_, new) in zip(expected.confirmations, actual.confirmations, strict=False):
        if describe_shown(old) != describe_shown(new):
            yield "confirmation", summary, describe_shown(old), describe_shown(new)
            return
    if actual.asks and (missing := [text for text in expected.cautions if text not in actual.cautions]):
        yield "confirmation", summary, " ".join(missing), " ".join(actual.cautions) or "no warning"
    if expected.repeats and not actual.repeats and actual.asks and not actual.was_left:
        yield "confirmation", summary, "a warning that it repeats a write", "no warning"


def _questions(expected: RecordedCall, actual: RecordedCall) -> Iterator[Found]:
    if expected.was_left and not expected.questions:
        return  # what a read asked is not stored once a new message has set it aside
    for old, new in zip_longest(expected.questions, actual.questions):
        if old is None:
            yield "question", f"{expected.name} gained a question", "no question", _question(new)
        elif new is None and actual.ran:
            yield "question", f"{expected.name} lost a question", _question(old), "no question"
        elif new and old.question is not None and _question(old) != _question(new):
            yield "question", f"{expected.name} asks something else", _question(old), _question(new)


def _question(asked: Questioned) -> str:
    schema = f", with the schema {result_text(asked.answer_schema)}" if asked.answer_schema else ""
    return f"{'a question' if asked.question is None else result_text(asked.question)}{schema}"


def _is_same_result(expected: RecordedCall, actual: RecordedCall) -> bool:
    """Of a result that was cut, only its start and its whole length are known."""
    old, new = result_text(expected.result), result_text(actual.result)
    if not (expected.cut or actual.cut):
        return expected.result == actual.result or old == new
    return len(old) + expected.cut == len(new) + actual.cut and (old.startswith(new) or new.startswith(old))
