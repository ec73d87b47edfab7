"""A FastAPI app, called in process."""

import asyncio
import contextvars
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

import httpx2
import pytest
from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI, Form, Header, HTTPException, Request, UploadFile
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from support.apis import SAM, TOKEN, Assistant, bearer
from support.web import serving

from mentorgraph import ActionError, DefinitionError, Mentor, User
from mentorgraph.openapi import in_process, load_api


class Contact(BaseModel):
    name: str | None = None
    phone: str | None = None
    newsletter: bool = True


@pytest.fixture
def app():
    def signed_in(authorization: Annotated[str, Header()]):
        if authorization != f"Bearer {TOKEN}":
            raise HTTPException(403, "This is not your contact.")

    app = FastAPI(title="Contacts")
    app.state.contact = stored = {"name": "Ada", "phone": "1", "newsletter": False, "password_hash": "x1"}
    router = APIRouter(tags=["contacts"], dependencies=[Depends(signed_in)])

    @router.get("/contacts/{id}", response_model=Contact)
    def get_contact(id: str):
        """Get a contact."""
        return stored

    @router.patch("/contacts/{id}", status_code=204)
    async def change_contact(id: int, change: Contact):
        stored.update(change.model_dump(exclude_unset=True))

    app.include_router(router)
    return app


def test_the_apps_authentication_and_response_model_apply(app, do):
    api = Assistant(app, headers=bearer)
    assert api.agents == {"contacts": ["get_contact", "change_contact"]}
    assert api.run("get_contact", SAM, do, id="1") == "done" and api.shown is None
    assert "Ada" in api.told and "password_hash" not in api.told
    assert api.run("change_contact", User("eve", data={"token": "other"}), do, id=1, name="Eve") == "failed"
    assert "This is not your contact." in api.told and app.state.contact["name"] == "Ada"
    assert "authorization" not in str(api.model.requests[-1].tools).lower()


@pytest.mark.parametrize("given", [{"phone": "2"}, {"phone": "2", "name": None}, {}])
def test_a_patch_shows_and_sends_only_what_was_given(app, given):
    api, before = Assistant(app, headers=bearer), dict(app.state.contact)
    assert api.run("change_contact", id=1, **given) == "done"
    assert api.shown.args == {"id": 1, **given} and app.state.contact == before | given
    assert "default" not in str(api.schema("change_contact"))


def test_a_visitor_is_refused_where_headers_are_needed(app):
    assert Assistant(app, headers=bearer).run("get_contact", None, id="1") == "refused"


def test_checks_take_the_arguments_by_name_and_add_up(app):
    def not_ada(name: str | None, user: User):
        if name == "Ada":
            raise ActionError(f"Not for {user.id}.")

    def not_seven(id: int):
        if id == 7:
            raise ActionError("Not that one.")

    api = Assistant(app, headers=bearer, rules={"change_contact": {"check": not_ada}, "contacts": {"check": not_seven}})
    calls = [{"id": 1, "name": "Ada"}, {"id": 7}, {"id": 1}]
    assert [api.run("change_contact", **args) for args in calls] == ["refused", "refused", "done"]


@pytest.mark.slow
def test_a_write_that_times_out_is_unknown_and_is_not_cut_short():
    app, may_end, ended = FastAPI(), threading.Event(), threading.Event()

    @app.post("/pay")
    async def pay():
        await asyncio.to_thread(may_end.wait, 30)
        ended.set()

    assert Assistant(app, rules={"pay": {"timeout": timedelta(seconds=0.3)}}).run("pay") == "unknown"
    may_end.set()
    assert ended.wait(30)


def test_a_value_cannot_reach_a_hidden_route():
    app, reached = FastAPI(), []
    app.get("/users/export", include_in_schema=False)(lambda: reached.append("export"))
    app.get("/users/{name}", operation_id="get_user")(lambda name: reached.append(name))
    api = Assistant(app)
    assert [api.run("get_user", name=name) for name in ("export", "export\n", "a?b#c")] == [
        "invalid",
        "invalid",
        "done",
    ]
    assert reached == ["a?b#c"]


