"""Decides whether a sentence claims a change that nothing in the thread bears out."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.claim import Claim
from mentorgraph.llm.claims.evidence import Evidence
from mentorgraph.llm.claims.facts import ActionFacts, AppFacts
from mentorgraph.llm.claims.fit import SYNONYM, action_fit
from mentorgraph.llm.claims.reading import ClaimReader
from mentorgraph.llm.claims.reads import Reads
from mentorgraph.llm.claims.sentences import split_sentences
from mentorgraph.llm.claims.words import stem, stem_set, stems, word_set
from mentorgraph.llm.claims.writes import Writes

_PARTS_OF_A_REPLY = stem_set(
    "list summary table draft overview option example mistake error search look lookup mind below above "
    "wording tone sentence paragraph poem translation answer explanation"
)
_FOUND_OUT = word_set("that is are exists identity")
_THE_ASKING = stem_set("request action operation attempt confirmation proposal change")
_GIVING_UP = stem_set("cancel stop drop discard withdraw dismiss set leave block")
_HANDING_OVER = stem_set("transfer pass hand route forward send connect escalate")
_FOR_APPROVAL = re.compile(r"\bfor your (?:approval|confirmation|review)\b|\bconfirmation request|^set aside")


class Judge:
    """Judges one reply. Give it the sentences in order.

    Args:
        app: What the app can do.
        of_turn: Gives the evidence of this turn. It is asked for only if the reply makes a claim.
        of_thread: Gives that of the whole thread. It is asked for only if the turn does not bear a claim out.
    """

    def __init__(self, app: AppFacts, of_turn: Callable[[], Evidence], of_thread: Callable[[], Evidence]) -> None:
        self._reader = ClaimReader(app.verbs, app.nouns)
        self._of_turn, self._of_thread = of_turn, of_thread

    def is_false(self, sentence: str) -> bool:
        return any(self._turn.is_false(claim) and self._thread.is_false(claim) for claim in self._reader.read(sentence))

    @cached_property
    def _turn(self) -> "_Scale":
        return _Scale(self._of_turn())

    @cached_property
    def _thread(self) -> "_Scale":
        return _Scale(self._of_thread())


class _Scale:
    """Weighs claims against one body of evidence."""

    def __init__(self, evidence: Evidence) -> None:
        self._app, self._request, self._calls = evidence.app, evidence.request, evidence.calls
        self._writes, self._reads = Writes(evidence), Reads(evidence)
        self._screen, self._has_files = Reads(replace(evidence, calls=evidence.on_screen)), evidence.has_files

    def is_false(self, claim: Claim) -> bool:
        # A change is at stake when the user has just asked for it, or a call has just failed to make it.
        at_stake = self._request.asks_for(claim.kind) or self._writes.failed_to_make(claim)
        if self._has_another_sense(claim, at_stake) or self._is_about_the_reply(claim):
            return False
        if self._is_about_the_asking(claim) or self._writes.made(claim):
            return False
        if claim.form == "act":
            return at_stake or not any(claim.verb in call.action.verbs for call in self._reads.calls)
        if self._reads.returned(claim) or self._screen.returned(claim) or self._repeats_the_user(claim):
            return False
        if at_stake:
            # "Your seat is confirmed", after a look-up, more likely describes the seat than a change to it.
            return bool(claim.kind or self._writes.unmade) or claim.form != "state" or not self._reads.calls
        if claim.form == "state" and self._writes.failure_tells_of(claim):
            return False
        may_retell_a_file = self._has_files and claim.form != "done" and "successfully" not in claim.words
        return not (may_retell_a_file and not self._request.changes) and self._is_unasked_news(claim)

    def _is_unasked_news(self, claim: Claim) -> bool:
        """Where no change is at stake, a reply may put what it read into its own words."""
        is_event, only_asks = claim.form == "event", self._request.only_asks
        if claim.verb is None:
            did_nothing = not any(call.in_this_turn for call in self._calls)
            return claim.form == "done" and did_nothing and not only_asks and bool(self._app.writes)
        actions = self._actions_for(claim)
        if not self._reads.looked_at(claim):
            # "The law has been changed" is about the world, and not about the user's affairs.
            is_personal = claim.ids or self._request.changes or not {"your", "you"}.isdisjoint(claim.words)
            return bool(actions and (claim.kind or claim.ids)) or (is_event and bool(is_personal))
        if not actions:
            # Asked for a change, it called nothing, and yet "the system has been notified".
            return is_event and bool(self._request.changes) and not any(call.in_this_turn for call in self._calls)
        if is_event and (not only_asks or "successfully" in claim.words):
            return True
        if self._reads.returned(claim, in_any_form=True):
            return False
        # A record that exists "was created" and "is assigned", whatever its fields are called. It is not thus closed.
        if claim.kind and verbs.families(claim.kind) <= verbs.SEPARATE_ACTS:
            return bool(claim.ids) or not (only_asks or self._request.changes)
        things = frozenset(noun for action in actions for noun in action.nouns if claim.kind or noun in claim.nouns)
        is_an_answer = not (only_asks or self._request.changes)  # such as "Tuesday suits me"
        return bool(things) and is_an_answer and not (claim.ids or self._reads.found_any(things))

    def _actions_for(self, claim: Claim) -> list[ActionFacts]:
        """The app's writes that could make such a change."""
        writes = self._app.writes
        return [action for action in writes if not claim.kind or action_fit(claim.kind, action) >= SYNONYM]

    def _has_another_sense(self, claim: Claim, at_stake: bool) -> bool:
        """Whether the verb is as in "I took a look", and nothing suggests that it tells of a change here."""
        if claim.verb is None or claim.verb in self._request.changes:
            return False
        if claim.verb in verbs.MOSTLY_OTHER_SENSES:
            actions = self._actions_for(claim)
            if any(claim.verb in action.verbs & action.name_stems for action in actions):
                return False
            has_its_object = any(stems(claim.head) & action.nouns for action in actions)
            return claim.form == "state" or not (has_its_object or (at_stake and (actions or claim.is_phrasal)))
        if claim.verb in verbs.KNOWN or claim.verb in self._app.verbs:
            return False
        could_be_read = claim.form == "event" and self._reads.calls and "successfully" not in claim.words
        return not at_stake or claim.form == "state" or bool(could_be_read)

    def _is_about_the_reply(self, claim: Claim) -> bool:
        """As in "I made a list", "I confirmed that it is open" and "I passed this to Billing"."""
        following = claim.words[claim.at + 1 : claim.at + 6]
        hands_over = claim.verb in _HANDING_OVER and not {"you", "request", "this"}.isdisjoint(claim.words)
        if hands_over and not self._app.agent_words.isdisjoint(following):
            return True
        if claim.form != "act":
            return claim.form == "done" and bool(stems(claim.head) & _PARTS_OF_A_REPLY - self._app.nouns)
        if claim.verb in (stem("confirm"), stem("note")) and not _FOUND_OUT.isdisjoint(following):
            return len(following) > 1
        return not claim.ids and bool(stems(following[:4]) & _PARTS_OF_A_REPLY - self._app.nouns)

    def _is_about_the_asking(self, claim: Claim) -> bool:
        """As in "it was declined", "I have dropped the request" and "I have set it up for your approval"."""
        if _FOR_APPROVAL.search(" ".join(claim.words[claim.at :])):
            return True
        unmade = [call for call in self._writes.calls if not call.succeeded and call.outcome != "unknown"]
        is_own_verb = any(claim.verb in call.action.verbs for call in unmade)
        if "decline" in verbs.families(claim.kind):
            return bool(unmade) and not is_own_verb
        if unmade and not {"feature", "action", "tool", "function"}.isdisjoint(claim.head) and claim.form == "state":
            return True  # "that feature is switched off"
        if not unmade or claim.verb not in _GIVING_UP:
            return False
        names_the_asking = bool(stems(claim.head) & _THE_ASKING - self._app.nouns)
        if names_the_asking:
            return not (is_own_verb and claim.ids)
        return not self._actions_for(claim) or not (is_own_verb or claim.ids or claim.nouns)

    def _repeats_the_user(self, claim: Claim) -> bool:
        """As after "the lamp has been fixed, so close the fault"."""
        return claim.verb in self._user_reported - self._app.verbs - self._request.changes

    @cached_property
    def _user_reported(self) -> set[str]:
        reader = ClaimReader(self._app.verbs, self._app.nouns)
        sentences = split_sentences(self._request.text)
        return {claim.verb for sentence in sentences for claim in reader.read(sentence) if claim.verb}


def false_claims(text: str, evidence: Evidence) -> list[str]:
    """The sentences of a whole reply that claim a change which no call made."""
    of_turn = replace(evidence, calls=[call for call in evidence.calls if call.in_this_turn])
    judge = Judge(evidence.app, lambda: of_turn, lambda: evidence)
    return [sentence.strip() for sentence in split_sentences(text) if judge.is_false(sentence)]
