"""SQLite, in a file or in memory."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langgraph.checkpoint.sqlite import SqliteSaver

from mentorgraph.errors import StorageError
from mentorgraph.storage.database import Database, Execute, strict_serializer

MEMORY = ":memory:"
_BUSY_SECONDS = 10.0


class Sqlite(Database):
    now = "((julianday('now') - 2440587.5) * 86400)"
    serial = "INTEGER PRIMARY KEY"

    def __init__(self, path: str) -> None:
        self._path = path if path == MEMORY else os.path.abspath(os.path.expanduser(path))
        self._lock = threading.Lock()
        self._connections: list[sqlite3.Connection] = []
        self._finalizer = weakref.finalize(self, _close_all, self._connections)
        with self.errors():
            # A claim must survive a power cut. A checkpoint need not: the next run restores its writes from the ledger.
            self._ledger = self._open("FULL", isolation_level=None)
            self.create_tables()
            saver = SqliteSaver(self._open("NORMAL"), serde=strict_serializer())
            saver.setup()
        self.saver, self._saver_lock = saver, saver.lock

    def _open(self, synchronous: str, **options: Any) -> sqlite3.Connection:
        connection: sqlite3.Connection = sqlite3.connect(self._path, _BUSY_SECONDS, check_same_thread=False, **options)
        self._connections.append(connection)
        # SQLite does not wait for this one lock, which workers that start together contend for.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode=WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        connection.execute(f"PRAGMA synchronous={synchronous}")
        connection.execute("PRAGMA secure_delete=ON")
        return connection

    @contextmanager
    def connect(self, *, transaction: bool = False) -> Iterator[Execute]:
        with self._lock, self.errors(), self._ledger:
            if transaction:
                self._ledger.execute("BEGIN IMMEDIATE")
            yield lambda statement, *values: self._ledger.execute(statement, values).fetchall()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"The database {self._path} cannot be used: {error}") from error

    def close(self) -> None:
        with self._lock, self._saver_lock:
            self._finalizer()


def _close_all(connections: list[sqlite3.Connection]) -> None:
    for connection in connections:
        connection.close()
