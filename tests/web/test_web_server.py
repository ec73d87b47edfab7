"""The router on a real server: the official TypeScript client, and clients that race or leave."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from support.desk import APPROVE, CLOSE, CLOSE_2, TO_CASES
from support.web import NODE, deciding, events_in, host_app, node_package, resuming, saying, serving

from mentorgraph import CallContext, action
from mentorgraph.demo.cases import SAM
from mentorgraph.testing import call
from mentorgraph.web import stream

pytestmark = pytest.mark.slow

PATIENCE = 30


@contextmanager
def client_of(app):
    with serving(app) as url, httpx.Client(base_url=url, headers={"Authorization": "sam"}, timeout=PATIENCE) as client:
        yield client


class Watched:
    """An app that tells when it has heard of a lost client, and when it has ended a request."""

    def __init__(self, mentor):
        self.app, self.client_left, self.request_ended = host_app(mentor), threading.Event(), threading.Event()

    async def __call__(self, scope, receive, send):
        async def listen():
            message = await receive()
            if message["type"] == "http.disconnect":
                self.client_left.set()
            return message

        await self.app(scope, listen, send)
        self.request_ended.set()


def leave_at(kind, client, body):
    with client.stream("POST", "/run", json=body) as response:
        assert any(event["type"] == kind for event in events_in(response.iter_lines()))


def run_client(script, mentor):
    node_package("@copilotkit/core")
    environment = {**os.environ, "COPILOTKIT_TELEMETRY_DISABLED": "true", "DO_NOT_TRACK": "1"}
    with serving(host_app(mentor, page_tools=["go_to"])) as url:
        command = ["node", script, url]
        node = subprocess.run(command, cwd=NODE, env=environment, capture_output=True, text=True, timeout=120)
    assert (node.returncode, node.stderr) == (0, ""), "the client warns of anything that it has to strip"
    return json.loads(node.stdout)


def test_the_official_client_completes_a_confirm_round_trip(desk):
    desk.model.add(TO_CASES, CLOSE, "It is closed.", TO_CASES, CLOSE_2, "Left open.", TO_CASES, CLOSE_2, "Closed C-3.")
    seen = run_client("round_trip.js", desk.mentor)
    assert [desk.closes(number) for number in ("C-1", "C-2", "C-3")] == [1, 0, 1]
    assert (seen["interrupt"]["metadata"]["args"], seen["pendingAfter"]) == (CLOSE["args"], [])
    assert [message["role"] for message in seen["messages"]] == ["user", "activity", "assistant", "tool", "assistant"]
    [tool_call] = seen["messages"][2]["toolCalls"]
    assert tool_call["id"] == seen["interrupt"]["toolCallId"] == seen["messages"][3]["toolCallId"]
    assert json.loads(tool_call["function"]["arguments"]) == CLOSE["args"]
    assert seen["approved"]["text"] == seen["messages"][4]["content"] == "It is closed."
    assert (seen["edited"]["text"], seen["caughtUp"]) == ("Closed C-3.", ["It is closed.", "Left open.", "Closed C-3."])


def test_copilotkit_confirms_edits_decides_a_batch_and_runs_a_tool_of_its_own(desk):
    close_3 = call("close_case", case_number="C-3", resolution="fixed")
    note = call("add_note", case_number="C-1", text="Done")
    desk.model.add(TO_CASES, CLOSE, "One.", TO_CASES, note, "Two.", TO_CASES, [CLOSE_2, close_3], "Three.")
    desk.model.add(call("go_to", page="orders"), "There.")
    seen = run_client("copilotkit.js", desk.mentor)
    assert seen["afterPageTool"] == ["Now on orders", "There."] and "Now on orders" in desk.last_seen()
    assert "C-7" in repr(desk.model.requests[0].messages)
    assert [desk.closes(number) for number in ("C-1", "C-2", "C-3")] == [1, 1, 0]
    assert desk.store.cases["C-1"].notes[-1] == "Edited"
    assert seen["calls"] == [CLOSE["args"], note["args"], CLOSE_2["args"], close_3["args"]]
    assert [result["outcome"] for result in seen["results"]] == ["done", "done", "done", "rejected"]
    assert (seen["results"][1]["args"]["text"], seen["results"][3]["reason"]) == ("Edited", "Not yet")
    assert seen["answers"] == ["One.", "Two.", "Three."]


def test_of_many_approvals_at_once_one_runs_and_the_rest_are_409(stored_desk):
    body = deciding(stored_desk.pause("Closed.").id, APPROVE)
    with client_of(host_app(stored_desk.mentor)) as client, ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: client.post("/run", json=body).status_code, range(8)))
    assert (statuses, stored_desk.closes()) == ([200, *[409] * 7], 1)


def test_a_client_that_leaves_a_silent_model_frees_the_thread(desk):
    is_asked, may_answer = threading.Event(), threading.Event()
    desk.model.add(lambda request: is_asked.set() or (may_answer.wait(PATIENCE) and "Too late."), "Hi.")
    app = Watched(desk.mentor)
    with client_of(app) as client:
        with client.stream("POST", "/run", json=saying("Hello")) as response:
            assert response.status_code == 200 and is_asked.wait(PATIENCE)
        assert app.request_ended.wait(PATIENCE / 2)
        assert desk.chat().send("Anyone?").text == "Hi."
        may_answer.set()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("left_at", ["RUN_STARTED", "ACTIVITY_SNAPSHOT"])
def test_a_client_that_leaves_never_cuts_an_approved_write_short(desk, is_async, left_at):
    may_finish, paid = threading.Event(), []

    def pay(context: CallContext) -> None:
        context.progress("Paying")
        paid.append(may_finish.wait(PATIENCE))

    async def apay(context: CallContext) -> None:
        await asyncio.to_thread(pay, context)

    desk.rebuild(actions=[action(name="pay", description="Pay.")(apay if is_async else pay)])
    desk.model.add(call("pay"), "Paid.", "Paid.")
    pending, app = desk.chat().send("Pay").pending, Watched(desk.mentor)
    with client_of(app) as client:
        leave_at(left_at, client, deciding(pending.id, APPROVE))
        assert app.client_left.wait(PATIENCE)
        while [record.outcome for record in desk.mentor.audit()] in (["pending"], ["approved"]):
            assert not app.request_ended.wait(0.01)
        assert client.post("/run", json=saying("Well?")).status_code == 409, "the thread is held until it is recorded"
        may_finish.set()
    assert (paid, [record.outcome for record in desk.mentor.audit()]) == ([True], ["done"])
    assert desk.chat(SAM).send("Well?").text == "Paid."


def test_an_approved_batch_runs_to_its_end_after_its_client_has_left(desk):
    may_finish, paid = threading.Event(), []

    @action
    def pay(invoice: int) -> None:
        """Pay."""
        paid.append(may_finish.wait(PATIENCE) and invoice)

    desk.rebuild(actions=[pay])
    desk.model.add([call("pay", invoice=number) for number in range(1, 6)], "Paid.")
    batch, app = desk.chat().send("Pay all").pending.batch, Watched(desk.mentor)
    with client_of(app) as client:
        leave_at("RUN_STARTED", client, resuming(*(({"id": asked.id}, APPROVE) for asked in batch)))
        assert app.client_left.wait(PATIENCE)
        may_finish.set()
    assert (paid, [record.outcome for record in desk.mentor.audit()]) == ([1, 2, 3, 4, 5], ["done"] * 5)


HANGING_APP = """
import socket, threading, uvicorn
from datetime import timedelta
from support.web import host_app
from mentorgraph import Limits, Mentor, action
from mentorgraph.testing import ScriptedModel, call

