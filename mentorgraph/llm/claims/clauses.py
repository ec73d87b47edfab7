"""Cuts a sentence's tokens into clauses, each with at most one thing to say."""

from dataclasses import dataclass

from mentorgraph.llm.claims.words import is_id, is_past, word_set

BE = word_set("is are am was were be been")
MODALS = word_set("will would can could should shall may might must cannot wo ca")
AUXILIARIES = BE | MODALS | word_set("has have had do does did")
CELL_BREAKS = word_set(": | - \u2014 (")

_SOFT_BREAKS = word_set(", and")
_BREAKS = _SOFT_BREAKS | CELL_BREAKS | word_set("; ) but so however while whereas although though because which")
_TAG_QUESTIONS = [["ok", "?"], ["okay", "?"], ["alright", "?"], ["anything", "else", "?"]]
_OTHER_VERBS = word_set("remains remain stays stay needs need requires require shows let please feel")


@dataclass
class Clause:
    """`opener` holds the marks and conjunctions before it. The first clause has none."""

    opener: list[str]
    words: list[str]

    @property
    def is_coordinated(self) -> bool:
        return bool(self.opener) and _SOFT_BREAKS.issuperset(self.opener)


def clauses(tokens: list[str]) -> list[Clause]:
    """A piece with no verb joins its neighbour, so "C-1, C-2 and C-3 are closed" is one clause."""
    joined: list[Clause] = []
    last_has_verb = False
    for piece in _pieces(tokens):
        has_verb = any(word in AUXILIARIES or word in _OTHER_VERBS or is_past(word) for word in piece.words)
        if joined and _belongs_to(joined[-1], last_has_verb, piece, has_verb):
            joined[-1].words += [*piece.opener, *piece.words]
            last_has_verb |= has_verb
        else:
            joined.append(piece)
            last_has_verb = has_verb
    return joined


def _belongs_to(last: Clause, last_has_verb: bool, piece: Clause, has_verb: bool) -> bool:
    if last_has_verb:
        is_list_item = (piece.opener != [",", "and"] or "," in last.words[-4:]) and piece.words not in _TAG_QUESTIONS
        return not has_verb and piece.is_coordinated and is_list_item and (len(last.words) > 2 or is_id(piece.words[0]))
    if piece.words[0] in AUXILIARIES or piece.opener == [")"] or (piece.opener == ["("] and not has_verb):
        return True
    return piece.is_coordinated and ("and" in piece.opener or is_id(last.words[-1]) or last.words[-1].isdigit())


def _pieces(tokens: list[str]) -> list[Clause]:
    pieces = [Clause([], [])]
    for index, token in enumerate(tokens):
        if token not in _BREAKS or (token == "and" and index and tokens[index - 1] == "ahead"):
            pieces[-1].words.append(token)
        elif pieces[-1].words:
            pieces.append(Clause([token], []))
        else:
            pieces[-1].opener.append(token)
    return [piece for piece in pieces if piece.words]
