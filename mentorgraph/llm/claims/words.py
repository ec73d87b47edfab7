"""English words: tokens, stems and ids."""

import functools
import re
from collections.abc import Iterable


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


SMALL_WORDS = word_set(
    "a an the to of for in on at by as and or with from is are was been has now again it its id that this"
)

_IRREGULAR = dict(
    pair.split(":")
    for pair in word_set(
        "sent:send resent:resend paid:pay repaid:repay made:make gave:give given:give took:take taken:take put:put "
        "set:set reset:reset shut:shut cut:cut split:split sold:sell bought:buy froze:freeze frozen:freeze held:hold "
        "unfroze:unfreeze unfrozen:unfreeze wrote:write written:write withdrew:withdraw withdrawn:withdraw ran:run "
        "lent:lend hid:hide hidden:hide built:build rebuilt:rebuild told:tell undid:undo undone:undo done:do did:do "
        "left:leave brought:bring threw:throw thrown:throw fed:feed gone:go went:go spun:spin torn:tear tore:tear"
    )
)
_NOUNS = {"closure": "close", "delivery": "deliver", "suspension": "suspend", "subscription": "subscribe"}
_ENDINGS = [
    re.compile(rf"(?<=\w{{3}})(?:{ends})$") for ends in ("(?<!s)s", "ed|ing", r"(?<=\w{4})ation|ion|ment|al", "e")
]
_TOKEN = re.compile(r"[$\u20ac\u00a3#]?\w++(?:(?:[-.@'/]|(?<=\d)[,:](?=\d))\w++)*+|[,;:|?()\u2014\u2705]|(?<= )-(?= )")
_SAME_MARKS = str.maketrans({"\u2019": "'", "\u2013": "-", "\u2011": "-", "\u2713": "\u2705", "\u2714": "\u2705"})
_CONTRACTION = re.compile(r"n't\b|'(?:ve|re|ll|d|m)\b|(\b(?:it|that|there|here|what|who|everything|s?he))?'s\b")
_SPELLED_OUT = {"n't": " not", "'ve": " have", "'re": " are", "'ll": " will", "'d": " would", "'m": " am", "'s": ""}
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ID = re.compile(r"#\w+|.+@.+|(?=.*\d)(?=.*[a-z])[\w-]+")
_QUANTITY = re.compile(r"[\d.,:]+(?:st|nd|rd|th|[ap]m|[a-z]{1,2}|min|-[a-z-]+)|\d{4}-\d\d-\d\dt.*")


def tokens(text: str) -> list[str]:
    """Lower-case words and the marks that part clauses. Contractions are spelled out, and Markdown is dropped."""
    text = text.lower() if text.isascii() else text.translate(_SAME_MARKS).lower()
    if "'" in text:
        text = _CONTRACTION.sub(lambda found: f"{found[1]} is" if found[1] else _SPELLED_OUT[found[0]], text)
    return [token.strip("_") for token in _TOKEN.findall(text)]


@functools.lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """What the forms of a word share: "cancel", "cancelled" and "cancellation" have one stem."""
    word = _IRREGULAR.get(word) or _NOUNS.get(word) or word
    for ending in _ENDINGS:
        word = ending.sub("", word)
    if len(word) > 5:
        word = word.removesuffix("at")  # "activate" meets "activation"
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:-1] + "y" if word.endswith("i") else word


def stems(words: Iterable[str]) -> frozenset[str]:
    return frozenset(map(stem, words))


def stem_set(text: str) -> frozenset[str]:
    return stems(text.split())


def name_words(name: str) -> list[str]:
    """The words of `close_case`, of `closeCase` or of a sentence."""
    return [word.lower() for word in _NAME_PART.findall(name)]


def is_past(word: str) -> bool:
    return word in _IRREGULAR or (word.endswith("ed") and not word.endswith("eed"))


def is_id(word: str) -> bool:
    """Whether a token names a record by itself, as C-1, #42 and an e-mail address do, and "2nd" and "10am" do not."""
    return not word.isalpha() and len(word) < 200 and bool(_ID.fullmatch(word)) and not _QUANTITY.fullmatch(word)


def id_key(word: str) -> str:
    """One spelling for C-1, c1 and #C-1."""
    return word.lstrip("#").replace("-", "")


def id_shape(key: str) -> str:
    """What ids of one sort share: the letters before their number, or else their length."""
    prefix = key.rstrip("0123456789")
    return "@" if "@" in key else prefix if not any(map(str.isdigit, prefix)) else str(len(key))


def number(word: str) -> float | None:
    digits = word.lstrip("$\u20ac\u00a3").replace(",", "")
    return float(digits) if digits.isascii() and digits.replace(".", "", 1).isdigit() else None
