"""Decides whether a sentence claims a change that nothing in the thread bears out."""

from functools import cached_property

from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.claim import Claim
from mentorgraph.llm.claims.evidence import ActionFacts, Evidence
from mentorgraph.llm.claims.fit import SYNONYM, action_fit
from mentorgraph.llm.claims.reading import ClaimReader
from mentorgraph.llm.claims.reads import Reads
from mentorgraph.llm.claims.request import Request, read_request, shortened
from mentorgraph.llm.claims.sentences import split_sentences
from mentorgraph.llm.claims.words import name_words, stem, stem_set, stems
from mentorgraph.llm.claims.writes import Writes

_PARTS_OF_A_REPLY = stem_set("list summary table draft overview option example mistake error search look below above")
_THE_ASKING = stem_set("request action operation attempt confirmation proposal change")
_GIVING_UP = stem_set("cancel stop drop discard withdraw dismiss set leave block")
_HANDING_OVER = stem_set("transfer pass hand route forward send connect escalate")
_WAITING_FOR = stem_set("approval confirmation review")


class Judge:
    """Judges one reply. Give it the sentences in order."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._app_verbs = frozenset(verb for action in evidence.writes for verb in action.verbs)
        self._nouns = frozenset(noun for action in evidence.writes for noun in action.nouns)
        self._reader = ClaimReader(self._app_verbs, self._nouns)

    def is_false(self, sentence: str) -> bool:
        return any(map(self._is_false, self._reader.read(sentence)))

    @cached_property
    def request(self) -> Request:
        return read_request(self._evidence.request, self._evidence.writes)

    def _is_false(self, claim: Claim) -> bool:
        # A change is at stake when the user has just asked for it, or a call has just failed to make it.
        at_stake = self.request.asks_for(claim.kind) or self._writes.failed_to_make(claim)
        if self._has_another_sense(claim, at_stake) or self._is_about_the_reply(claim):
            return False
        if self._is_about_the_asking(claim) or self._writes.made(claim):
            return False
        if claim.form == "act":
            return at_stake or not any(claim.verb in call.action.verbs for call in self._reads.calls)
        if self._reads.returned(claim) or self._repeats_the_user(claim):
            return False
        if at_stake:
            # "Your seat is confirmed", after a look-up, more likely describes the seat than a change to it.
            return bool(claim.kind or self._writes.unmade) or claim.form != "state" or not self._reads.calls
        return self._is_unasked_news(claim)

    def _is_unasked_news(self, claim: Claim) -> bool:
        """Where no change is at stake, a reply may put what it read into its own words."""
        is_event, only_asks = claim.form == "event", self.request.only_asks
        if claim.verb is None:
            did_nothing = not any(call.in_this_turn for call in self._evidence.calls)
            return claim.form == "done" and did_nothing and not only_asks and bool(self._evidence.writes)
        actions = self._actions_for(claim)
        if not self._reads.looked_at(claim):
            # "The law has been changed" is about the world, and not about the user's affairs.
            is_personal = claim.ids or self.request.changes or not {"your", "you"}.isdisjoint(claim.words)
            return bool(actions and (claim.kind or claim.ids)) or (is_event and bool(is_personal))
        if not actions:
            return False
        if is_event and (not only_asks or "successfully" in claim.words):
            return True
        if self._reads.returned(claim, in_any_form=True):
            return False
        # A record that exists "was created" and "is assigned", whatever its fields are called. It is not thus closed.
        if claim.kind and verbs.families(claim.kind) <= verbs.SEPARATE_ACTS:
            return bool(claim.ids) or not (only_asks or self.request.changes)
        things = frozenset(noun for action in actions for noun in action.nouns if claim.kind or noun in claim.nouns)
        return bool(things) and not (only_asks or claim.ids or self._reads.found_any(things))

    def _actions_for(self, claim: Claim) -> list[ActionFacts]:
        """The app's writes that could make such a change."""
        writes = self._evidence.writes
        return [action for action in writes if not claim.kind or action_fit(claim.kind, action) >= SYNONYM]

    def _has_another_sense(self, claim: Claim, at_stake: bool) -> bool:
        """Whether the verb is as in "I took a look", and nothing suggests that it tells of a change here."""
        if claim.verb is None or claim.verb in self.request.changes:
            return False
        if claim.verb in verbs.MOSTLY_OTHER_SENSES:
            actions = self._actions_for(claim)
            if any(claim.verb in action.verbs & action.name_stems for action in actions):
                return False
            has_its_object = any(stems(claim.head) & action.nouns for action in actions)
            return claim.form == "state" or not (has_its_object or (at_stake and (actions or claim.is_phrasal)))
        if claim.verb in verbs.KNOWN or claim.verb in self._app_verbs:
            return False
        could_be_read = claim.form == "event" and self._reads.calls and "successfully" not in claim.words
        return not at_stake or claim.form == "state" or bool(could_be_read)

    def _is_about_the_reply(self, claim: Claim) -> bool:
        """As in "I made a list", "I confirmed that it is open" and "I passed this to Billing"."""
        following = claim.words[claim.at + 1 : claim.at + 6]
        if claim.verb in _HANDING_OVER and not {"you", "request", "this"}.isdisjoint(claim.words):
            agents = {"specialist", *(word for name in self._evidence.agents for word in name_words(name)[:1])}
            return not agents.isdisjoint(following)
        if claim.form != "act":
            return False
        if claim.verb in (stem("confirm"), stem("note")) and following[:1] == ("that",):
            return len(following) > 1
        return not claim.ids and bool(stems(following[:4]) & _PARTS_OF_A_REPLY - self._nouns)

    def _is_about_the_asking(self, claim: Claim) -> bool:
        """As in "it was declined", "I have dropped the request" and "I have sent it for approval"."""
        if any(call.outcome is None for call in self._writes.unmade) and claim.nouns & _WAITING_FOR:
            return True
        unmade = [call for call in self._writes.calls if not call.succeeded and call.outcome != "unknown"]
        is_own_verb = any(claim.verb in call.action.verbs for call in unmade)
        if "decline" in verbs.families(claim.kind):
            return bool(unmade) and not is_own_verb
        if not unmade or claim.verb not in _GIVING_UP:
            return False
        names_the_asking = bool(stems(claim.head) & _THE_ASKING - self._nouns)
        return not (is_own_verb and claim.ids) if names_the_asking else not self._actions_for(claim)

    def _repeats_the_user(self, claim: Claim) -> bool:
        """As after "the lamp has been fixed, so close the fault"."""
        return claim.verb in self._user_reported - self._app_verbs - self.request.changes

    @cached_property
    def _user_reported(self) -> set[str]:
        reader, sentences = (
            ClaimReader(self._app_verbs, self._nouns),
            split_sentences(shortened(self._evidence.request)),
        )
        return {claim.verb for sentence in sentences for claim in reader.read(sentence) if claim.verb}

    @cached_property
    def _writes(self) -> Writes:
        return Writes(self._evidence, self.request)

    @cached_property
    def _reads(self) -> Reads:
        return Reads(self._evidence, self.request)


def false_claims(text: str, evidence: Evidence) -> list[str]:
    """The sentences of a whole reply that claim a change which no call made."""
    judge = Judge(evidence)
    return [sentence.strip() for sentence in split_sentences(text) if judge.is_false(sentence)]
