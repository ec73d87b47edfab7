"""The routes."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from ag_ui.core import Interrupt, ResumeEntry, RunAgentInput
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import RootModel
from pydantic.alias_generators import to_camel

from mentorgraph import errors
from mentorgraph.approvals import decide
from mentorgraph.chat import Chat
from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.conversation.reading import PAGE_TURNS
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.reply import Status
from mentorgraph.user import User, names
from mentorgraph.web import interrupts
from mentorgraph.web.assets import asset
from mentorgraph.web.incoming import read_body, visitor_key
from mentorgraph.web.outgoing import ThreadView, thread_view
from mentorgraph.web.refusals import RefusingRoute
from mentorgraph.web.resumes import InboxDecisions, read_decisions
from mentorgraph.web.runs import read_run
from mentorgraph.web.stream import RunResponse

_PAGE_BATCHES = 100
_TEXT_BYTES = 4_000_000


def create_router(
    mentor: Mentor,
    *,
    current_user: Callable[..., Any],
    allow_anonymous: bool = False,
    page_tools: Iterable[str] = (),
    max_body_bytes: int | None = None,
) -> APIRouter:
    """Routes for chatting, reading threads and deciding from an inbox, and the elements that use them.

    Args:
        mentor: The app.
        current_user: A FastAPI dependency that gives the authenticated `User`, or None if there is none.
        allow_anonymous: Whether None may chat, as a visitor with no roles and a budget of messages.
        page_tools: The names of the tools that a page may offer the model. Any other is ignored.
        max_body_bytes: The size of a request's body. By default, 4 MB more than a message's files can take.

    Raises:
        DefinitionError: An argument is not what it should be.
    """
    require_mentor(mentor, "create_router")
    if not callable(current_user):
        raise errors.DefinitionError(
            "current_user must be a FastAPI dependency: the function itself, without Depends(...) around it."
        )
    graph, app = mentor._graph, mentor._app
    max_bytes = _TEXT_BYTES + app.limits.file_bytes * 4 // 3 if max_body_bytes is None else max_body_bytes
    if type(max_bytes) is not int or max_bytes <= 0:
        raise errors.DefinitionError(f"max_body_bytes must be a positive int, not {max_body_bytes!r}.")
    tool_names = names(page_tools, "page_tools")
    for name in app.catalog.actions.keys() & tool_names:
        raise errors.DefinitionError(f"page_tools cannot hold {name}, as an action has that name.")

    async def visitor(user: Annotated[Any, Depends(current_user)]) -> User | None:
        if not isinstance(user, User | None):
            raise errors.DefinitionError(f"current_user must give a mentorgraph.User or None, not {type(user)}.")
        return user if allow_anonymous else await signed_in(user)

    async def signed_in(user: Annotated[User | None, Depends(visitor)]) -> User:
        if user is None:
            raise HTTPException(401, "Sign in first.")
        return user

    router = APIRouter(route_class=RefusingRoute)

    async def decide_all(entries: list[ResumeEntry], user: User) -> dict[str, Status]:
        ids = [entry.interrupt_id for entry in entries if entry.interrupt_id.isprintable()]
        records = await ASYNC.storage(app.ledger.find_confirmations, ids) if ids else []
        return await decide(graph, ASYNC, await read_decisions(entries, user, records, app.policy))

    @router.post("/run")
    async def run(request: Request, user: Annotated[User | None, Depends(visitor)]) -> Response:
        """Send a message, decisions or an answer. The body is an AG-UI `RunAgentInput`, and the answer its events."""
        body = await read_body(request, RunAgentInput, max_bytes)
        chat = Chat(graph, user, body.thread_id, None if user else visitor_key(request))
        return await RunResponse.start(await read_run(body, chat, graph, tool_names))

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

    @router.get("/files/{id}")
    async def file(
        id: str, thread_id: Annotated[str, Query(alias="threadId")], user: Annotated[User | None, Depends(visitor)]
    ) -> Response:
        """A file that came with a message. A browser saves it, and never shows it as a page of the host's."""
        headers = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"}
        content = await mentor.chat(user, thread_id).afile(id)
        return Response(content, headers=headers, media_type="application/octet-stream")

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
        body = await read_body(request, InboxDecisions, max_bytes)
        return {"outcomes": await decide_all(body.resume, user)}

    @router.post("/approvals/{id}")
    async def decide_one(id: str, request: Request, user: Annotated[User, Depends(signed_in)]) -> dict[str, Status]:
        """Decide one call: `{"type": "approve"}`, or `{"type": "reject", "message": "why"}`."""
        payload = (await read_body(request, RootModel[Any], max_bytes)).root
        outcomes = await decide_all([ResumeEntry(interrupt_id=id, status="resolved", payload=payload)], user)
        return {"outcome": outcomes[id]}

    @router.get("/widget.js", include_in_schema=False)
    def widget(request: Request) -> Response:
        return asset("widget.js", request)

    @router.get("/widget/{name:path}", include_in_schema=False)
    def widget_part(name: str, request: Request) -> Response:
        return asset(f"widget/{name}", request)

    return router
