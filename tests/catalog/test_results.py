"""What an action returns, and what the model is told of it."""

import asyncio
import functools
import itertools
import json
import operator
import sqlite3
import subprocess
import sys
from collections import namedtuple
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import pytest
import sqlalchemy
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, tool
from langgraph.types import Command
from pydantic import BaseModel
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedAsDataclass, Session, mapped_column
from support.one_call import directly, run, told

from mentorgraph import ActionError, Injected, action, per_call
from mentorgraph.catalog.results import UnreadableResult, present
from mentorgraph.testing import call


class Base(MappedAsDataclass, DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    id: Mapped[int] = mapped_column(primary_key=True)
    password: Mapped[str]


class Public(BaseModel):
    id: int


class Private(Public):
    password: str


@dataclass
class Page:
    items: Any


def session():
    engine = sqlalchemy.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as opened:
        opened.add(Account(1, "hunter2"))
        opened.flush()
        yield opened
    engine.dispose()


def connection():
    with closing(sqlite3.connect(":memory:")) as opened:
        yield opened


def rows(db, query):
    db.row_factory = sqlite3.Row
    return db.execute(query).fetchall()


def result_of(make, returns=Any, *, do=directly, as_tool=False, read_only=True):
    """The outcome of an action that returns `make(orm, db)`, and what the model is told."""

    def get(orm: Injected[Session], db: Injected[sqlite3.Connection]) -> returns:
        """Get."""
        return make(orm, db)

    services = {Session: per_call(session), sqlite3.Connection: per_call(connection)}
    marked = action(tool(get) if as_tool else get, read_only=read_only)
    reply, model = run(do, call("get"), actions=[marked], services=services)
    return reply.calls[0].outcome, told(model)


@pytest.mark.parametrize("as_tool", [False, True])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda orm, db: rows(db, "SELECT 1 AS id, 2 AS id"), [{"id": 1, "id_2": 2}]),
        (lambda orm, db: {"found": db.execute("SELECT 1 AS id")}, {"found": [{"id": 1}]}),
        (lambda orm, db: orm.execute(sqlalchemy.select(Account.id)).all(), [{"id": 1}]),
        (lambda orm, db: orm.execute(sqlalchemy.select(Account.id)), [{"id": 1}]),
        (lambda orm, db: orm.execute(sqlalchemy.select(Account.id)).mappings(), [{"id": 1}]),
        (lambda orm, db: orm.execute(sqlalchemy.update(Account).values(password="")), {"rowcount": 1}),
        (lambda orm, db: db.execute("CREATE TABLE t (a)").execute("INSERT INTO t VALUES (1)"), {"rowcount": 1}),
        (lambda orm, db: Page(map(str, range(2))), {"items": ["0", "1"]}),
    ],
)
def test_rows_and_cursors_keep_their_names(make, expected, as_tool):
    outcome, text = result_of(make, as_tool=as_tool)
    assert outcome == "done" and json.dumps(expected, separators=(",", ":")) in text


@pytest.mark.parametrize(
    ("make", "returns", "as_tool"),
    [
        (lambda orm, db: orm.query(Account), list[Public], False),
        (lambda orm, db: orm.scalars(sqlalchemy.select(Account)), Iterator[Public], True),
        (lambda orm, db: rows(db, "SELECT 1 AS id, 'hunter2' AS password"), list[Public] | None, False),
        (lambda orm, db: [Private(id=1, password="hunter2")], list[Public] | str, False),
    ],
)
def test_only_the_fields_of_a_return_annotation_go_out(make, returns, as_tool):
    outcome, text = result_of(make, returns, as_tool=as_tool)
    assert outcome == "done" and '[{"id":1}]' in text


@pytest.mark.parametrize(("read_only", "expected"), [(True, "failed"), (False, "done")])
@pytest.mark.parametrize("returns", [Any, list[Public]])
def test_a_result_that_cannot_be_read_is_never_guessed(caplog, returns, read_only, expected):
    outcome, text = result_of(lambda orm, db: orm.get(Account, 1), returns, read_only=read_only)
    assert outcome == expected and "annotat" in caplog.text and "hunter2" not in text + caplog.text


DJANGO_APP = """
import django
from django.conf import settings
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "app.db"}})
django.setup()
from django.db import connection, models
from pydantic import BaseModel
from mentorgraph import Mentor, User, action
from mentorgraph.testing import ScriptedModel, call

class Account(models.Model):
    password = models.TextField()
    class Meta:
        app_label = "app"

class Public(BaseModel):
    id: int

with connection.schema_editor() as editor:
    editor.create_model(Account)
Account.objects.create(password="hunter2")

def blocking() -> list[Public]:
    return Account.objects.all()

async def waiting() -> list[Public]:
    return Account.objects.all()

def bare():
    return Account.objects.all()

for function in (blocking, waiting, bare):
    model = ScriptedModel([call("get"), "Done."])
    with Mentor(model, actions=[action(function, name="get", description="Get", read_only=True)]) as mentor:
        reply = mentor.chat(User("sam")).send("Go")
    print(reply.calls[0].outcome, '[{"id":1}]' in model.requests[-1].messages[-1].text)
"""


