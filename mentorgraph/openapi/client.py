"""Sends one request, once, and turns the answer into an action's result or error."""

import json
import logging
import ssl
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx2

from mentorgraph.errors import ActionError, DefinitionError
from mentorgraph.openapi import styles
from mentorgraph.openapi.arguments import Request
from mentorgraph.openapi.credentials import Credentials, Identity
from mentorgraph.user import User

log = logging.getLogger("mentorgraph")

MAX_RESPONSE_BYTES = 5_000_000
APP_ERRORS = "app_errors"
"""The extension of a response that lists what an app in this process raised after it had answered."""
_MAX_MESSAGE_CHARS = 2000
_CONNECT_SECONDS = 10


class RequestFailed(Exception):
    """The app may have got the request, and what became of it is not known. The text holds no credential."""


def network() -> httpx2.AsyncBaseTransport:
    return httpx2.AsyncHTTPTransport(verify=_trusted_certificates())


@cache
def _trusted_certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Client:
    """Each request gets a bare transport of its own. So it shares no cookie or connection with another user's, is
    never retried or redirected, and is not logged with its query.
    """

    def __init__(
        self, base_url: str, credentials: Credentials, transport: Callable[[], httpx2.AsyncBaseTransport]
    ) -> None:
        self._base, self._credentials, self._transport = _parse_base_url(base_url), credentials, transport

    async def call(self, request: Request, user: User | None, idempotency_key: str | None) -> Any:
        """The app's answer.

        Raises:
            ActionError: The app refused the request, or never got it.
            RequestFailed: Anything else went wrong.
        """
        identity = await self._credentials.of(user)
        outgoing = self._build(request, identity, idempotency_key)
        try:
            async with self._transport() as transport:
                response = await transport.handle_async_request(outgoing)
                content = await _read(response)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            log.error("%s %s was not sent: %s", request.method, request.path, identity.hide(repr(error)))
            raise ActionError("The app cannot be reached, so the request was not sent.") from None
        except Exception as error:
            problem = identity.describe(error)
        else:
            for raised in response.extensions.get(APP_ERRORS, ()):
                log.error("%s %s raised an exception:\n%s", request.method, request.path, identity.describe(raised))
            return _result(response, content, identity, is_write=idempotency_key is not None)
        # Raised out here, so that it does not carry the first exception, whose text may hold a credential.
        raise RequestFailed(f"{request.method} {request.path} got no answer:\n{problem}")

    def _build(self, request: Request, identity: Identity, idempotency_key: str | None) -> httpx2.Request:
        headers = httpx2.Headers({"Accept": "application/json, */*;q=0.5", "User-Agent": "mentorgraph"})
        headers.update(identity.headers)
        if request.content_type:
            headers["Content-Type"] = request.content_type
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        pairs = [(name, value) for name, value in request.query if name not in self._credentials.query_keys]
        query = styles.joined(pairs + [(name, quote(value, safe="")) for name, value in identity.query.items()])
        target = self._base.raw_path.rstrip(b"/") + (f"{request.path}?{query}" if query else request.path).encode()
        try:
            url = self._base.copy_with(raw_path=target)
        except httpx2.InvalidURL:
            raise ActionError("The request was not sent, as its values are too long for a URL.") from None
        return httpx2.Request(
            request.method,
            url,
            headers=headers,
            content=request.content,
            files=[(name, (None, value)) for name, value in request.parts],
            # The wait for an answer is bounded by the action's own timeout.
            extensions={"timeout": {"connect": _CONNECT_SECONDS}},
        )


def _parse_base_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
    except (httpx2.InvalidURL, TypeError):
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise DefinitionError(
            "base_url must be like https://example.com/api, with no query and no password. Credentials go in headers."
        )
    return url


async def _read(response: httpx2.Response) -> bytes | None:
    """The body, or None if it broke off. Reading stops just past the limit."""
    content = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_RESPONSE_BYTES:
                break
    except httpx2.RequestError:
        return None
    finally:
        await response.aclose()
    return bytes(content)


def _result(response: httpx2.Response, content: bytes | None, identity: Identity, *, is_write: bool) -> Any:
    status = f"HTTP {response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}".strip()
    is_whole = content is not None and len(content) <= MAX_RESPONSE_BYTES
    body = _decode(response, content, identity) if content and is_whole else None
    # 307 and 308 ask for the same request elsewhere. Other redirects often follow a write that has succeeded.
    if response.is_client_error or response.status_code in (307, 308):
        raise ActionError(f"{status}: {_message(body)}" if body else status)
    if not response.is_success:
        raise RequestFailed(f"The app answered {status}." + " No redirect is followed." * response.is_redirect)
    if not is_whole:
        problem = "broke off" if content is None else f"is over {MAX_RESPONSE_BYTES:,} bytes, too large to read"
        if not is_write:
            raise ActionError(f"The response {problem}.")
        return f"{status}. The response {problem}."
    if response.status_code == 202:
        return {"status": f"{status}: the app has taken the request, and may not have finished it", "response": body}
    return status if body is None else body


def _decode(response: httpx2.Response, content: bytes, identity: Identity) -> Any:
    """JSON as data, other text as it is, and anything else as a note."""
    media_type = response.headers.get("Content-Type", "text/plain").partition(";")[0].strip().lower()
    if not (media_type.startswith("text/") or media_type.endswith(("json", "xml", "yaml"))):
        return f"[{len(content):,} bytes of {media_type:.100}, not shown]"
    text = identity.hide(content.decode(response.encoding or "utf-8", "replace"))
    try:
        return json.loads(text) if media_type.endswith("json") else text
    except (ValueError, RecursionError):
        return text


def _message(body: Any) -> str:
    """The app's own words. FastAPI and Django REST framework wrap them as {"detail": ...}."""
    if isinstance(body, dict) and len(body) == 1:
        body = body.get("detail", body)
    return styles.as_text(body)[:_MAX_MESSAGE_CHARS]