def hang(*_):
    print("hanging", flush=True)
    threading.Event().wait()

@action(requires_confirmation=False)
def pay() -> None:
    "Pay."
    hang()

limits = Limits(model_timeout=timedelta(seconds=1), action_timeout=timedelta(seconds=1))
app = host_app(Mentor(ScriptedModel([call("pay"), hang, hang]), actions=[pay], limits=limits))
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGTERM")
def test_a_hung_action_and_a_silent_model_do_not_keep_the_server_from_ending():
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", HANGING_APP], env=environment, stdout=subprocess.PIPE) as server:
        try:
            url, headers = f"http://127.0.0.1:{int(server.stdout.readline())}/run", {"Authorization": "sam"}
            with httpx.stream("POST", url, json=saying("Pay"), headers=headers, timeout=PATIENCE) as response:
                assert server.stdout.readline() == b"hanging\n"
                server.terminate()
                *_, notice, error = events_in(response.iter_lines())
            assert server.wait(PATIENCE) == -signal.SIGTERM
        finally:
            server.kill()
    assert "is unknown" in notice["content"]["text"] and error["code"] == "model_error"


def test_a_silent_run_keeps_the_connection_alive(desk, monkeypatch):
    monkeypatch.setattr(stream, "KEEP_ALIVE_SECONDS", 0.01)
    may_answer, lines = threading.Event(), []
    desk.model.add(lambda request: may_answer.wait(PATIENCE) and "Hi.")
    with client_of(host_app(desk.mentor)) as client, client.stream("POST", "/run", json=saying("Hello")) as response:
        for line in response.iter_lines():
            lines.append(line)
            if line.startswith(":"):
                may_answer.set()
    assert may_answer.is_set() and list(events_in(lines))[-1]["result"]["text"] == "Hi."