@pytest.mark.slow
def test_a_django_query_goes_out_through_its_annotation(tmp_path):
    ended = subprocess.run([sys.executable, "-c", DJANGO_APP], cwd=tmp_path, capture_output=True, text=True)
    assert ended.stdout.splitlines() == ["done True", "done True", "failed False"], ended.stderr


IMAGE = {"type": "image", "base64": "A" * 40_000, "mime_type": "image/png"}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (namedtuple("Row", "day price")(date(2030, 1, 2), Decimal("1.10")), '{"day":"2030-01-02","price":"1.10"}'),
        ({1: float("nan"), "file": b"\x89PNG"}, '{"1":"NaN","file":"[4 bytes, not shown]"}'),
        ("é".encode(), "é"),
        (IMAGE, "[image, not shown]"),
        ([{"type": "text", "text": "Here"}, IMAGE], "Here\n[image, not shown]"),
        ([{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}], "[audio, not shown]"),
        ([{"type": "image", "source": {"media_type": "image/png", "data": "AAAA"}}], "[image, not shown]"),
        ([{"type": "file", "name": "a.txt"}], '[{"type":"file","name":"a.txt"}]'),
        ([{"type": "text", "text": "Hi", "id": 7}], '[{"type":"text","text":"Hi","id":7}]'),
        ([1, OSError("hunter2")], '[1,{"error":"an internal error"}]'),
        (Command(update={"secret": "hunter2"}), "[a command with no message, not shown]"),
    ],
)
def test_the_text_of_a_value(value, text):
    assert present(value).text == text


def test_a_value_with_no_json_form_is_unreadable():
    circle = []
    circle.append(circle)
    for value in (object(), {"a": [object()]}, Page(Account(1, "")), circle):
        with pytest.raises(UnreadableResult):
            present(value)


@pytest.mark.slow
def test_arrays_and_data_frames():
    import numpy
    import pandas

    frame = pandas.DataFrame({"team": ["a", "a"], "n": [1, 2], "day": pandas.to_datetime(["2030-01-02", None])})
    assert json.loads(present(frame).text) == [
        {"team": "a", "n": 1, "day": "2030-01-02T00:00:00"},
        {"team": "a", "n": 2, "day": None},
    ]
    assert present(frame.groupby("team")[["n"]].sum()).text == '[{"team":"a","n":3}]'
    assert present([frame.n.sum(), frame.team.value_counts(), numpy.eye(1)]).text == '[3,{"a":2},[[1.0]]]'


@pytest.mark.parametrize(("status", "outcome"), [("success", "done"), ("error", "unknown")])
def test_a_command_gives_only_its_message(do, status, outcome):
    @tool
    def save(id: Annotated[str, InjectedToolCallId]):
        """Save."""
        return Command(
            update={"secret": "hunter2", "messages": [ToolMessage("Saved.", tool_call_id=id, status=status)]}
        )

    reply, model = run(do, call("save"), actions=[save])
    assert (reply.calls[0].outcome, "Saved." in told(model)) == (outcome, outcome == "done")
    assert "hunter2" not in str(model.requests)


async def later(work):
    await asyncio.sleep(0)
    return work()


async def stream(work):
    yield work()


def in_pool(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lazy",
    [
        lambda work: later(lambda: later(work)),
        lambda work: {"all": [later(work)]},
        lambda work: (later(work) for _ in "1"),
        lambda work: map(operator.call, [work]),
        stream,
        in_pool,
    ],
)
def test_lazy_work_runs_once_and_its_exception_is_the_actions_own(do, lazy):
    ran = []
    outcome, text = result_of(lambda *_: lazy(lambda: ran.append(1) or "paid"), do=do, read_only=False)
    assert (outcome, ran, "paid" in text) == ("done", [1], True)
    assert result_of(lambda *_: lazy(lambda: 1 / 0), do=do, as_tool=True, read_only=False)[0] == "unknown"


def test_a_tool_over_a_sync_wrapper_of_an_async_write_runs(do):
    ran = []

    async def pay(amount: int):
        """Pay."""
        ran.append(amount)
        return "paid", "receipt"

    class Pay(BaseTool):
        name: str = "pay"
        description: str = "Pay"

        def _run(self, amount: int):
            return pay(amount)

    wrapper = functools.wraps(pay)(lambda **args: pay(**args))
    with_artifact = StructuredTool.from_function(wrapper, response_format="content_and_artifact")
    for amount, item in enumerate([StructuredTool.from_function(wrapper), with_artifact, Pay()]):
        reply, model = run(do, call("pay", amount=amount), actions=[item])
        assert reply.calls[0].outcome == "done" and "paid" in told(model)
    assert ran == [0, 1, 2]


@pytest.mark.parametrize(
    ("value", "outcome"),
    [
        (itertools.count(), "unknown"),
        (itertools.repeat("x" * 10**6), "unknown"),
        (lambda: "never called", "unknown"),
        (ActionError("No."), "failed"),
    ],
)
def test_a_write_whose_work_did_not_end_is_not_done(value, outcome):
    assert result_of(lambda *_: value, as_tool=True, read_only=False)[0] == outcome
