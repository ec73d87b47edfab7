"""Finds the claims in a reply, sentence by sentence, leaving out questions, offers, conditions and negations."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, zip_longest

from mentorgraph.llm.claims.claim import CURRENCIES, Claim
from mentorgraph.llm.claims.clauses import AUXILIARIES, CELL_BREAKS, MODALS, Clause, clauses
from mentorgraph.llm.claims.forms import DETERMINERS, Form, Found, find_form
from mentorgraph.llm.claims.words import id_key, is_id, is_past, stem, tokens, word_set

_CONDITIONS = word_set("if once when whenever after before until unless whether assuming provided soon upon suppose")
_PLANS = MODALS | _CONDITIONS | word_set("proposed plan please about")
_DOUBTS = (MODALS | _CONDITIONS) | word_set(
    "not no never nothing none neither nor nobody cannot unable without maybe perhaps possibly unclear unsure unknown "
    "want wants like need needs ensure sure verify check said says mentioned wrote claims thought mistakenly "
    "incorrectly wrongly how why please stated claimed glad zero"
)
_HABITS = word_set("usually typically normally generally always often automatically only within every still currently")
_QUESTION_STARTS = AUXILIARIES | word_set("what which who how why when where anything any want need")
_NOT_DONE = word_set("not no failed error pending declined rejected refused still unchanged skipped open unknown")
_NO_DOUBT = re.compile(r"\b(?:i|we) can confirm\b|\bplease (?:note|be \w+)|^sure\b|\bno longer\b|\bmay \d")
_ITEM = re.compile(r"\s*(?:[-*+\u2022]|\d{1,3}[.)])\s")
_TABLE_RULE = re.compile(r"\s*\|?\s*:?---")
_QUOTE_MARK = re.compile('["\u201c\u201d]')
_DRAFT = re.compile(r"\b(?:draft|template|wording|suggested \w+|could (?:say|send|write))\b.{0,80}:\W*$", re.I)


class ClaimReader:
    """Reads one reply's sentences in order, since a list item or a table's row leans on the lines above it.

    Args:
        app_verbs: The stems of the verbs of the app's writes.
        nouns: The stems of words after which a plain number is an id, as in "order 12".
    """

    def __init__(self, app_verbs: frozenset[str], nouns: frozenset[str]) -> None:
        self._verbs, self._nouns = app_verbs, nouns
        self._starts_line = True
        self._in_code = self._in_quote = self._in_table = self._in_draft = self._in_item = self._in_citation = False
        self._heading: Claim | None = None
        self._heading_is_plan = False
        self._last_claim: Claim | None = None

    def read(self, sentence: str) -> list[Claim]:
        starts_line, self._starts_line = self._starts_line, sentence.endswith("\n")
        if starts_line:
            self._start_line(sentence)
        if self._in_code or self._in_citation or self._in_draft:
            return []
        words = tokens(self._unquoted(_ITEM.sub("", sentence, count=1) if _ITEM.match(sentence) else sentence))
        if not words or (words[0] == "|" and not self._in_table and not any(map(is_id, words))):
            return []
        claims = list(self._claims(words))
        if not sentence.rstrip(" \n*_").endswith((".", "!")):  # a title, such as "Updated details"
            claims = [
                claim for claim in claims if claim.at or claim.form != "state" or claim.ids or len(claim.words) < 2
            ]
        if not self._in_item:
            is_heading = words[-1] == ":"
            self._heading = claims[-1] if claims and is_heading else None
            self._heading_is_plan = is_heading and not claims and not _PLANS.isdisjoint(words)
            self._in_draft = not claims and bool(_DRAFT.search(sentence[-200:]))
        elif self._heading_is_plan:
            return [claim for claim in claims if claim.form in ("act", "event")]
        elif self._heading and starts_line and not claims and _NOT_DONE.isdisjoint(words):
            return self._under_heading(self._heading, words)
        return claims

    def _under_heading(self, heading: Claim, item: list[str]) -> list[Claim]:
        """After "I changed these:", an item such as "Order O-1" or "New address: ..." is a claim of its own."""
        if not AUXILIARIES.isdisjoint(item):
            return []
        if item[0] in ("new", "updated") and ":" in item[:4]:
            return [replace(heading, words=(*heading.words, *item[: item.index(":")]))]
        return [replace(heading, ids=self._first_ids(item))] if self._first_ids(item[:4]) else []

    def _start_line(self, sentence: str) -> None:
        line = sentence.lstrip()
        self._in_code ^= line.count("```") % 2 == 1 and line.startswith("```")
        self._in_citation, self._in_quote = line.startswith(">"), False
        self._in_table = bool(_TABLE_RULE.match(line)) or (self._in_table and "|" in line)
        self._in_item = bool(_ITEM.match(line)) or line.startswith("|")

    def _unquoted(self, sentence: str) -> str:
        """The sentence without other people's words. A short quotation, such as "Closed", is a value, and stays."""
        kept = []
        for index, part in enumerate(_QUOTE_MARK.split(sentence)):
            self._in_quote ^= index > 0
            if not self._in_quote or part.count(" ") < 2:
                kept.append(part)
        return " ".join(kept)

    def _claims(self, words: list[str]) -> Iterator[Claim]:
        parts = _statements(words)
        is_conditional = is_doubted = False
        before: Form | None = None
        last_ids = frozenset[str]()
        for clause, following in zip_longest(parts, parts[1:]):
            found = find_form(clause, self._verbs, before)
            # A doubt carries over "and": "I could not close it and mark it solved".
            is_doubted = is_doubted and clause.opener == ["and"] and clause.words[0] not in ("i", "we")
            is_doubted |= _is_doubtful(clause.words[: found.at] if found else clause.words)
            is_conditional |= clause.words[0] in _CONDITIONS
            ids = self._subject_ids(clause.words, found)
            if found and not is_doubted and not _is_no_report(found, clause, following):
                if found.form in ("act", "event") or not is_conditional:
                    about = ids or self._listed_ids(following) or (last_ids if _refers_back(found, clause) else ids)
                    self._last_claim = Claim(found.form, found.verb, about, tuple(clause.words), found.at)
                    yield self._last_claim
                before = found.form if found.verb else None
            else:
                if self._last_claim and ids and clause.opener[-1:] == ["so"] and clause.words[0] in AUXILIARIES:
                    yield replace(self._last_claim, ids=ids)  # "and so is C-2"
                before = "act" if not is_doubted and _tells_own_past(clause.words) else None
            if ids and not (last_ids and clause.opener == ["|"]):  # a table's row is about its first id
                last_ids = ids

    def _listed_ids(self, following: Clause | None) -> frozenset[str]:
        """The ids in "I closed these: C-1 and C-2"."""
        is_list = following and following.opener == [":"] and AUXILIARIES.isdisjoint(following.words)
        return self._first_ids(following.words) if following and is_list else frozenset()

    def _subject_ids(self, words: list[str], found: Found | None) -> frozenset[str]:
        return (
            (self._first_ids(words[: found.at]) or self._first_ids(words[found.at :]))
            if found
            else self._first_ids(words)
        )

    def _first_ids(self, words: list[str]) -> frozenset[str]:
        """The first id, with those that are listed beside it. A later one only describes: "as a duplicate of C-2"."""
        ids: set[str] = set()
        for index, word in enumerate(words):
            last = words[index - 1] if index else ""
            is_ordinal = len(word) == 1 and words[index + 1 : index + 2] == [":"]
            is_listed = last in (",", "and") and bool(ids) and words[index - 2].isdigit()
            is_numbered = (
                word.isdigit() and not is_ordinal and (is_listed or (stem(last) in self._nouns and not is_past(last)))
            )
            if is_id(word) or (is_numbered and CURRENCIES.isdisjoint(words[index + 1 : index + 2])):
                ids.add(id_key(word))
            elif ids and word not in (",", "and", "also", "as", "well") and stem(word) not in self._nouns:
                break
        return frozenset(ids)


