"""Whether the thread's reads bear a claim out."""

from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.claim import Claim
from mentorgraph.llm.claims.evidence import Evidence
from mentorgraph.llm.claims.facts import CallFacts, Record
from mentorgraph.llm.claims.words import SMALL_WORDS, id_key, stem


class Reads:
    def __init__(self, evidence: Evidence) -> None:
        self._request = evidence.request
        self.calls = [call for call in reversed(evidence.calls) if not call.action.is_write and call.outcome == "done"]

    def looked_at(self, claim: Claim) -> bool:
        """Whether anything was read about each record that the claim names."""
        return all(self._about(id) for id in claim.ids or [None])

    def found_any(self, nouns: frozenset[str]) -> bool:
        """Whether a read was about such things, going by its name and its result."""
        return any(nouns & call.action.name_stems or nouns & call.field_stems for call in self.calls)

    def returned(self, claim: Claim, *, in_any_form: bool = False) -> bool:
        """Whether a read gave this state for each record that the claim names.

        Args:
            claim: A claim that does not say who made the change.
            in_any_form: Whether "refund: 30" is enough for "refunded". If not, only a value such as "refunded" is.
        """
        wanted = _wanted(claim)
        in_any_form |= _gives_a_value(claim)

        def says_so(record: Record, id: str | None) -> bool:
            chain = list(record.chain())
            said = [words for part in chain for words in ((part.stems, part.words) if in_any_form else (part.states,))]
            is_about = id is None or any(id in part.words for part in chain)
            return is_about and all(any(choices & words for words in said) for choices in wanted)

        # After "Close C-1", "it is closed" is about C-1.
        ids = claim.ids or (self._request.changes and self._request.ids) or [None]
        found = (any(says_so(record, id) for call in self._about(id) for record in call.records) for id in ids)
        return bool(wanted) and (all(found) if claim.ids else any(found))

    def _about(self, id: str | None) -> list[CallFacts]:
        return [call for call in self.calls if id is None or id in call.words]


def _gives_a_value(claim: Claim) -> bool:
    """As "it is now urgent" and "it is set to 200" do, where the words after the verb say it all."""
    has_value = claim.words[claim.at + 1 : claim.at + 2] in (("to",), ("as",), ("at",))
    return claim.verb is None or (claim.form == "state" and not claim.kind and has_value)


def _wanted(claim: Claim) -> list[frozenset[str]]:
    """What a record must say: one word of each of these sets."""
    if _gives_a_value(claim):
        state = [word for word in claim.words[claim.at + bool(claim.verb) :] if word not in SMALL_WORDS]
        return [frozenset([stem(word), id_key(word)]) for word in state]
    kind = claim.kind or frozenset([claim.verb or ""])
    claimed = verbs.families(kind)
    alike = (verb for verb, families in verbs.FAMILIES.items() if families <= claimed)
    return [kind.union(alike) if claimed & verbs.SEPARATE_ACTS else kind]