def test_a_form_is_sent_and_an_upload_is_skipped():
    app = FastAPI()

    @app.post("/notes")
    def add_note(text: Annotated[str, Form()], photo: UploadFile | None = None):
        return {"saved": text}

    @app.post("/photos")
    def upload(photo: UploadFile): ...

    with pytest.warns(UserWarning, match=r"upload \(POST /photos\).*'photo' is a file"):
        api = Assistant(app)
    assert list(api.schema("add_note")["properties"]) == ["text"]
    assert api.run("add_note", text="ä & b%20") == "done" and "ä & b%20" in api.told
    with pytest.raises(DefinitionError, match="'photo' is a file"):
        load_api(app, include=["upload"])


def test_an_optional_body_may_be_left_out_but_not_half_given():
    class Page(BaseModel):
        size: int
        number: int = 1

    app = FastAPI()

    @app.post("/search")
    def search(page: Page | None = None):
        return {"page": page}

    api = Assistant(app)
    assert api.run("search") == "done" and '"page":null' in api.told.replace(" ", "")
    assert api.run("search", number=2) == "invalid"


def test_routes_added_later_still_reach_the_apps_own_docs(app):
    load_api(app, include=["*"], headers=bearer)
    app.get("/later")(lambda: None)
    assert "/later" in app.openapi()["paths"]


def test_middleware_runs_and_sees_neither_a_local_client_nor_the_callers_context():
    app, current = FastAPI(), contextvars.ContextVar("current", default="nobody")
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["shop.test"])

    @app.get("/who")
    async def who(request: Request):
        return [request.client.host, current.get()]

    assert Assistant(app).run("who") == "failed"
    api = Assistant(app, base_url="https://shop.test")
    current.set("the approver")
    assert asyncio.run(api.arun("who")) == "done" and "0.0.0.0" in api.told and "nobody" in api.told


@pytest.mark.parametrize("error", [ValueError, httpx2.ConnectError, ActionError])
def test_a_crash_makes_a_write_unknown_and_is_logged_without_the_token(error, caplog):
    app = FastAPI()

    @app.post("/pay")
    def pay(request: Request):
        raise error(f"the bank dislikes {request.headers['authorization']} and {request.headers['x-pin']}")

    api = Assistant(app, headers=lambda user: {**bearer(user), "X-Pin": "4711"})
    assert api.run("pay") == "unknown"
    assert (
        "the bank dislikes [hidden] and [hidden]" in caplog.text and TOKEN not in caplog.text and "bank" not in api.told
    )


def test_a_failed_background_task_leaves_the_write_done(caplog):
    app = FastAPI()

    @app.post("/pay")
    def pay(tasks: BackgroundTasks):
        tasks.add_task(lambda: 1 / 0)

    assert Assistant(app).run("pay") == "done" and "ZeroDivisionError" in caplog.text


def test_an_endless_response_is_cut_off():
    app = FastAPI()

    @app.get("/export")
    def export():
        return StreamingResponse(iter(lambda: b"x" * 500_000, None), media_type="text/csv")

    api = Assistant(app)
    assert api.run("export") == "failed" and "too large" in api.told


def with_lifespan(events):
    @asynccontextmanager
    async def lifespan(app):
        events.append("start")
        yield {"loop": asyncio.get_running_loop()}
        events.append("stop")

    app = FastAPI(lifespan=lifespan)

    @app.get("/pool")
    async def use_pool(request: Request):
        assert request.state.loop is asyncio.get_running_loop() and not hasattr(request.state, "user")
        request.state.user = "sam"
        events.append("used")

    return app


