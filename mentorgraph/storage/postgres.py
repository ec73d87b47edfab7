"""PostgreSQL, on one pool of connections for each process."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import PoolTimeout

from mentorgraph.errors import StorageError
from mentorgraph.storage.database import MIGRATION_SECONDS, Database, Execute, strict_serializer
from mentorgraph.storage.postgres_pool import Connection, NoAnswer, Pool

WAIT_SECONDS = 10.0
STALL_SECONDS = 5.0
_SETUP_LOCK = int.from_bytes(b"ment")
_DEFAULTS = {
    "application_name": "mentorgraph",
    # Without these, a server that vanishes from the network holds its callers for a quarter of an hour or more.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}


class Postgres(Database):
    now = "extract(epoch FROM clock_timestamp())::float8"
    floor = "floor"
    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    table_query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
    saver: PostgresSaver

    def __init__(self, url: str) -> None:
        self._settings = _settings(url)
        self._opening, self.is_closed = threading.Lock(), False
        # A connection of its own comes first, as a pool would hide why it cannot connect.
        with self._errors():
            psycopg.connect(**self._settings).close()
        self._open()
        self.saver = PostgresSaver(cast(Any, self._pool), serde=strict_serializer())
        # Its lock guards a single connection. On a pool it would only make threads queue.
        self.saver.lock = nullcontext()  # type: ignore[assignment]

    def _open(self) -> None:
        self._pool = Pool(self._settings, WAIT_SECONDS)
        weakref.finalize(self, self._pool.close_if_ours)

    @contextmanager
    def changing_tables(self) -> Iterator[Execute]:
        with self._setup_transaction() as connection:
            yield _executor(connection)

    def forbid(self, execute: Execute, table: str, condition: str, message: str) -> None:
        execute(f'ALTER TABLE {table} ADD CONSTRAINT "{message}" CHECK (NOT {condition.format(row="")}) NOT VALID')

    def copy_grants(self, execute: Execute, source: str, tables: Sequence[str]) -> None:
        grants = execute(
            "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
            "FROM pg_class, aclexplode(relacl) WHERE oid = ?::regclass",
            source,
        )
        for privilege, quoted_role in grants:
            execute(f"GRANT {privilege} ON {', '.join(tables)} TO {quoted_role}")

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
    def _setup_transaction(self) -> Iterator[Connection]:
        with self.in_use(), self._pool.connection() as connection:
            connection.seconds = MIGRATION_SECONDS
            connection.execute(
                f"SET LOCAL lock_timeout = '{MIGRATION_SECONDS}s'; "
                f"SELECT pg_advisory_xact_lock({_SETUP_LOCK}, hashtext(current_schema())); "
                f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'"
            )
            yield connection

    @contextmanager
    def connect(self, *, transaction: bool = False, durable: bool = True, slow: bool = False) -> Iterator[Execute]:
        with (
            self.in_use(),
            self._pool.ending_stalls(STALL_SECONDS) if transaction else self._pool.connection() as connection,
        ):
            if slow:
                connection.seconds = MIGRATION_SECONDS
            yield _executor(connection)

    @contextmanager
    def saving(self, guard: Callable[[Execute], None]) -> Iterator[PostgresSaver]:
        with self.in_use(), self._pool.ending_stalls(STALL_SECONDS) as connection:
            yield PostgresSaver(connection, serde=self.saver.serde)
            # Last, as it locks the thread's row, and no timeout ends a session that stalls in the saver's pipeline.
            guard(_executor(connection))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if self.is_closed:
            raise StorageError("PostgreSQL cannot be used: its Mentor has been closed.")
        if self._pool.pid != os.getpid():
            with self._opening:
                if self._pool.pid != os.getpid():
                    self._open()
        self.saver.conn = cast(Any, self._pool)
        with self._errors():
            self._pool.check_answering()
            yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (PoolTimeout, NoAnswer):
            self._pool.note_outage()
            raise StorageError(f"PostgreSQL has not answered for {WAIT_SECONDS:g} s. Is it down, or frozen?") from None
        except psycopg.Error as error:
            # The primary message alone, as the detail can quote a row.
            cause, password = error.diag.message_primary or str(error), self._settings.get("password")
            cause = cause.replace(password, "***") if password else cause
            raise StorageError(f"PostgreSQL cannot be used: {cause}") from None

    def close(self) -> None:
        self.is_closed = True
        self._pool.close_if_ours()


def _executor(connection: psycopg.Connection[Any]) -> Execute:
    def execute(statement: str, *values: Any) -> list[Any]:
        cursor = connection.execute(statement.replace("?", "%s"), values) if values else connection.execute(statement)
        return [] if cursor.rownumber is None else list(cursor.fetchall())

    return execute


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
    # No prepared statements, as behind a pooler the next transaction may be on another session.
    fixed = {"client_encoding": "utf8", "autocommit": True, "prepare_threshold": None}
    return {**_DEFAULTS, "connect_timeout": round(WAIT_SECONDS), **settings, **fixed}
