"""One statement that a change was made."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.forms import Form
from mentorgraph.llm.claims.words import SMALL_WORDS, number, stem, stems, word_set

CURRENCIES = word_set("euro euros eur dollar dollars usd pound pounds gbp")


@dataclass(frozen=True)
class Claim:
    """`verb` is a stem, `ids` are the records that it says were changed, and `at` is the verb's place in `words`."""

    form: Form
    verb: str | None
    ids: frozenset[str]
    words: tuple[str, ...]
    at: int

    @cached_property
    def head(self) -> tuple[str, ...]:
        """The first words of what was changed."""
        return self.words[self.at + 1 : self.at + 4] if self.form == "act" else self.words[: min(self.at, 4)]

    @cached_property
    def is_phrasal(self) -> bool:
        """Whether the verb is like "turned it down", where the verb alone does not say what happened."""
        has_particle = not {"on", "off", "up", "down"}.isdisjoint(self.words[self.at : self.at + 4])
        return has_particle and self.verb in (stem("turn"), stem("take"), stem("bring"))

    @cached_property
    def kind(self) -> frozenset[str]:
        """The stems that say what sort of change it was. There are none in "done" or in "it was updated"."""
        if self.form == "now" or self.is_phrasal:
            return frozenset()
        if self.verb and self.verb not in verbs.GENERAL:
            return frozenset([self.verb])
        after = pairwise(("", *self.words[self.at + 1 :]) if self.verb else ())
        states = stems(word for last, word in after if last in ("as", "to", "it", "") and word.endswith("ed"))
        if marked_as := states & verbs.KNOWN - verbs.GENERAL:
            return marked_as
        return stems(filter(_names_a_change, self.head)) if not self.verb or self.verb in verbs.LIGHT else frozenset()

    @cached_property
    def nouns(self) -> frozenset[str]:
        words = (word for word in self.words if word.isalpha() and len(word) > 2 and word not in SMALL_WORDS)
        return stems(words) - {self.verb} - verbs.GENERAL

    @cached_property
    def amounts(self) -> frozenset[float]:
        """The sums of money that it names."""
        pairs = pairwise((*self.words, ""))
        sums = (number(word) for word, unit in pairs if unit in CURRENCIES or word[:1] in "$\u20ac\u00a3")
        return frozenset(amount for amount in sums if amount is not None)


def _names_a_change(word: str) -> bool:
    """As the nouns "refund" and "renewal" do."""
    families = verbs.families([stem(word)])
    is_separate = bool(families & verbs.SEPARATE_ACTS) and not word.endswith("ed")
    return is_separate or (bool(families) and word.endswith(("al", "ion", "ment")))
