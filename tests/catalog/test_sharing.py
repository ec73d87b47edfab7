"""Which reads may leave the caller's thread, and which may run beside another."""

import asyncio
import contextvars
import functools
import json
import logging
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path

import httpx
import pytest
import sqlalchemy
from pydantic import BaseModel, PrivateAttr, computed_field
from sqlalchemy import func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, scoped_session, sessionmaker

from mentorgraph import Mentor, User, action, per_call
from mentorgraph.events import Call, CallStarted
from mentorgraph.testing import ScriptedModel, call

log = logging.getLogger(__name__)
local = threading.local()
current = contextvars.ContextVar("current")
opened = None


class Service:
    def __init__(self, held=None):
        self.held = held

    def use(self):
        return self.held is None


class Colour(Enum):
    RED = "red"


@dataclass(slots=True)
class Row:
    value: object


class Private(BaseModel):
    _held: object = PrivateAttr()


class Priced(BaseModel):
    @computed_field
    def currency(self) -> str:
        return getattr(local, "currency", "EUR")


class Base(DeclarativeBase):
    query = scoped_session(sessionmaker()).query_property()


class Book(Base):
    __tablename__ = "books"
    id: Mapped[int] = mapped_column(primary_key=True)


class TokenOfTheThread(httpx.Auth):
    def auth_flow(self, request):
        request.headers["Authorization"] = local.token
        yield request


def connect():
    global opened
    opened = opened or sqlite3.connect(":memory:")
    return opened


def imports_inside():
    import django.db

    return django.db


def overlaps(do, read, user=None, **options):
    """Whether the second of two calls starts before the first has ended."""
    heard = []
    model = ScriptedModel([[call("read"), call("read")], "Done."])
    read = read if isinstance(read, type) else action(read, name="read", description="Read.", read_only=True)
    with Mentor(model, actions=[read], on_event=heard.append, **options) as mentor:
        assert [one.outcome for one in do(mentor.chat(user).send, "Go").calls] == ["done", "done"]
    return [type(event) for event in heard if isinstance(event, Call | CallStarted)][1] is CallStarted


def private(held):
    model = Private()
    model._held = held
    return model


def cached(held):
    keep = functools.cache(held.pop)
    keep()
    return keep


def sync(method, *args):
    return method(*args)


def from_async(method, *args):
    return asyncio.run(method.__self__.asend(*args))


FREE, THREAD, TURN = (True, True), (False, True), (False, False)
HELD = {
    "plain data": (lambda db: {"a": [Row(Decimal(1)), Colour.RED, Path(), datetime.now()]}, FREE),
    "the standard library": (lambda db: (json, log, threading.Lock(), threading.Event()), FREE),
    "an HTTP client": (lambda db: httpx.Client(verify=False), FREE),
    "an engine with a pool": (lambda db: sqlalchemy.create_engine("sqlite:///unused.db"), FREE),
    "a statement": (lambda db: lambda: select(func.count()).where(Book.id > 1), FREE),
    "a model's own session": (lambda db: lambda: Book.query.all(), TURN),
    "a thread-local": (lambda db: local, THREAD),
    "a lock that the caller may hold": (lambda db: threading.RLock(), THREAD),
    "a hook in a client": (lambda db: httpx.Client(verify=False, auth=TokenOfTheThread()), THREAD),
    "a connection that is opened on first use": (lambda db: connect, TURN),
    "an import in a function": (lambda db: imports_inside, THREAD),
    "code that asks for its thread": (lambda db: lambda: threading.get_ident(), THREAD),
    "a connection": (lambda db: db, TURN),
    "a connection's method": (lambda db: functools.partial(db.execute, "SELECT 1"), TURN),
    "a connection deep in data": (lambda db: {"a": [Service(), Service((db,))]}, TURN),
    "a connection in a cache": (lambda db: cached([db]), TURN),
    "a session": (lambda db: Session(), TURN),
    "an engine with a connection for each thread": (lambda db: sqlalchemy.create_engine("sqlite://"), TURN),
    "too much to look through": (lambda db: list(range(10_001)), TURN),
}


@pytest.fixture
def db():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection


