"""A pool of PostgreSQL connections on which nothing waits for ever, and nothing outlasts a transaction."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import psycopg
from psycopg_pool import ConnectionPool

_SIZE = 10
_GRACE_SECONDS = 1.0
_PROBE_INTERVAL = 0.2

# The pool hands its check nothing but the connection, and a second statement would cost a round trip.
_stall_seconds = ContextVar("stall_seconds", default=60.0)


class NoAnswer(psycopg.OperationalError):
    """The server has been silent for too long."""


class Connection(psycopg.Connection[Any]):
    """Keeps the time itself. A frozen server enforces no timeout, and its kernel still answers keepalives."""

    seconds: float | None = None

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        if self.seconds is None or options.get("timeout") is not None:
            return super().wait(gen, *args, **options)
        started = time.monotonic()
        try:
            return super().wait(gen, *args, **{**options, "timeout": self.seconds})
        except psycopg.OperationalError as error:
            if error.sqlstate or time.monotonic() - started < self.seconds:
                raise
            self.pgconn.finish()  # its answer may still come, and would be taken for that of the next statement
            raise NoAnswer from None


class Pool(ConnectionPool[Connection]):
    """One process's connections. Each comes inside a transaction, which commits as `connection()` takes it back.

    Settings are local to that transaction, as a pooler such as PgBouncer hands the session to others after it.
    """

    def __init__(self, settings: dict[str, Any], wait_seconds: float) -> None:
        self.pid = os.getpid()
        self._settings, self._wait_seconds = settings, wait_seconds
        self._answering = threading.Event()
        self._answering.set()
        self._probing = threading.Lock()
        super().__init__(
            connection_class=Connection,
            kwargs=settings,
            min_size=1,
            max_size=_SIZE,
            open=True,
            timeout=wait_seconds,
            reconnect_timeout=wait_seconds / 5,
            reconnect_failed=self._keep_connecting,
            check=self._begin,
        )

    @contextmanager
    def ending_stalls(self, seconds: float) -> Iterator[Connection]:
        """A connection whose transaction the server ends if this worker stalls, so that its locks come free."""
        token = _stall_seconds.set(seconds)
        try:
            with self.connection() as connection:
                yield connection
        finally:
            _stall_seconds.reset(token)

    def _begin(self, connection: Connection) -> None:
        """This is the pool's check too, so a dead connection is replaced before anyone uses it."""
        # A little longer than the wait for a lock, whose error says more.
        connection.seconds = self._wait_seconds * 1.05
        try:
            connection.execute(
                f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{self._wait_seconds}s'; "
                f"SET LOCAL idle_in_transaction_session_timeout = '{_stall_seconds.get()}s'"
            )
        except psycopg.Error:
            self.drain()  # after a restart, the others are dead too
            raise

    def _keep_connecting(self, _: object) -> None:
        # Short rounds for as long as someone waits, as one long round would back off far past the server's return.
        if self.get_stats().get("requests_waiting"):
            self.check()

    def note_outage(self) -> None:
        """After one full wait, others are short until the server answers. A run would otherwise wait at each step."""
        if self._probing.acquire(blocking=False):
            self._answering.clear()
            threading.Thread(target=self._probe, name="mentorgraph-postgres", daemon=True).start()

    def check_answering(self) -> None:
        if not self._answering.wait(_GRACE_SECONDS):
            raise NoAnswer

    def _probe(self) -> None:
        try:
            while not self.closed:
                with suppress(psycopg.Error), Connection.connect(**self._settings) as connection:
                    connection.seconds = self._wait_seconds
                    connection.execute("SELECT 1")
                    return
                time.sleep(_PROBE_INTERVAL)
        finally:
            self._answering.set()
            self._probing.release()

    def close_if_ours(self) -> None:
        # A forked child shares its parent's sockets, and must leave them alone.
        if self.pid == os.getpid():
            self.close(_GRACE_SECONDS)
