"""The routes."""

from collections.abc import Callable
from typing import Annotated, Any

from ag_ui.core import Interrupt, ResumeEntry, RunAgentInput
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import RootModel
from pydantic.alias_generators import to_camel

from mentorgraph import errors
from mentorgraph.approvals import decide
from mentorgraph.chat import Chat
from mentorgraph.drivers import ASYNC
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.reading import PAGE_TURNS
from mentorgraph.reply import Status
from mentorgraph.user import User
from mentorgraph.web import interrupts
from mentorgraph.web.assets import asset
from mentorgraph.web.incoming import read_body, visitor_key
from mentorgraph.web.outgoing import ThreadView, thread_view
from mentorgraph.web.refusals import RefusingRoute
from mentorgraph.web.resumes import InboxDecisions, read_decisions
from mentorgraph.web.runs import read_run
from mentorgraph.web.stream import RunResponse

_PAGE_BATCHES = 100


def create_router(
    mentor: Mentor,
    *,
    current_user: Callable[..., Any],
    allow_anonymous: bool = False,
    max_body_bytes: int = 4_000_000,
) -> APIRouter:
    """Routes for chatting, reading threads and deciding from an inbox, and the elements that use them.

    Args:
        mentor: The app.
        current_user: A FastAPI dependency that gives the authenticated `User`, or None if there is none.
        allow_anonymous: Whether None may chat, as a visitor with no roles and a budget of messages.
        max_body_bytes: The size of a request's body.

    Raises:
        DefinitionError: An argument is not what it should be.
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

    router, graph, app = APIRouter(route_class=RefusingRoute), mentor._graph, mentor._app

    async def decide_all(entries: list[ResumeEntry], user: User) -> dict[str, Status]:
        ids = [entry.interrupt_id for entry in entries if entry.interrupt_id.isprintable()]
        records = await ASYNC.storage(app.ledger.find_confirmations, ids) if ids else []
        return await decide(graph, ASYNC, await read_decisions(entries, user, records, app.policy))

    @router.post("/run")
    async def run(request: Request, user: Annotated[User | None, Depends(visitor)]) -> Response:
        """Send a message, decisions or an answer. The body is an AG-UI `RunAgentInput`, and the answer its events."""
        body = await read_body(request, RunAgentInput, max_body_bytes)
        chat = Chat(graph, user, body.thread_id, None if user else visitor_key(request))
        return await RunResponse.start(await read_run(body, chat, graph))

    @router.get("/threads")
    async def threads(
        user: Annotated[User | None, Depends(visitor)], limit: Annotated[int | None, Query(gt=0)] = None
    ) -> list[dict[str, Any]]:
        """The user's threads, the last used first."""
        return [
            {to_camel(name): value for name, value in vars(thread).items()}
            for thread in (await mentor.athreads(user))[:limit]
        ]

    @router.get("/threads/{thread_id:path}")
    async def thread(
        thread_id: str,
        user: Annotated[User | None, Depends(visitor)],
        turns: int = PAGE_TURNS,
        before: str | None = None,
    ) -> ThreadView:
        """A thread's last turns and what it waits for. With `before`, the turns in front of an earlier page."""
        page = await mentor.chat(user, thread_id).atranscript(turns=turns, before=before)
        return thread_view(thread_id, page, app.catalog)

    @router.get("/approvals")
    async def approvals(
        user: Annotated[User, Depends(signed_in)], limit: int = _PAGE_BATCHES, after: str | None = None
    ) -> list[Interrupt]:
        """What the user may decide outside their chats, oldest first: `limit` batches `after` a batch's id."""
        batches = await mentor.aapprovals(user, after=after, limit=limit)
        return [asked for first in batches for asked in interrupts.for_batch(first, app.catalog, in_inbox=True)]

    @router.post("/approvals")
    async def decide_many(request: Request, user: Annotated[User, Depends(signed_in)]) -> dict[str, dict[str, Status]]:
        """Decide several calls, or none of them. The body's `resume` is as in a run."""
        body = await read_body(request, InboxDecisions, max_body_bytes)
        return {"outcomes": await decide_all(body.resume, user)}

    @router.post("/approvals/{id}")
    async def decide_one(id: str, request: Request, user: Annotated[User, Depends(signed_in)]) -> dict[str, Status]:
        """Decide one call: `{"type": "approve"}`, or `{"type": "reject", "message": "why"}`."""
        payload = (await read_body(request, RootModel[Any], max_body_bytes)).root
        outcomes = await decide_all([ResumeEntry(interrupt_id=id, status="resolved", payload=payload)], user)
        return {"outcome": outcomes[id]}

    @router.get("/widget.js", include_in_schema=False)
    def widget(request: Request) -> Response:
        return asset("widget.js", request)

    @router.get("/widget/{name:path}", include_in_schema=False)
    def widget_part(name: str, request: Request) -> Response:
        return asset(f"widget/{name}", request)

    return router