@pytest.mark.parametrize("name", HELD)
def test_what_a_service_holds_decides_for_a_sync_and_an_async_caller(db, name):
    def read(service: Service) -> bool:
        return service.use()

    make, expected = HELD[name]
    services = {Service: Service(make(db))}
    assert tuple(overlaps(do, read, services=services) for do in (sync, from_async)) == expected


def test_a_connection_is_found_however_the_read_gets_it(db):
    class Built:
        def __init__(self, connection: sqlite3.Connection):
            self.connection = connection

        @action(read_only=True)
        def read(self) -> list:
            """Read."""
            return self.connection.execute("SELECT 1")

    def of_user(user: User) -> list:
        return user.data["db"].execute("SELECT 1")

    def given(connection: sqlite3.Connection) -> list:
        return connection.execute("SELECT 1")

    row, model, service, token = Row(db), private(db), Service(db), current.set(db)
    assert not overlaps(sync, Built, services={sqlite3.Connection: db})
    assert not overlaps(sync, given, services={sqlite3.Connection: per_call(lambda: db)})
    assert not overlaps(sync, of_user, User("lee", data={"db": db}))
    assert not overlaps(sync, lambda: current.get().execute("SELECT 1"))
    assert not overlaps(sync, lambda: row.value.execute("SELECT 1"))
    assert not overlaps(sync, lambda: model._held.execute("SELECT 1"))
    assert not overlaps(sync, lambda: getattr(service, "HELD".lower()).execute("SELECT 1"))
    current.reset(token)


def test_a_result_that_reads_a_thread_local_keeps_its_thread():
    def read() -> Priced:
        return {}

    assert not overlaps(sync, read)


def test_async_reads_do_not_share_a_session(do):
    async def read(session: Session) -> bool:
        return session.is_active

    assert not overlaps(do, read, services={Session: Session()})


def test_a_connection_or_a_session_for_each_call_overlaps(do, tmp_path):
    def open_one():
        with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
            connection.row_factory = sqlite3.Row
            yield connection

    def read(connection: sqlite3.Connection, session: Session) -> list:
        return [connection.execute("SELECT 1"), session.is_active]

    sessions = sessionmaker(sqlalchemy.create_engine(f"sqlite:///{tmp_path}/app.db"))
    assert overlaps(do, read, services={sqlite3.Connection: per_call(open_one), Session: per_call(lambda: sessions())})


def test_a_factory_that_keeps_its_connections_makes_them_on_the_callers_thread():
    def of_tenant(user: User):
        if user.tenant not in kept:
            kept[user.tenant] = sqlite3.connect(":memory:")
        return kept[user.tenant]

    def read(connection: sqlite3.Connection) -> list:
        return connection.execute("SELECT 1")

    kept = {}
    assert not overlaps(sync, read, User("lee"), services={sqlite3.Connection: per_call(of_tenant)})
    kept[None].close()


def test_one_class_has_reads_on_the_callers_thread_and_others_that_overlap_them(db):
    class Both:
        def __init__(self):
            self.db, self.meeting = db, threading.Barrier(3, timeout=5)

        @action(read_only=True)
        def count(self) -> list:
            """Use the connection, while the others are under way."""
            self.meeting.wait()
            return self.db.execute("SELECT 7 AS n")

        @action(read_only=True)
        def fetch(self, page: int) -> str:
            """Use the caller's context."""
            self.meeting.wait()
            return f"{current.get()} {page}"

    model = ScriptedModel([[call("count"), call("fetch", page=1), call("fetch", page=2)], "Done."] * 2)
    token = current.set("north")
    with Mentor(model, actions=[Both()]) as mentor:
        for send in (mentor.chat(None).send, lambda text: list(mentor.chat(None).stream(text))):
            send("Go")
            assert [message.text for message in model.requests[-1].messages[-3:]] == ['[{"n":7}]', "north 1", "north 2"]
    current.reset(token)


def test_a_lone_read_stays_on_the_callers_thread_and_overlap_true_overrides_a_doubt():
    @action(read_only=True, overlap=True)
    def where() -> bool:
        """Say whether this is the caller's thread."""
        return threading.get_ident() == caller

    model, caller = ScriptedModel([call("where"), [call("where"), call("where")], "Done."]), threading.get_ident()
    with Mentor(model, actions=[where]) as mentor:
        mentor.chat(None).send("Go")
    assert [one.text for one in model.requests[-1].messages if one.type == "tool"] == ["true", "false", "false"]