@pytest.mark.slow
def test_a_served_app_is_called_on_its_servers_loop_with_its_state(do):
    events = []
    app = with_lifespan(events)
    api = Assistant(app)
    with serving(app) as url:
        httpx2.get(f"{url}/pool", trust_env=False).raise_for_status()
        assert [api.run("use_pool", SAM, do) for _ in range(2)] == ["done", "done"]
    assert events == ["start", "used", "used", "used", "stop"]


@pytest.mark.slow
def test_an_app_that_is_loaded_late_keeps_its_loop_and_is_not_started_again(caplog):
    events = []
    app = with_lifespan(events)

    @app.get("/thread")
    async def thread():
        return threading.current_thread().name

    with serving(app) as url:
        httpx2.get(f"{url}/pool", trust_env=False)
        api = Assistant(app)
        served_on = httpx2.get(f"{url}/thread", trust_env=False).json()
        assert api.run("thread") == "done" and served_on in api.told
        assert api.run("use_pool") == "failed" and "before the app starts" in caplog.text
    assert events == ["start", "used", "stop"]


def test_an_app_that_nobody_serves_is_started_once_and_stopped_with_the_loop():
    events = []
    app = with_lifespan(events)
    apis = [Assistant(app), Assistant(app)]

    async def both():
        return await asyncio.gather(*(api.arun("use_pool") for api in apis))

    assert asyncio.run(both()) == asyncio.run(both()) == ["done", "done"]
    assert events == ["start", "used", "used", "stop"] * 2


@pytest.mark.slow
def test_a_scripts_app_is_stopped_when_the_script_ends(request):
    code = """
import atexit, runpy, sys
events = []
atexit.register(print, events)
names = runpy.run_path(sys.argv[1])
names["Assistant"](names["with_lifespan"](events)).run("use_pool")
"""
    command = [sys.executable, "-c", code, __file__]
    ran = subprocess.run(command, cwd=request.config.rootpath / "tests", capture_output=True, text=True)
    assert (ran.stdout.strip(), ran.stderr) == ("['start', 'used', 'stop']", "")


def test_a_failed_startup_fails_a_write_that_was_never_sent(caplog):
    @asynccontextmanager
    async def lifespan(app):
        raise OSError("no database")
        yield

    app = FastAPI(lifespan=lifespan)
    app.post("/pay", operation_id="pay")(lambda: None)
    assert Assistant(app).run("pay") == "failed" and "no database" in caplog.text


@pytest.mark.slow
def test_a_blocked_loop_fails_the_write_which_never_starts_late(monkeypatch, caplog):
    monkeypatch.setattr(in_process, "_PICK_UP_SECONDS", 0.05)
    app, paid, outcomes = FastAPI(), [], []
    app.post("/pay", operation_id="pay")(lambda: paid.append(1))
    api = Assistant(app)

    @app.get("/chat")
    async def chat():
        thread = threading.Thread(target=lambda: outcomes.append(api.run("pay")))
        thread.start()
        thread.join()

    with serving(app) as url:
        httpx2.get(f"{url}/chat", trust_env=False, timeout=30)
    assert (outcomes, paid) == (["failed"], []) and "use asend" in caplog.text


@pytest.mark.parametrize("amount", [12.1, "12.10"])
def test_a_check_gets_arguments_as_the_types_that_it_names(amount):
    app, seen = FastAPI(), []

    @app.post("/refunds")
    def refund(amount: Decimal, due: date, note: str, code: int, order: int | None = None):
        """Refund an amount."""

    def rule(amount: Decimal, due: date, note: int, code, order: int):
        seen.append((amount, due, note, code, order))

    mentor = Mentor(agents=load_api(app, include=["*"], rules={"refund": {"check": rule}}))
    given = {"amount": amount, "due": "2027-01-05", "note": "late", "code": 7}
    assert mentor.run(SAM, "refund", given).pending.args == given
    assert seen == [(Decimal("12.1"), date(2027, 1, 5), "late", 7, None)]
