"""The Cases app in a browser."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Header
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from langchain_core.language_models import BaseChatModel

from mentorgraph import MentorError, User
from mentorgraph.demo.cases import USERS, CaseStore, SupportCase, build
from mentorgraph.demo.script import PROMPTS, scripted_model
from mentorgraph.web import create_router

LOOPBACK = "127.0.0.1"
_STATIC = Path(__file__).with_name("static")
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def run(model: str | None, port: int) -> None:
    app = create_app(model or scripted_model(), CaseStore())
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise MentorError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # each token leaves at once
        print(f"The Cases app is at http://{LOOPBACK}:{listener.getsockname()[1]}/ (Ctrl+C ends it)", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def create_app(model: BaseChatModel | str, store: CaseStore) -> FastAPI:
    """`model` is a real model's name, or a scripted model."""
    mentor = build(model, store)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with mentor:
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    # Anyone who reaches this app can be Sam. So it answers no site that points its own name at the loopback address.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})

    @app.get("/api/setup")
    async def setup() -> dict[str, Any]:
        return {
            "model": model if isinstance(model, str) else None,
            "users": [{"id": user.id, "name": user.name, "roles": sorted(user.roles)} for user in USERS.values()],
            "prompts": [{"user": prompt.user.id, "text": prompt.text} for prompt in PROMPTS],
        }

    @app.get("/api/cases")
    async def cases() -> list[SupportCase]:
        return list(store.cases.values())

    app.include_router(create_router(mentor, current_user=_chosen_user), prefix="/api/chat")
    app.mount("/assets", StaticFiles(directory=_STATIC / "assets"))
    return app


async def _chosen_user(x_demo_user: Annotated[str, Header()] = "") -> User | None:
    """The page's switch. It is no authentication: a real app reads its own session here."""
    return USERS.get(x_demo_user)
