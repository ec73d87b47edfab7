"""A chat page on this computer, for the Cases app or for any `Mentor`."""

import os
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Header
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from langchain_core.language_models import BaseChatModel

from mentorgraph import Mentor, MentorError, User
from mentorgraph.demo.cases import USERS, CaseStore, SupportCase, build
from mentorgraph.demo.script import PROMPTS
from mentorgraph.web import create_router

LOOPBACK = "127.0.0.1"
_STATIC = Path(__file__).with_name("static")
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def serve(app: FastAPI, port: int, title: str) -> None:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise MentorError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # each token leaves at once
        print(f"{title} is at http://{LOOPBACK}:{listener.getsockname()[1]}/ (Ctrl+C ends it)", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def create_app(model: BaseChatModel | str, store: CaseStore) -> FastAPI:
    """The Cases app. `model` is a real model's name, or a scripted model."""
    prompts = [{"user": prompt.user.id, "text": prompt.text} for prompt in PROMPTS]
    app = chat_app(build(model, store), USERS, model=model if isinstance(model, str) else None, prompts=prompts)

    @app.get("/api/cases")
    async def cases() -> list[SupportCase]:
        return list(store.cases.values())

    return app


def chat_app(mentor: Mentor, users: Mapping[str, User], **settings: Any) -> FastAPI:
    """The page and its endpoint, where a visitor may act as any of `users`. The page gets `settings` as they are."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with mentor:
            yield

    async def chosen_user(x_demo_user: Annotated[str, Header()] = "") -> User | None:
        """The page's switch. It is no authentication: a real app reads its own session here."""
        return users.get(x_demo_user)

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    # Anyone who reaches this app can be its users. So it answers no site that points its name at the loopback address.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})

    @app.get("/api/setup")
    async def setup() -> dict[str, Any]:
        listed = [{"id": key, "name": user.name or user.id, "roles": sorted(user.roles)} for key, user in users.items()]
        return {"users": listed, "prompts": [], **settings}

    app.include_router(create_router(mentor, current_user=chosen_user), prefix="/api/chat")
    app.mount("/assets", StaticFiles(directory=_STATIC / "assets"))
    return app
