"""How well the words of a claim fit an action, or one call of it."""

from collections.abc import Iterator, Sequence

from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.claim import Claim
from mentorgraph.llm.claims.facts import ActionFacts, CallFacts
from mentorgraph.llm.claims.request import Request
from mentorgraph.llm.claims.words import is_id, name_words, stem, stems

NO_FIT, POSSIBLE, SYNONYM, SAME_VERB = 0, 1, 2, 3
_FOR_EACH_NOUN, _UNBEATABLE = 2, 1_000
_MOVING_MONEY = {"pay", "refund"}


def action_fit(kind: frozenset[str], action: ActionFacts) -> int:
    """How well an action's name and description fit this kind of change."""
    if not kind:
        return POSSIBLE
    if kind & action.verbs or (kind & action.name_stems and action.is_general):
        return SAME_VERB
    claimed = verbs.families(kind)
    if claimed & action.families or kind & action.description_verbs:
        return SYNONYM
    is_detail = not claimed or claimed & verbs.DETAILS or ("remove" in action.families and claimed & {"lock", "close"})
    return (
        POSSIBLE
        if is_detail or kind & action.nouns or (action.is_general and not claimed <= verbs.SEPARATE_ACTS)
        else NO_FIT
    )


def call_fit(claim: Claim, call: CallFacts) -> int:
    """As `action_fit`, but the call's arguments and its result count too."""
    kind, claimed = claim.kind, verbs.families(claim.kind)
    fit = action_fit(kind, call.action)
    if fit == SAME_VERB or not kind:
        return fit
    if _arguments_say_so(claim, call) or kind & call.reported:
        return SAME_VERB
    is_money = claimed & _MOVING_MONEY and ("send" not in claimed or claim.amounts or claim.nouns & verbs.MONEY)
    if is_money and not call.action.families & _MOVING_MONEY:
        # A change to something that was paid for often charges or refunds on the side.
        if kind & call.field_stems:
            return SAME_VERB
        if verbs.MONEY & call.field_stems:
            return max(fit, POSSIBLE)
    # Whatever ran had been approved, and most writes can be said to add or to log something.
    is_loose = stem("approve") in kind or ("create" in claimed and "remove" not in call.action.families)
    return max(fit, POSSIBLE if is_loose or claimed & verbs.families(call.reported) else NO_FIT)


def request_fit(request: Request, action: ActionFacts) -> int:
    """How well an action fits what the user asks for. It is 0 unless their verbs agree, and what they are about."""
    fit = action_fit(request.changes, action) if request.changes else NO_FIT
    shared = request.stems & action.stems - request.changes - action.verbs
    # "Close C-1" names no case, but "update my phone" is not about `update_salary`.
    is_about_it = shared or (not request.changes & verbs.GENERAL and request.ids)
    return fit + len(shared) if fit >= SYNONYM and is_about_it else 0


def writes_asked_for(request: Request, writes: Sequence[ActionFacts]) -> Iterator[ActionFacts]:
    """For each verb of the request, the one write that has this verb and shares the most words with it."""
    for verb in sorted(request.changes):
        shared = {action: len(request.stems & action.stems) for action in writes if verb in action.verbs}
        best = [action for action, count in shared.items() if count == max(shared.values())]
        if len(best) == 1 and request_fit(request, best[0]):
            yield best[0]


def score(claim: Claim, fit: int, described_by: frozenset[str]) -> int:
    """The verb's fit, and more for each other word of the claim that describes the action too."""
    shared = (noun in described_by or any(_is_short_for(noun, word) for word in described_by) for noun in claim.nouns)
    if fit == SAME_VERB and not claim.kind & verbs.KNOWN:
        return _UNBEATABLE  # a verb that only this action has, such as "offboard"
    return fit and fit + _FOR_EACH_NOUN * sum(shared)


def _arguments_say_so(claim: Claim, call: CallFacts) -> bool:
    """Whether the call is like `set_status(status="closed")`, `close(notify=True)` or `close(note="...")`."""
    claimed = verbs.families(claim.kind)
    for key, value in call.args.items():
        name, text = stems(name_words(key)), str(value)
        sets_a_state = call.action.is_general and len(text) < 20
        said = name if value is True else stems(name_words(text)) if sets_a_state else frozenset()
        if claim.kind & said or claimed & verbs.families(said):
            return True
        if "create" in claimed and value and name <= claim.nouns and not (is_id(text.lower()) or text.isdigit()):
            return True
    return False


def _is_short_for(short: str, long: str) -> bool:
    """As "bag" is for "baggage", whose next letter doubles, or "config" for "configuration"."""
    return long.startswith(short) and (len(short) > 4 or long[len(short) :].startswith(short[-1]))
