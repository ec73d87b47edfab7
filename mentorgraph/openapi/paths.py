"""Fills in a path, and makes sure that it still leads to the operation that was called."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from mentorgraph.catalog.arguments import BadArguments

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")


class Paths:
    """All of an app's methods and paths, offered or not."""

    def __init__(self, routes: Iterable[tuple[str, str]]) -> None:
        self._routes = [(method, path.split("/")) for method, path in routes]

    def fill(self, method: str, template: str, escaped: Mapping[str, str]) -> str:
        """The path, with these escaped values in it.

        Escaping is not enough, as most servers decode a path before they route it.
        """
        for name, text in escaped.items():
            value = unquote(text)
            if not value.strip(".") or not value.isprintable() or "/" in value or "\\" in value:
                raise BadArguments(f"{name}: must not be empty or only dots, or hold a slash or a control character")
        pieces = enumerate(PLACEHOLDER.split(template))
        path = "".join(escaped[piece] if place % 2 else quote(piece, safe="/%:@!$&'()*+,;=") for place, piece in pieces)
        own, filled = template.split("/"), unquote(path).split("/")
        if any(other_method == method and _captures(other, own, filled) for other_method, other in self._routes):
            raise BadArguments(f"{', '.join(escaped)}: with this value, the path is that of another operation")
        return path


def _captures(other: list[str], own: list[str], filled: list[str]) -> bool:
    """Whether another path would get the request, as /users/logout would for /users/{name}."""
    if not len(other) == len(own) == len(filled):
        return False
    is_narrower = any("{" in ours and _fixed(theirs) > _fixed(ours) for theirs, ours in zip(other, own, strict=True))
    return is_narrower and all(map(_fits, other, filled))


def _fixed(segment: str) -> int:
    """How many of its characters are no placeholder."""
    return len(PLACEHOLDER.sub("", segment))


def _fits(segment: str, text: str) -> bool:
    return bool(re.fullmatch(".+".join(map(re.escape, PLACEHOLDER.split(segment)[::2])), text))
