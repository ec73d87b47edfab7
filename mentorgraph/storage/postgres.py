"""PostgreSQL, on one pool of connections for each process."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from mentorgraph.errors import StorageError
from mentorgraph.storage.database import MIGRATION_SECONDS, Database, Execute, strict_serializer

WAIT_SECONDS = 10.0
STALL_SECONDS = 5.0
_POOL_SIZE = 10
_SETUP_LOCK = int.from_bytes(b"ment")
_DEFAULTS = {
    "application_name": "mentorgraph",
    "connect_timeout": 10,
    # Without these, a server that vanishes from the network holds its callers for a quarter of an hour or more.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}


class Postgres(Database):
    now = "extract(epoch FROM clock_timestamp())::float8"
    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    table_query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
    saver: PostgresSaver

    def __init__(self, url: str) -> None:
        self._settings = _settings(url)
        self._opening, self._is_closed = threading.Lock(), False
        # A connection of its own comes first, as a pool would hide why it cannot connect.
        with self._errors():
            psycopg.connect(**self._settings).close()
        self._open()
        self.saver = PostgresSaver(self._pool, serde=strict_serializer())
        # Its lock guards a single connection. On a pool it would only make threads queue.
        self.saver.lock = nullcontext()  # type: ignore[assignment]

    def _open(self) -> None:
        self._pool = _new_pool(self._settings)
        self._pid = os.getpid()
        weakref.finalize(self, _close_pool, self._pool, self._pid)

    @contextmanager
    def changing_tables(self) -> Iterator[Execute]:
        with self._setup_transaction() as connection:
            yield _executor(connection)

    def forbid(self, execute: Execute, table: str, condition: str, message: str) -> None:
        execute(f'ALTER TABLE {table} ADD CONSTRAINT "{message}" CHECK (NOT {condition.format(row="")}) NOT VALID')

    def set_up_saver(self) -> None:
        steps = self.saver.MIGRATIONS
        if self.run(self.table_query, "checkpoint_migrations") and self.run(
            "SELECT 1 FROM checkpoint_migrations WHERE v = ?", len(steps) - 1
        ):
            return
        with self._setup_transaction() as connection:
            saver = PostgresSaver(connection)
            # An index cannot be built concurrently inside a transaction, and behind a pooler only that holds a lock.
            saver.MIGRATIONS = [step.replace(" CONCURRENTLY", "") for step in steps]
            saver.setup()

    @contextmanager
    def _setup_transaction(self) -> Iterator[psycopg.Connection[Any]]:
        with self.in_use(), self._pool.connection() as connection, connection.transaction():
            connection.execute(
                f"SET LOCAL lock_timeout = '{MIGRATION_SECONDS}s'; "
                f"SELECT pg_advisory_xact_lock({_SETUP_LOCK}, hashtext(current_schema())); "
                f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'"
            )
            yield connection

    @contextmanager
    def connect(self, *, transaction: bool = False, durable: bool = True) -> Iterator[Execute]:
        with (
            self.in_use(),
            self._pool.connection() as connection,
            connection.transaction() if transaction else nullcontext(),
        ):
            yield _executor(connection)

    @contextmanager
    def saving(self, guard: Callable[[Execute], None]) -> Iterator[PostgresSaver]:
        with self.in_use(), self._pool.connection() as connection, connection.transaction():
            yield PostgresSaver(connection, serde=self.saver.serde)
            # Last, as it locks the thread's row, and no timeout ends a session that stalls in the saver's pipeline.
            guard(_executor(connection))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if self._is_closed:
            raise StorageError("PostgreSQL cannot be used: its Mentor has been closed.")
        if self._pid != os.getpid():
            with self._opening:
                if self._pid != os.getpid():
                    self._open()
        self.saver.conn = self._pool
        with self._errors():
            yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except PoolTimeout:
            raise StorageError(f"PostgreSQL gave no connection within {WAIT_SECONDS:g} s. Is it down?") from None
        except psycopg.Error as error:
            # The primary message alone, as the detail can quote a row.
            cause, password = error.diag.message_primary or str(error), self._settings.get("password")
            cause = cause.replace(password, "***") if password else cause
            raise StorageError(f"PostgreSQL cannot be used: {cause}") from None

    def close(self) -> None:
        self._is_closed = True
        _close_pool(self._pool, self._pid)


def _executor(connection: psycopg.Connection[Any]) -> Execute:
    def execute(statement: str, *values: Any) -> list[Any]:
        cursor = connection.execute(statement.replace("?", "%s"), values)
        return [] if cursor.rownumber is None else list(cursor.fetchall())

    return execute


def _new_pool(settings: dict[str, Any]) -> ConnectionPool[Any]:
    def check(connection: psycopg.Connection[Any]) -> None:
        try:
            pool.check_connection(connection)
        except psycopg.Error:
            pool.drain()  # after a restart, the others are dead too
            raise

    def reconnect_failed(_: object) -> None:
        # Short rounds for as long as someone waits, as one long round would back off far past the server's return.
        if pool.get_stats().get("requests_waiting"):
            pool.check()

    pool: ConnectionPool[Any] = ConnectionPool(
        kwargs=settings,
        min_size=1,
        max_size=_POOL_SIZE,
        open=True,
        timeout=WAIT_SECONDS,
        reconnect_timeout=WAIT_SECONDS / 5,
        reconnect_failed=reconnect_failed,
        check=check,
        configure=_configure,
    )
    return pool


def _close_pool(pool: ConnectionPool[Any], pid: int) -> None:
    # A forked child shares its parent's sockets, and must leave them alone.
    if pid == os.getpid():
        pool.close()


def _configure(connection: psycopg.Connection[Any]) -> None:
    # A worker that stalls inside a transaction must not keep its thread's row locked.
    connection.execute(
        f"SET lock_timeout = '{WAIT_SECONDS}s'; SET idle_in_transaction_session_timeout = '{STALL_SECONDS}s'; "
        "SET default_transaction_isolation = 'read committed'"
    )


def _settings(url: str) -> dict[str, Any]:
    # The driver's own messages would quote the pieces of a password that it mistook for a host or a port.
    malformed = StorageError("The PostgreSQL URL is malformed. Percent-encode any @, /, ? or % in its password.")
    try:
        settings: dict[str, Any] = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    misplaced = any("@" in settings.get(key, "") for key in ("host", "port", "dbname"))
    if misplaced or settings.get("port", "").strip(",0123456789"):
        raise malformed
    return {**_DEFAULTS, **settings, "client_encoding": "utf8", "autocommit": True}