def _statements(words: list[str]) -> list[Clause]:
    """The sentence's clauses, up to the start of any question."""
    parts = clauses(words)
    if "?" not in words[-3:]:
        return parts
    return parts[: next((index for index, clause in enumerate(parts) if clause.words[0] in _QUESTION_STARTS), -1)]


def _refers_back(found: Found, clause: Clause) -> bool:
    """Whether a clause that names no id is about the last one: "C-1: closed", or "I found C-1 and closed it"."""
    has_no_object = found.at == 0 and DETERMINERS.isdisjoint(clause.words[:2])
    return has_no_object or "which" in clause.opener or not {"it", "them", "they"}.isdisjoint(clause.words)


def _tells_own_past(words: list[str]) -> bool:
    return words[0] in ("i", "we") and any(is_past(word) or word == "found" for word in words)


def _is_doubtful(lead: list[str]) -> bool:
    """Whether the words before a verb deny it, wish for it or put it off. "Your check" and "I can confirm" do not."""
    words = _NO_DOUBT.sub("", " ".join(lead)).split()
    return words[:1] == ["to"] or any(
        word in _DOUBTS and last not in ("a", "the", "your") for last, word in pairwise(["", *words])
    )


def _is_no_report(found: Found, clause: Clause, following: Clause | None) -> bool:
    """Whether it is a rule ("fees are paid monthly"), a label ("Amount paid: 5") or a denial ("I paid nothing")."""
    words, after = clause.words, clause.words[found.at + 1 :]
    if after[:1] in (["no"], ["nothing"], ["none"], ["neither"]) or "nobody" in after[:2]:
        return True
    if found.form in ("act", "event"):
        return False
    if words[0] in ("since", "as") or words[-2:] == ["the", "moment"] or clause.opener[-1:] == ["because"]:
        return True
    if not (_HABITS.isdisjoint(words) and _CONDITIONS.isdisjoint(after)):
        return found.form != "done" or not _CONDITIONS.isdisjoint(after)
    if following and following.words in (["no"], ["false"]):
        return True
    if following and following.opener == [":"] and found.form == "state" and AUXILIARIES.isdisjoint(words):
        return len(words) > 1 and not is_id(following.words[0]) and not any(map(is_id, words))
    is_definite = not DETERMINERS.isdisjoint(words[:2]) or any(is_id(word) or word.isdigit() for word in words)
    is_plural = "are" in words[: found.at] and "and" not in words[: found.at]
    return is_plural and not is_definite and CELL_BREAKS.isdisjoint(clause.opener)
