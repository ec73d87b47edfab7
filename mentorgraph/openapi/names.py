"""Makes the names in a description into names that every provider takes."""

import re
import unicodedata
from collections.abc import Iterable

_MAX_CHARS = 64


def legal(text: str, fallback: str, *, hyphens: bool = True) -> str:
    """The text in ASCII letters, digits, _ and -, or `fallback` if it has none."""
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    name = "_".join(re.findall(r"[\w-]+" if hyphens else r"\w+", unaccented, re.ASCII))
    name = re.sub("^_+", "_", name)
    return (name if re.match("[A-Za-z_]", name) else f"{fallback}_{name}".rstrip("_"))[:_MAX_CHARS]


class Names:
    """Gives out each name once."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)

    def take(self, *choices: str) -> str:
        """The first choice that is free, or else the last with a number."""
        name = next((name for choice in choices if (name := choice[:_MAX_CHARS]) not in self._taken), None)
        number = 1
        while name is None or name in self._taken:
            number += 1
            name = f"{choices[-1][: _MAX_CHARS - len(str(number)) - 1]}_{number}"
        self._taken.add(name)
        return name
