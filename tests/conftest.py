"""Fixtures import what they need themselves, as the process that only hands tests to workers loads this too."""

import asyncio
import gc
import inspect
import os
import secrets
import sys
from contextlib import closing
from pathlib import Path

import pytest


def pytest_configure():
    # The libraries' imports make many lasting objects, and each collection of garbage would go over them all.
    gc.disable()
    # Jupyter brings this along. jsonschema would take a second to import it, for a format that nothing here checks.
    sys.modules["rfc3987_syntax"] = None


def pytest_ignore_collect(collection_path, config):
    """The quick set does not even import the files that are slow throughout."""
    is_test = config.option.markexpr == "not slow" and collection_path.match("test_*.py")
    return (is_test and "\npytestmark = pytest.mark.slow\n" in collection_path.read_text("utf-8")) or None


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def pytest_unconfigure():
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Files that are slow throughout go first, so that no worker is left with one at the end.
    items.sort(key=lambda item: not item.getparent(pytest.File).get_closest_marker("slow"))
    for item in items:
        is_postgres_half = getattr(item, "callspec", None) and item.callspec.params.get("database") == "postgres"
        if is_postgres_half or "postgres_url" in getattr(item, "fixturenames", ()):
            item.add_marker("slow")


@pytest.fixture
def postgres_url():
    """A schema of its own on the server that MENTORGRAPH_TEST_POSTGRES names."""
    server = os.environ.get("MENTORGRAPH_TEST_POSTGRES")
    if not server:
        pytest.skip("PostgreSQL: set MENTORGRAPH_TEST_POSTGRES to a server's URL")
    import psycopg

    schema = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield f"{server}?options=-csearch_path%3D{schema}"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A database that several `Mentor` objects can share."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "app.db")


@pytest.fixture
def desk():
    """The Cases app on a scripted model, in memory."""
    from support.desk import Desk

    with Desk() as desk:
        yield desk


@pytest.fixture
def stored_desk(database):
    from support.desk import Desk

    with Desk(database=database) as desk:
        yield desk


@pytest.fixture
def library():
    from support.library import Library

    with closing(Library(":memory:")) as library:
        yield library


@pytest.fixture
def stored_library(database):
    from support.library import Library

    with closing(Library(database)) as library:
        yield library


@pytest.fixture(params=["sync", "async"])
def do(request):
    """`do(chat.send, "hi")` calls the method, or its async twin."""

    def call(method, *args, **kwargs):
        if request.param == "sync":
            return method(*args, **kwargs)
        return asyncio.run(getattr(method.__self__, f"a{method.__name__}")(*args, **kwargs))

    return call


@pytest.fixture
def no_certificates(monkeypatch):
    """Each HTTP client loads every trusted certificate, which is slow, and of no use on loopback."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(Path(__file__).parent))


@pytest.fixture
def provider(no_certificates):
    from support.provider import Provider

    with Provider() as provider:
        yield provider


@pytest.fixture
def public_data():
    folder = os.environ.get("MENTORGRAPH_TEST_DATA")
    if not folder:
        pytest.skip("public data: set MENTORGRAPH_TEST_DATA to its folder")
    return Path(folder)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if inspect.iscoroutinefunction(test := pyfuncitem.obj):
        asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
        return True
    return None
