"""The routes, and the status with which each refusal is answered."""

import logging
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

from ag_ui.core import RunAgentInput
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from mentorgraph import errors
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.user import User
from mentorgraph.web import incoming, outgoing
from mentorgraph.web.stream import RunResponse

log = logging.getLogger("mentorgraph")

_STATUSES: dict[type[errors.MentorError], int] = {
    errors.AccessDenied: 403,
    errors.ApprovalPending: 409,
    errors.StaleConfirmation: 409,
    errors.ThreadBusy: 409,
    errors.InvalidInput: 422,
    errors.LimitReached: 429,
}


def create_router(
    mentor: Mentor,
    *,
    current_user: Callable[..., Any],
    allow_anonymous: bool = False,
    max_body_bytes: int = 4_000_000,
) -> APIRouter:
    """Routes for chatting, reading threads and deciding as a second person.

    `current_user` is a FastAPI dependency that gives the authenticated `User`, or None if there is none.
    """
    require_mentor(mentor, "create_router")
    if not callable(current_user):
        raise errors.DefinitionError(
            "current_user must be a FastAPI dependency: the function itself, without Depends(...) around it."
        )
    if type(max_body_bytes) is not int or max_body_bytes <= 0:
        raise errors.DefinitionError(f"max_body_bytes must be a positive int, not {max_body_bytes!r}.")

    async def visitor(user: Annotated[Any, Depends(current_user)]) -> User | None:
        if not isinstance(user, User | None):
            raise errors.DefinitionError(f"current_user must give a mentorgraph.User or None, not {type(user)}.")
        return user if allow_anonymous else await signed_in(user)

    async def signed_in(user: Annotated[User | None, Depends(visitor)]) -> User:
        if user is None:
            raise HTTPException(401, "Sign in first.")
        return user

    router = APIRouter(dependencies=[Depends(_answer_refusals), Depends(_forbid_caching)])

    @router.post("/run")
    async def run(request: Request, user: Annotated[User | None, Depends(visitor)]) -> Response:
        """Send a message or a decision. The body is an AG-UI `RunAgentInput`, and the answer a stream of events."""
        body = await incoming.read_body(request, RunAgentInput, max_body_bytes)
        chat = mentor.chat(user, body.thread_id)
        return await RunResponse.start(chat, await incoming.read_move(body, chat), body.run_id)

    @router.get("/threads")
    async def threads(user: Annotated[User | None, Depends(visitor)]) -> list[dict[str, Any]]:
        """The user's threads, the last used first."""
        return [
            {"id": thread.id, "title": thread.title, "createdAt": thread.created_at, "updatedAt": thread.updated_at}
            for thread in await mentor.athreads(user)
        ]

    @router.get("/threads/{thread_id:path}")
    async def thread(thread_id: str, user: Annotated[User | None, Depends(visitor)]) -> outgoing.ThreadView:
        """A thread's messages, and the confirmation that it waits for."""
        chat = mentor.chat(user, thread_id)
        pending = outgoing.interrupt(asked) if (asked := await chat.apending()) else None
        return outgoing.ThreadView(id=thread_id, messages=outgoing.messages(await chat.ahistory()), pending=pending)

    @router.get("/approvals")
    async def approvals(user: Annotated[User, Depends(signed_in)]) -> list[outgoing.Interrupt]:
        """The requests that the user may decide as the second person, oldest first."""
        return [outgoing.interrupt(waiting, for_approver=True) for waiting in await mentor.aapprovals(user)]

    @router.post("/approvals/{id}")
    async def decide(id: str, request: Request, user: Annotated[User, Depends(signed_in)]) -> dict[str, str]:
        """Decide as the second person: `{"type": "approve"}`, or `{"type": "reject", "message": "why"}`."""
        body = await incoming.read_body(request, incoming.ApproverDecision, max_body_bytes)
        deciding = mentor.aapprove(user, id) if body.type == "approve" else mentor.areject(user, id, body.message)
        return {"outcome": await deciding}

    return router


async def _answer_refusals() -> AsyncIterator[None]:
    try:
        yield
    except tuple(_STATUSES) as error:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        raise HTTPException(status, str(error)) from None
    except errors.StorageError:
        log.exception("A request failed, as the database cannot be used.")
        raise HTTPException(503, "The conversation store is unavailable. Try again later.") from None


async def _forbid_caching(response: Response) -> None:
    response.headers["Cache-Control"] = "no-store"
