"""The router behind a host's authentication, a real server for it, and a plain client's requests."""

import json
import secrets
import socket
import threading
from contextlib import contextmanager
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Header

from mentorgraph import User
from mentorgraph.demo.cases import ALEX, SAM
from mentorgraph.web import create_router

KIM = User("kim", roles={"Supervisors"}, name="Kim")
FOREIGN_SAM = User("sam", roles={"Supervisors"}, tenant="elsewhere")
TOKENS = {"sam": SAM, "alex": ALEX, "kim": KIM, "foreign": FOREIGN_SAM}


def host_app(mentor, **options):
    def current_user(authorization: Annotated[str, Header()] = ""):
        return TOKENS.get(authorization)

    app = FastAPI()
    app.include_router(create_router(mentor, **{"current_user": current_user, **options}))
    return app


@contextmanager
def serving(app):
    """Serve the app on loopback, and give its address. Leaving waits for the requests under way."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def user_message(text, id=None):
    return {"id": id or secrets.token_hex(8), "role": "user", "content": text}


def run_input(*messages, **fields):
    return {"threadId": "t", "runId": "r", "messages": list(messages), **fields}


def saying(text, id=None, **fields):
    return run_input(user_message(text, id), **fields)


def deciding(id, payload=None, status="resolved", **fields):
    return run_input(resume=[{"interruptId": id, "status": status, "payload": payload}], **fields)


def events_in(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))
