"""A loopback server that keeps its requests, and a short way to call an API's actions by chat."""

import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mentorgraph import Mentor, User
from mentorgraph.openapi import load_api
from mentorgraph.testing import ScriptedModel, call, route

TOKEN = "s3cret/token+of-sam"
SAM = User("sam", roles={"Staff"}, data={"token": TOKEN})


def bearer(user):
    return {"Authorization": f"Bearer {user.data['token']}"}


@dataclass
class Received:
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Recorder(ThreadingHTTPServer):
    """Each of `answers` is a status, a body and headers, or a function of the handler. Then it answers `{}`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests, self.answers = f"http://127.0.0.1:{self.server_port}", [], deque()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, status, body=b"", **headers):
        self.answers.append((status, body, {name.replace("_", "-"): value for name, value in headers.items()}))

    def handle_error(self, request, client_address):
        """A client that stops reading is part of some tests."""


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(Received(self.command, self.path, self.headers, body))
        answer = self.server.answers.popleft() if self.server.answers else (200, {}, {})
        if callable(answer):
            return answer(self)
        status, content, headers = answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


def described(paths, version="3.1.0", **components):
    return {"openapi": version, "info": {"title": "Shop", "version": "1"}, "paths": paths, "components": components}


def taking(schema, media_type="application/json", name="save", **more):
    """An operation with this body."""
    return {"operationId": name, "requestBody": {"required": True, "content": {media_type: {"schema": schema}}}, **more}


class Assistant:
    """A `Mentor` over an API, whose scripted model makes the call that a test names."""

    def __init__(self, source, *, include=("*",), mentor=None, **options):
        self.model = _Following()
        self.mentor = Mentor(self.model, agents=load_api(source, include=include, **options), **(mentor or {}))
        self.catalog = self.mentor._app.catalog
        self.shown = None

    @property
    def agents(self):
        return {name: list(agent.actions) for name, agent in self.catalog.agents.items() if agent.actions}

    def schema(self, name):
        return self.catalog.actions[name].arguments.schema

    @property
    def told(self):
        """The last result that the model was given."""
        return next(message.text for message in reversed(self.model.requests[-1].messages) if message.type == "tool")

    def script(self, name, args):
        owner = next(agent for agent, actions in self.agents.items() if name in actions)
        self.model.follow(route(owner), call(name, **args))

    def run(self, name, user=SAM, do=lambda method, *args: method(*args), /, **args):
        """Call the action, approve it if asked, and give the outcome. `shown` is then the confirmation, if any."""
        self.script(name, args)
        chat = self.mentor.chat(user)
        reply = do(chat.send, "Please do it")
        if pending := reply.pending:
            reply = do(chat.approve, pending.id)
        self.shown = pending
        return reply.calls[-1].outcome

    async def arun(self, name, /, **args):
        self.script(name, args)
        chat = self.mentor.chat(SAM)
        reply = await chat.asend("Please do it")
        return (await chat.aapprove(reply.pending.id) if reply.pending else reply).calls[-1].outcome


class _Following(ScriptedModel):
    def follow(self, *steps):
        """These steps, and then a plain answer for as long as it is asked."""
        self._steps.clear()
        self.add(*steps, *["That is how it went."] * 4)
