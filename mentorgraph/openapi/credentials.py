"""Gets the headers by which an app knows the user, and keeps their secrets out of results and logs."""

import asyncio
import json
import logging
import re
import traceback
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from mentorgraph.errors import ActionError, DefinitionError
from mentorgraph.openapi.document import Document
from mentorgraph.user import User

log = logging.getLogger("mentorgraph")

Headers = Mapping[str, str] | Callable[[User], Mapping[str, str] | Awaitable[Mapping[str, str]]]

_NOT_SENT = "The request was not sent, as the user's credentials are not available."
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_SECRET_NAME = re.compile("auth|cookie|key|token|secret|session|password|signature|jwt", re.IGNORECASE)
_MIN_SECRET_CHARS = 8


@dataclass(frozen=True)
class Identity:
    """What one request carries to say whose it is."""

    headers: dict[str, str] = field(default_factory=dict, repr=False)
    query: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def hide(self, text: str) -> str:
        """The text without any secret, which an app may echo in a response or an exception."""
        for secret in self.secrets:
            text = text.replace(secret, "[hidden]")
        return text

    def describe(self, error: Exception) -> str:
        """An exception's traceback, fit for a log. A log needs no header at all, whatever its name."""
        text = self.hide("".join(traceback.format_exception(error)))
        for value in filter(None, [*self.headers.values(), *self.query.values()]):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "[hidden]", text)
        return text


class Credentials:
    def __init__(self, headers: Headers | None, document: Document) -> None:
        if not (headers is None or callable(headers) or isinstance(headers, Mapping)):
            raise DefinitionError("headers must be a function from the user to a dict of headers, or such a dict.")
        self._headers, self.are_given = headers, headers is not None
        schemes = document.section("components", "securitySchemes").values()
        keys = [scheme for scheme in schemes if isinstance(scheme, dict) and scheme.get("type") == "apiKey"]
        self._key_names = {str(key.get("name")).lower() for key in keys}
        self._header_keys = {key.get("name") for key in keys if key.get("in") == "header"}
        self.query_keys = {key.get("name") for key in keys if key.get("in") == "query"}

    async def of(self, user: User | None) -> Identity:
        """Asked anew for each call, so that a token may expire while a confirmation waits."""
        given = await self._ask(user)
        in_query = self.query_keys - self._header_keys
        secrets = {
            spelling
            for name, value in given.items()
            if _SECRET_NAME.search(name) or name.lower() in self._key_names
            for secret in _secrets_in(name, value)
            if len(secret) >= _MIN_SECRET_CHARS and not (user and secret in (user.id, user.tenant))
            for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], secret.replace("/", "\\/"))
        }
        return Identity(
            headers={name: value for name, value in given.items() if name not in in_query},
            query={name: value for name, value in given.items() if name in in_query},
            secrets=tuple(sorted(secrets, key=len, reverse=True)),
        )

    async def _ask(self, user: User | None) -> dict[str, str]:
        try:
            given: Any = self._headers or {}
            if callable(given):
                given = await asyncio.to_thread(given, user)  # it may block, on a token store for example
            if isinstance(given, Awaitable):
                given = await given
        except ActionError:
            raise
        except Exception as error:
            # Its text may quote a token, so the log gets only its type and place.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error("The headers function of load_api raised %s:\n%s", type(error).__name__, place)
        else:
            if isinstance(given, Mapping) and all(_is_header(name, value) for name, value in given.items()):
                return {name: value.strip() for name, value in given.items()}
            log.error("The headers of load_api must be a dict of names and values, all ASCII text on one line.")
        raise ActionError(_NOT_SENT)


def _is_header(name: object, value: object) -> bool:
    if not (isinstance(name, str) and isinstance(value, str)):
        return False
    return bool(_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value))


def _secrets_in(name: str, value: str) -> list[str]:
    """The whole value, and each cookie in it, or the token after a word such as Bearer."""
    if name.lower() == "cookie":
        return [value, *(cookie.partition("=")[2].strip('" ') for cookie in value.split(";"))]
    return [value, value.rpartition(" ")[2]]
