"""What the user's message asks for."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property

from mentorgraph.llm.claims import verbs
from mentorgraph.llm.claims.clauses import AUXILIARIES, MODALS
from mentorgraph.llm.claims.facts import AppFacts
from mentorgraph.llm.claims.sentences import split_sentences
from mentorgraph.llm.claims.words import SMALL_WORDS, id_key, is_id, is_past, stem, stems, tokens, word_set

_MAX_CHARS = 2_000
_BEFORE_A_VERB = re.compile(
    r"(?:^|[,;:\u2014] |\b(?:and|then|so|please|just|now|also|kindly|to be|let(?: us)?|"
    r"(?:can|could|would|will) (?:you|we)|"
    r"help me|(?:want|wants|like|need|needs|have|has|you) to|(?:want|need|like) an?) )(?=([a-z-]+)(?: (\S+))?)"
)
_WISH = re.compile(r"\b(?:need|want|would like|get me|give me) (?:(?:a|an|some|new|another|more) )*(\w+)")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_YES = word_set("yes yeah yep sure ok okay confirm confirmed approve approved correct same retry again")
_GO_AHEAD = word_set("proceed ahead")
_THANKS = word_set("hi hello hey thanks thank bye goodbye cheers great perfect cool nothing")
_ASKING = (AUXILIARIES - {"do"}) | word_set(
    "what which who whose when where why how show list find look get tell check search give read explain summarize "
    "summarise remind"
)
_NO_ORDER = _ASKING | _YES | SMALL_WORDS | word_set("but so if since no not just only all both about maybe actually")
_AFTER_A_NOUN = word_set("number id is was status of")


@dataclass(frozen=True)
class Request:
    """`changes` holds the stems of the verbs of change that it asks for. A plain "yes" asks for "do"."""

    text: str
    changes: frozenset[str]
    ids: frozenset[str]
    targets: dict[str, str]
    """The ids that it asks to have changed, each as the user wrote it."""
    figures: frozenset[str]
    """Its ids, numbers and times."""
    words: frozenset[str]
    names: frozenset[str]
    """The stems of the words that it writes with a capital, as it would a person's name."""
    only_asks: bool
    """Whether it is a question, a look-up, a greeting or thanks."""

    @cached_property
    def stems(self) -> frozenset[str]:
        return stems(self.words)

    def asks_for(self, kind: frozenset[str]) -> bool:
        """Whether it asks for a change of this kind, which is given as stems."""
        if not (kind and self.changes) or verbs.DO in self.changes or kind & self.stems:
            return bool(self.changes)
        wanted = verbs.families(self.changes - verbs.GENERAL)
        if self.changes & verbs.GENERAL:
            wanted |= verbs.DETAILS
        return bool(verbs.families(kind) & wanted) or not kind & verbs.KNOWN


def _shortened(text: str) -> str:
    """The start and the end of a long message. Its middle is most likely pasted."""
    return text if len(text) <= _MAX_CHARS else f"{text[: _MAX_CHARS // 2]}\n{text[-_MAX_CHARS // 2 :]}"


def read_request(text: str, app: AppFacts) -> Request:
    known_verbs = verbs.KNOWN | app.verbs
    text = _shortened(text)
    sentences = [words for sentence in split_sentences(text) if (words := tokens(sentence))]
    words = [word for sentence in sentences for word in sentence]
    changes = {verb for sentence in sentences for verb in _orders(sentence, known_verbs)}
    # "I need a new card" asks for whatever the app does with cards.
    wanted = stems(word for found in _WISH.finditer(" ".join(words)) for word in found[1].split())
    if wanted & app.nouns:
        changes.update(verb for action in app.writes if wanted & action.nouns for verb in action.verbs)
    is_courtesy = not _THANKS.isdisjoint(words) and len(words) < 9
    asks = "?" in words or is_courtesy or any(sentence[0] in _ASKING for sentence in sentences)
    if not _GO_AHEAD.isdisjoint(words) or not (changes or asks or _YES.isdisjoint(words[:4])):
        changes.add(verbs.DO)
    return Request(
        text=text,
        targets=_targets(sentences, text, known_verbs) if changes else {},
        changes=frozenset(changes),
        ids=frozenset(id_key(word) for word in words if is_id(word)),
        figures=frozenset(id_key(word) for word in words if any(map(str.isdigit, word))),
        words=frozenset(words),
        names=stems(name.lower() for name in _NAME.findall(text)),
        only_asks=asks and not changes,
    )


def _targets(sentences: list[list[str]], text: str, known_verbs: Container[str]) -> dict[str, str]:
    """The first id of each order, and those listed beside it. In "close C-1, it is like C-2", C-2 is no target."""
    parts = (part.split() for words in sentences for part in re.split(r" (?:,|;|and|then|also) ", " ".join(words)))
    firsts = (
        next(filter(is_id, part if stem(part[0]) in known_verbs or part[0] == "please" else part[:2]), None)
        for part in parts
        if part
    )
    return {id_key(id): found[0] for id in firsts if id and (found := re.search(re.escape(id), text, re.I))}


def _orders(words: list[str], known_verbs: Container[str]) -> Iterator[str]:
    """The stems of the verbs with which a sentence asks for a change."""
    if words[-1] == "?" and words[0] in _ASKING - MODALS:
        return
    for found in _BEFORE_A_VERB.finditer(" ".join(words)):
        verb, following = found[1], found[2]
        is_report = verb.endswith("ed") and is_past(verb) and found[0] != "to be "
        is_noun = following in _AFTER_A_NOUN
        is_look_up = verb in _ASKING and following in ("me", "us")
        if is_report or is_noun or is_look_up or (verb == "do" and following in ("you", "i", "we", "not")):
            continue
        # A word that we do not know is a verb if it starts the sentence and has an object: "Water the roses".
        has_object = found.start() == 0 and following in ("the", "my", "our", "it", "them")
        is_other_verb = has_object and verb not in _NO_ORDER and stem(verb) not in verbs.NEVER_CHANGES
        if is_other_verb or stem(verb) in known_verbs:
            yield stem(verb)
