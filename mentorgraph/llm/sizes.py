"""Estimates how many tokens messages take, and cuts a turn's results down to a number of them."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import AnyMessage

from mentorgraph.llm import prompts
from mentorgraph.transcript.files import file_in

BYTES_A_TOKEN = 4
_TOKENS_A_MESSAGE = 4
_TOKENS_A_PICTURE = 1_500
_BYTES_A_MEDIA_TOKEN = 100
_PICTURES = {"image", "image_url", "input_image"}
_OTHER_MEDIA = {"audio", "document", "file", "input_audio", "input_file", "media", "video"}
_SHORTEST_RESULT = 128
"""Enough to tell how a call ended."""
_NOTE_BYTES = len(prompts.cut("-" * 10_000, 0))


def tokens(messages: Iterable[AnyMessage]) -> int:
    """An estimate, as each model counts in its own way. LangChain's would count a file's base64 as text."""
    parts: list[Any] = []
    for message in messages:
        parts += message.content if isinstance(message.content, list) else [message.content]
        parts += [str(call["args"]) for call in message.tool_calls] if message.type == "ai" else []
    return sum(map(_bytes, parts)) // BYTES_A_TOKEN + _TOKENS_A_MESSAGE * len(parts)


def tokens_of_text(text: str) -> int:
    return _bytes(text) // BYTES_A_TOKEN + 1


def with_results_cut(turn: list[AnyMessage], for_results: int, for_all: int | None) -> list[AnyMessage]:
    """A turn's messages within both numbers of tokens, as far as cutting its results gets there.

    The results that the model has not seen yet get most of the room.
    """
    sizes = {i: _bytes(message.content) for i, message in enumerate(turn) if message.type == "tool"}
    if sizes and for_all is not None:
        for_results = min(for_results, for_all - tokens(message for message in turn if message.type != "tool"))
    room = (for_results - _TOKENS_A_MESSAGE * len(sizes)) * BYTES_A_TOKEN
    if not sizes or sum(sizes.values()) <= room:
        return turn
    last_call = max(i for i in range(max(sizes)) if i not in sizes)
    new, old = ([size for i, size in sizes.items() if (i > last_call) == is_new] for is_new in (True, False))
    # A power of two changes seldom, so that the start of the request stays cached.
    old_limit = 1 << _longest(old, max(room - sum(new), room // 4)).bit_length() - 1
    new_limit = _longest(new, room - sum(min(size, old_limit + _NOTE_BYTES) for size in old))
    return [_cut(m, new_limit if i > last_call else old_limit) if i in sizes else m for i, m in enumerate(turn)]


def _longest(sizes: Sequence[int], room: int) -> int:
    """How long each may be, so that all fit and the short ones stay whole."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return max(share - _NOTE_BYTES, _SHORTEST_RESULT)
        room -= size
    return 2 * max([*sizes, _SHORTEST_RESULT])


def _cut(result: AnyMessage, limit: int) -> AnyMessage:
    text = str(result.text)
    if _bytes(text) <= limit + _NOTE_BYTES:
        return result
    kept = text.encode(errors="replace")[:limit].decode(errors="ignore")
    return result.model_copy(update={"content": prompts.cut(text, len(kept))})


def _bytes(part: Any) -> int:
    """A part's size, as that of a text with as many tokens."""
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in _PICTURES:
        return _TOKENS_A_PICTURE * BYTES_A_TOKEN
    stored_apart = file.size if kind and "file_id" in part and (file := file_in(part)) and file.id else 0
    if kind in _OTHER_MEDIA:
        return max(_TOKENS_A_PICTURE, (len(str(part)) + stored_apart) // _BYTES_A_MEDIA_TOKEN) * BYTES_A_TOKEN
    return len(str(part).encode(errors="replace")) + stored_apart
