"""The status with which each refusal is answered."""

import logging
import math
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute

from mentorgraph import errors
from mentorgraph.text import storable

log = logging.getLogger("mentorgraph")

_REFUSALS: dict[type[errors.MentorError], tuple[int, str]] = {
    errors.AccessDenied: (403, "access_denied"),
    errors.ApprovalPending: (409, "approval_pending"),
    errors.StaleConfirmation: (409, "stale"),
    errors.ThreadBusy: (409, "busy"),
    errors.InvalidInput: (422, "invalid"),
    errors.LimitReached: (429, "limit_reached"),
    errors.StorageError: (503, "unavailable"),
}


class RefusingRoute(APIRoute):
    """Answers the library's errors itself, as a router cannot add exception handlers to the host's app."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                response = await handle(request)
            except tuple(_REFUSALS) as error:
                response = _refusal(error)
            response.headers.setdefault("Cache-Control", "no-store")
            return response

        return answer


def _refusal(error: errors.MentorError) -> Response:
    status, code = next(refusal for kind, refusal in _REFUSALS.items() if isinstance(error, kind))
    body: dict[str, Any] = {"detail": storable(str(error)), "code": code}
    headers = {}
    if isinstance(error, errors.StorageError):
        log.error("A request failed, as the database cannot be used.", exc_info=error)
        body["detail"] = "The conversation store is unavailable. Try again later."
    elif isinstance(error, errors.LimitReached):
        body["retryAfter"] = math.ceil(error.retry_after)
        headers["Retry-After"] = str(body["retryAfter"])
    return JSONResponse(body, status, headers)
