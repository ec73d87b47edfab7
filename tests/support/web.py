"""The router behind a host's authentication, a real server for it, and a plain client's requests."""

import json
import secrets
import shutil
import socket
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import pytest
import uvicorn
from fastapi import FastAPI, Header
from fastapi.testclient import TestClient

from mentorgraph import User
from mentorgraph.demo.cases import ALEX, SAM
from mentorgraph.web import create_router

KIM = User("kim", roles={"Supervisors"}, name="Kim")
FOREIGN_SAM = User("sam", roles={"Supervisors"}, tenant="elsewhere")
TOKENS = {"sam": SAM, "alex": ALEX, "kim": KIM, "foreign": FOREIGN_SAM}
NODE = Path(__file__).parents[1] / "agui_client"


def node_package(name):
    """The folder of an npm package that the tests use."""
    if not (shutil.which("node") and (NODE / "node_modules" / name).is_dir()):
        pytest.skip("npm packages: install Node.js, and run npm install --prefix tests/agui_client")
    return NODE / "node_modules" / name


def host_app(mentor, **options):
    def current_user(authorization: Annotated[str, Header()] = ""):
        return TOKENS.get(authorization)

    app = FastAPI()
    app.include_router(create_router(mentor, **{"current_user": current_user, **options}))
    return app


@contextmanager
def serving(app, **options):
    """Serve the app on loopback, and give its address. Leaving waits for the requests under way."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, **options))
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


def resuming(*decisions, **fields):
    """Each decision is an interrupt and its payload."""
    entries = [{"interruptId": asked["id"], "status": "resolved", "payload": payload} for asked, payload in decisions]
    return run_input(resume=entries, **fields)


def events_in(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))


class Site:
    def __init__(self, desk, **options):
        self.client = TestClient(host_app(desk.mentor, **options))

    def get(self, path, user="sam"):
        return self.client.get(path, headers={"Authorization": user})

    def post(self, body, user="sam", path="/run"):
        return self.client.post(path, json=body, headers={"Authorization": user})

    def run(self, body, user="sam"):
        response = self.post(body, user)
        assert response.status_code == 200, response.text
        assert response.headers["content-type"].startswith("text/event-stream")
        return list(events_in(response.text.split("\n")))

    def ask(self, text="Close C-1", user="sam"):
        [interrupt] = self.run(saying(text), user)[-1]["outcome"]["interrupts"]
        return interrupt

    def said(self):
        return [message["content"] for message in self.get("/threads/t").json()["messages"]]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def answer(events):
    return "".join(event["delta"] for event in of_type(events, "TEXT_MESSAGE_CONTENT"))


def results(events):
    return [json.loads(event["content"])["outcome"] for event in of_type(events, "TOOL_CALL_RESULT")]


def edit(**edited):
    return {"type": "edit", "edited_action": edited}
