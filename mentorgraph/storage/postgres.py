"""PostgreSQL, on one pool of connections."""

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from mentorgraph.errors import StorageError
from mentorgraph.storage.database import Database, Execute, strict_serializer

_POOL_SIZE = 10
_WAIT_SECONDS = 10
_SETUP_LOCK = int.from_bytes(b"mentorgr")


class Postgres(Database):
    now = "extract(epoch FROM clock_timestamp())::float8"
    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"

    def __init__(self, url: str) -> None:
        settings = _settings(url)
        self._password = settings.get("password")
        with self.errors(), psycopg.connect(**settings) as first:
            self._pool: ConnectionPool[Any] = ConnectionPool(
                kwargs=settings,
                min_size=1,
                max_size=_POOL_SIZE,
                open=True,
                timeout=_WAIT_SECONDS,
                reconnect_timeout=_WAIT_SECONDS / 2,
                check=self._check,
                configure=_configure,
            )
            self._finalizer = weakref.finalize(self, self._pool.close, 0)
            saver = PostgresSaver(self._pool, serde=strict_serializer())
            # Its lock guards a single connection. On a pool it would only make threads queue.
            saver.lock = nullcontext()  # type: ignore[assignment]
            self.saver = saver
            # Polled, as a session that waits for the lock would deadlock with CREATE INDEX CONCURRENTLY.
            while first.execute("SELECT pg_try_advisory_lock(%s)", [_SETUP_LOCK]).fetchone() != (True,):
                time.sleep(0.05)
            self.create_tables()
            saver.setup()

    def _check(self, connection: psycopg.Connection[Any]) -> None:
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.Error:
            self._pool.drain()  # after a restart, the others are dead too
            raise

    @contextmanager
    def connect(self, *, transaction: bool = False) -> Iterator[Execute]:
        with self.errors(), self._pool.connection() as connection:

            def execute(statement: str, *values: Any) -> list[Any]:
                cursor = connection.execute(statement.replace("?", "%s"), values)
                return [] if cursor.rownumber is None else list(cursor.fetchall())

            with connection.transaction() if transaction else nullcontext():
                yield execute

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except PoolTimeout:
            raise StorageError(f"PostgreSQL gave no connection within {_WAIT_SECONDS} s. Is it down?") from None
        except psycopg.Error as error:
            cause = str(error).replace(self._password, "***") if self._password else error
            raise StorageError(f"PostgreSQL cannot be used: {cause}") from None

    def close(self) -> None:
        self._pool.close()


def _configure(connection: psycopg.Connection[Any]) -> None:
    # A worker that stalls inside a transaction must not keep its thread's row locked.
    connection.execute(f"SET lock_timeout = '{_WAIT_SECONDS}s'; SET idle_in_transaction_session_timeout = '5s'")


def _settings(url: str) -> dict[str, Any]:
    # The driver's own messages would quote the pieces of a password that it mistook for a host or a port.
    malformed = StorageError("The PostgreSQL URL is malformed. Percent-encode any @, /, ? or % in its password.")
    try:
        settings: dict[str, Any] = conninfo_to_dict(url)
    except psycopg.Error:
        raise malformed from None
    misplaced = any("@" in settings.get(key, "") for key in ("host", "port", "dbname"))
    if misplaced or not settings.get("port", "0").replace(",", "").isdigit():
        raise malformed
    return {"connect_timeout": _WAIT_SECONDS, **settings, "autocommit": True}
