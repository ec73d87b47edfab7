"""Whether the thread's writes bear a claim out."""

from functools import cached_property

from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.claim import Claim
from mentorgraph.llm.claims.evidence import Evidence
from mentorgraph.llm.claims.facts import ActionFacts, CallFacts
from mentorgraph.llm.claims.fit import SYNONYM, action_fit, call_fit, score
from mentorgraph.llm.claims.words import SMALL_WORDS, id_shape, name_words, number, stem_set, stems, word_set

_EARLIER = word_set("already earlier previously before yesterday ago originally")
_ALL = word_set("all both everything each")
_LOOKING = verbs.NEVER_CHANGES | stem_set("get find read return give tell")
_AGAIN = word_set("another again more second")


class Writes:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._request = evidence, evidence.request
        self.calls = [call for call in evidence.calls if call.action.is_write or self._does_a_job(call.action)]

    def _does_a_job(self, read: ActionFacts) -> bool:
        """Whether a read is like `generate_report`, which changes no record and still can be reported as done."""
        verb = stems(name_words(read.name)[:1])
        described = stems(name_words(read.description[:40])[:1])
        # In `order_status`, which is to "get an order's status", the first word is no verb.
        return bool(verb & self._request.changes and not described & _LOOKING) or bool(verb & described & verbs.KNOWN)

    @cached_property
    def unmade(self) -> list[CallFacts]:
        """This turn's writes that did not take effect, less those that a later try made good."""
        unmade, made = [], set[tuple[str, str | None]]()
        for call in reversed([call for call in self.calls if call.in_this_turn]):
            name, target = call.action.name, str(next(iter(call.args.values()), ""))
            if call.succeeded:
                made |= {(name, target), (name, None)}
            elif (name, None if call.outcome == "invalid" else target) not in made:
                unmade.append(call)
        return unmade

    def failed_to_make(self, claim: Claim) -> bool:
        return any(action_fit(claim.kind, call.action) for call in self.unmade)

    def failure_tells_of(self, claim: Claim) -> bool:
        """As in "the workshop is closed", after a write that failed with "The workshop is shut on Sundays"."""
        subject = stems(word for word in claim.head[-2:] if word not in SMALL_WORDS)
        failed = (call for call in self.unmade if call.outcome == "failed" and not claim.ids)
        return any(subject & stems(name_words(call.result[:300])) - call.action.stems for call in failed)

    def made(self, claim: Claim) -> bool:
        """Whether each record that the claim names was changed, by a call that fits it better than any other does."""
        done = (call for call in self.calls if call.succeeded)
        fits = {call: call_fit(claim, call) for call in done if call.in_this_turn or self._still_counts(call, claim)}
        calls = [call for call, fit in fits.items() if fit]
        ids = claim.ids
        is_total = not _ALL.isdisjoint(claim.words)
        if not ids and is_total and self.failed_to_make(claim):
            return False
        if not ids and (is_total or not {"they", "them", "these"}.isdisjoint(claim.words)):
            ids = frozenset(id for id in self._request.targets if any(_takes_such_ids(call, id) for call in calls))
        for id in ids or [None]:
            about = [call for call in calls if id is None or self._could_be_about(call, id)]
            best = max((score(claim, fits[call], call.stems) for call in about), default=0)
            if not best or best < self._best_rival(claim, id, about):
                return False
        if not ids and self._names_someone_else(claim, calls):
            return False
        return _amounts_agree(claim, [call for call in calls if fits[call] >= SYNONYM])

    def _best_rival(self, claim: Claim, id: str | None, made: list[CallFacts]) -> int:
        """The best score among the actions that did not run and the calls that failed."""
        ran = {call.action.name for call in made}
        rivals = [(action, action.name_stems) for action in self._evidence.app.writes if action.name not in ran]
        rivals += [(call.action, call.asked_stems) for call in self.unmade if id is None or _names(call, id)]
        return max((score(claim, action_fit(claim.kind, action), words) for action, words in rivals), default=0)

    def _names_someone_else(self, claim: Claim, made: list[CallFacts]) -> bool:
        """As in "Lee's leave is approved", when the user asked for Kim's and Lee's, and only Kim's was."""
        served = self._request.names & {word for call in made for word in call.field_stems}
        others = (self._request.names - served) & claim.nouns
        if any(others & call.asked_stems for call in self.unmade):
            return True
        if not served or served & claim.nouns or not others & stems(claim.head):
            return False
        return not any(others & call.field_stems for call in self._evidence.calls)

    def _could_be_about(self, call: CallFacts, id: str) -> bool:
        """A reply may name a record by an id of another sort, such as an order by its invoice, if a read gave it."""
        if _names(call, id):
            return True
        reads = (read for read in self._evidence.calls if not read.action.is_write)
        return not _takes_such_ids(call, id) and (id.isdigit() or any(id in read.words for read in reads))

    def _still_counts(self, call: CallFacts, claim: Claim) -> bool:
        """Whether the claim can be about this write of an earlier turn, rather than about what was just asked for."""
        request = self._request
        if not _EARLIER.isdisjoint(claim.words):
            return True
        tried_again = (other for other in self.unmade if other.action == call.action or not claim.kind)
        if any(claim.ids <= other.targets for other in tried_again):
            return False
        if not request.asks_for(claim.kind):
            says_little = len(request.words) < 3 and not request.figures
            return (
                bool(claim.ids) or request.only_asks or says_little or (bool(claim.kind) and request.ids <= call.words)
            )
        if claim.ids and request.ids and not claim.ids & request.ids:
            return True
        # The user asks for just what was done before.
        is_same_verb = any(action_fit(frozenset([verb]), call.action) >= SYNONYM for verb in request.changes)
        is_same_target = request.ids | request.figures <= call.words
        return is_same_verb and is_same_target and bool(request.ids or claim.ids) and _AGAIN.isdisjoint(request.words)


def _names(call: CallFacts, id: str) -> bool:
    """Whether the call is about this id. A call on C-1 did not change a C-2 that it mentions."""
    if any(id in (target, target.removeprefix(id_shape(target))) for target in call.targets):
        return True
    is_new = "create" in call.action.families and id not in call.argument_words
    return id in call.words and (is_new or not _takes_such_ids(call, id))


def _takes_such_ids(call: CallFacts, id: str) -> bool:
    return any(id_shape(target) == id_shape(id) for target in call.targets)


def _amounts_agree(claim: Claim, calls: list[CallFacts]) -> bool:
    """Whether a claimed sum is one that these calls were given or gave back, in units or in cents, or their total."""
    sums = [value for call in calls for key, value in call.args.items() if stems(name_words(key)[-1:]) & verbs.MONEY]
    given = [amount for value in sums if (amount := number(str(value))) is not None]
    if not (claim.amounts and given):
        return True
    known = {*(value for call in calls for value in map(number, call.words)), sum(given)}
    return any(amount in known or round(amount * 100, 2) in known for amount in claim.amounts)
