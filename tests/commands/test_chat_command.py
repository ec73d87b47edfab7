"""`mentorgraph chat`, and `mentorgraph check` on an API."""

import io
import json
import re
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support.apis import Recorder, described, taking
from support.provider import calling
from support.web import saying

from mentorgraph.cli import main
from mentorgraph.demo import web

APP = """
from fastapi import FastAPI
from mentorgraph import Mentor, User
from mentorgraph.openapi import load_api
from mentorgraph.testing import ScriptedModel, call, route

app, closed = FastAPI(), []

@app.post("/cases/{number}/close", tags=["cases"])
def close_case(number: str):
    closed.append(number)

model = ScriptedModel([route("cases"), call("close_case", number="C-1"), "That is all."])
agents = load_api(
    app, include=["*"], headers=lambda user: {"X-Team": user.data["team"]}, rules={"*": {"required_roles": ["Staff"]}}
)
mentor = Mentor(model, agents=agents)
sam = User("sam", ["Staff"], data={"team": "a"})
"""
NOTES = described(
    {
        "/notes": {"post": taking({"properties": {"text": {"type": "string"}}}, name="add_note")},
        "/notes/search": {"post": {"operationId": "search"}},
        "/photos": {"post": taking({}, "image/png", name="upload")},
    }
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with an app and a description. Gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_app.py").write_text(APP)
    Path("notes.json").write_text(json.dumps(NOTES))
    Path("old.yaml").write_text("info: {}\nswagger: '2.0'")

    def run(*arguments, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return main(arguments), *capsys.readouterr()

    yield run
    sys.modules.pop("my_app", None)


@pytest.fixture
def real_model(monkeypatch, provider):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    return provider


@pytest.mark.parametrize(
    ("options", "typed", "closed"),
    [
        (["--role", "Staff", "--data", "team=a"], "Close C-1\ny\n", ["C-1"]),
        (["--user", "my_app:sam"], "Close C-1\ny\n/quit\nNever sent\n", ["C-1"]),
        (["--user", "my_app:sam"], "Close C-1\n", []),
        ([], "Close C-1\n", []),
    ],
)
def test_a_mentor_is_chatted_with_as_the_given_user(run, options, typed, closed):
    code, output, _ = run("chat", "my_app:mentor", *options, typed=typed)
    assert code == 0 and sys.modules["my_app"].closed == closed and "That is all." in output


def test_a_description_is_chatted_with_at_its_base_url(run, real_model):
    route = calling("route_to_specialist", {"specialist": "Shop", "request": "note"})
    real_model.add(route, calling("search", {}), calling("add_note", {"text": "Hi"}), "Saved.")
    with Recorder() as server:
        options = ["--base-url", server.url, "--header", "X-Key: a:b", "--read", "search"]
        _, output, errors = run("chat", "notes.json", *options, typed="Note Hi\ny\n")
    assert [(sent.target, sent.headers["X-Key"]) for sent in server.requests] == [
        ("/notes/search", "a:b"),
        ("/notes", "a:b"),
    ]
    assert output.count("[confirm]") == 1 and "Saved." in output and errors.startswith("warning: upload")


@pytest.mark.parametrize("target", ["my_app:app", "my_app:mentor"])
def test_a_named_model_is_used(run, real_model, target):
    real_model.add("Hello there.")
    assert "Hello there." in run("chat", target, "--model", "small", typed="Hi\n")[1]


def test_the_page_serves_only_its_own_host_and_user(run, monkeypatch):
    served = []
    monkeypatch.setattr(web, "serve", lambda app, port, title: served.append(app))
    run("chat", "my_app:mentor", "--web", "--user", "my_app:sam")
    with TestClient(served[0], base_url="http://127.0.0.1") as client:
        [user] = client.get("/api/setup").json()["users"]
        you = {"X-Demo-User": user["id"]}
        assert "close_case" in client.post("/api/chat/run", json=saying("Close C-1"), headers=you).text
        assert client.post("/api/chat/run", json=saying("Close C-1")).status_code == 401
        assert client.get("/", headers={"Host": "elsewhere.test"}).status_code == 400


@pytest.mark.parametrize(
    ("arguments", "row"),
    [
        (["my_app:mentor"], ["cases", "close_case", "Staff", "the requester", "POST /cases/{number}/close"]),
        (["my_app:app"], ["cases", "close_case", "anyone", "the requester", "POST /cases/{number}/close"]),
        (["notes.json", "--read", "sea*"], ["Shop", "search", "anyone", "nobody (read-only)", "POST /notes/search"]),
    ],
)
def test_check_shows_each_route_with_its_rules(run, arguments, row):
    code, output, _ = run("check", *arguments)
    assert code == 0 and row in [re.split(r"\s{2,}", line.strip()) for line in output.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["chat", "notes.json"], "needs --base-url"),
        (["chat", "my_app:mentor", "--include", "cases"], "go with a FastAPI app or an OpenAPI file"),
        (["chat", "my_app:closed"], "must be a Mentor, a FastAPI app"),
        (["chat", "my_app:mentor", "--user", "my_app:app"], "must name a User"),
        (["chat", "my_app:mentor", "--port", "1"], "--port goes with --web"),
        (["check", "old.yaml"], "Swagger 2.0"),
        (["check", "notes.json", "--include", "upload"], "cannot be offered"),
    ],
)
def test_a_mistake_is_explained(run, arguments, words):
    code, _, errors = run(*arguments)
    assert code == 1 and words in errors
