"""The ways in which an English clause says that something was done."""

import re
from typing import Literal, NamedTuple

from mentorgraph.llm.claims.clauses import AUXILIARIES, BE, CELL_BREAKS, Clause
from mentorgraph.llm.claims.verbs import NEVER_CHANGES
from mentorgraph.llm.claims.words import is_id, is_past, number, stem, word_set

Form = Literal["act", "event", "state", "now", "done"]
"""For example: "I closed it", "it has been closed", "it is closed", "it is now urgent" and "all set"."""

DETERMINERS = word_set("the a an your their his her its our my this that these those both all each every it them you")

_FILLERS = word_set("now just already also successfully all both then finally indeed officially fully duly since each")
_PREPOSITIONS = word_set("as to for with on at from in by off out up back down successfully")
_LEAD_IN = re.compile(
    r"\b(?:i|we) (?:\w+ ){0,3}?"
    r"(?:(?:went|gone) ahead and|(?:managed|able|proceeded) to|got (?:it|that|this|them))(?: \w+ly)?$"
)
_DONE = re.compile(
    r"^(?:(?:ok|okay|all|and|that|consider it|consider that) )*(?:done|sorted|finished|success|complete|handled)"
    r"(?: now| for you| as (?:you )?\w+)?$"
    r"|\b(?:all set|good to go|taken care of|took care of|got rid of|all squared away|did the trick)\b"
    r"|\b(?:is|are|was|were|been) (?:\w+ly |now |all |both |already )*(?:done|sorted|complete|successful)\b"
    r"|\b(?:went|gone) through(?! (?:the|your|all|each|every)\b)|\b(?:took|taken) effect\b|\bsucceeded\b"
    r"|\b(?:is|are) (?:now )?(?:on (?:its|their|the) way|in place|in effect|off the)\b"
    r"|^(?:i|we) (?:have done|did) (?:it|that|so|this|both|as)\b|^(?:that|it) worked$|^\w+ (?:successful|complete)$"
)
_GONE = re.compile(r"\b(?:is|are) (?:now )?gone\b")
_NOW = re.compile(
    r"\b(?:(?:is|are|has|have) now|now (?:has|have|shows?|reads?|stands|belongs)"
    r"|(?:is|are)(?= no longer| .{1,40} (?:now|again)$)) "
)
_NO_NEW_STATE = word_set("ready waiting awaiting pending up time able possible clear available eligible")


class Found(NamedTuple):
    """`at` is the place of the verb, or else of the phrase."""

    form: Form
    at: int
    verb: str | None = None


def find_form(clause: Clause, app_verbs: frozenset[str], before: Form | None) -> Found | None:
    """How the clause tells of a change, if it does.

    Args:
        clause: The clause.
        app_verbs: The stems of the verbs of the app's writes.
        before: The form that a clause with no subject continues, as in "I found C-1 and closed it".
    """
    words = clause.words
    text = " ".join(words)
    done = _DONE.search(text)
    if done:
        return Found("done", text.count(" ", 0, done.start()))
    if gone := _GONE.search(text):
        return Found("state", text.count(" ", 0, gone.end()), stem("remove"))
    for at, word in enumerate(words):
        could_be_verb = (is_past(word) and word != "did") or (at > 2 and words[at - 1] in ("to", "successfully"))
        could_change = could_be_verb and (stem(word) not in NEVER_CHANGES or stem(word) in app_verbs - {"go"})
        if could_change and (form := _form_at(clause, at, before)):
            return Found(form, at, stem(word))
    if (now := _NOW.search(text)) and _is_new_state(text[now.end() :].partition(" ")[0], words):
        return Found("now", text.count(" ", 0, now.end()))
    return Found("state", len(words) - 1) if words[-1] == "\u2705" and any(map(is_id, words)) else None


def _form_at(clause: Clause, at: int, before: Form | None) -> Form | None:
    words = clause.words
    if _LEAD_IN.search(" ".join(words[max(0, at - 8) : at])):
        return "act"
    if not is_past(words[at]):
        return None
    start = at
    while start and at - start < 7 and _is_in_verb_group(words[start - 1]):
        start -= 1
    group, subject = set(words[start:at]), words[start - 1] if start else None
    if "be" in group or "had" in group:
        return None
    if subject in ("i", "we"):
        return None if group & BE else "act"
    if subject == "you" and not group & {*BE, "successfully"}:
        return None
    if group & {"been", "successfully", "now", "just", "got"} or words[at + 1 : at + 2] == ["successfully"]:
        return "event"
    if group & BE:
        return "state"
    if group & AUXILIARIES:
        return "event" if subject in ("specialist", "team", "system") or not _has_object(words, at) else None
    if subject is None and before and clause.is_coordinated:
        return before
    return _fragment(clause, at, subject, before)


def _fragment(clause: Clause, at: int, subject: str | None, before: Form | None) -> Form | None:
    """The form of a clause with no auxiliary, such as "Closed C-1" or "Refund issued", but not "Updated details"."""
    words = clause.words
    ends_here = at + 1 == len(words) or words[at + 1] in _PREPOSITIONS or words[at + 1] == "\u2705"
    if subject is None:
        if _has_object(words, at):
            return "state" if CELL_BREAKS.intersection(clause.opener) else "event"
        is_whole_sentence = not clause.opener and len(words) < 9 and AUXILIARIES.isdisjoint(words)
        return "state" if ends_here or is_whole_sentence else None
    if at > 8 or AUXILIARIES.intersection(words[: at + 12]) or subject in DETERMINERS - {"it", "both", "all"}:
        return None
    return "state" if ends_here and (before or clause.opener != ["and"]) else None


def _has_object(words: list[str], at: int) -> bool:
    after = words[at + 1 : at + 3]
    return bool(after) and (after[0] in DETERMINERS or any(is_id(word) or number(word) is not None for word in after))


def _is_in_verb_group(word: str) -> bool:
    is_adverb = word in _FILLERS or word.endswith("ly") or word == "\u2705"
    return is_adverb or word in BE or word in ("has", "have", "had", "got")


def _is_new_state(first_word: str, words: list[str]) -> bool:
    return first_word not in _NO_NEW_STATE and not first_word.endswith("ing") and words[0] not in ("i", "we")
