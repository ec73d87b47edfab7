"""SQLite, in a file or in memory."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from langgraph.checkpoint.sqlite import SqliteSaver

from mentorgraph.errors import StorageError
from mentorgraph.storage.database import MIGRATION_SECONDS, Database, Execute, strict_serializer

MEMORY = ":memory:"
WAIT_SECONDS = 10.0
_OLDEST_VERSION = (3, 35)  # for RETURNING and DROP COLUMN
_PURGE_TRY_SECONDS = 0.1
_INHERITED = (
    "This Mentor was used before the process forked, and its ledger is in memory, so each process could run the same "
    'write. Give it a database, as in Mentor(database="app.db"), or build a new Mentor after the fork.'
)


class _Connection(sqlite3.Connection):
    is_saving = False

    def commit(self) -> None:
        """The saver commits each store. Inside `saving`, they are committed together instead, as its block ends."""
        if not self.is_saving:
            super().commit()


class Sqlite(Database):
    """One connection serves the ledger and the checkpoints, so that the two can share a transaction."""

    now = "((julianday('now') - 2440587.5) * 86400)"
    floor = ""
    serial = "INTEGER PRIMARY KEY"
    table_query = "SELECT 1 FROM sqlite_master WHERE name = ?"
    saver: SqliteSaver

    def __init__(self, path: str, *, create: bool = True) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StorageError(
                f"mentorgraph needs SQLite {'.'.join(map(str, _OLDEST_VERSION))} or later, and this Python has "
                f"{sqlite3.sqlite_version}. Use a Python with a newer SQLite, or a postgresql:// database."
            )
        self._path = path if path == MEMORY else os.path.abspath(os.path.expanduser(path))
        if not (create or os.path.isfile(self._path)):
            raise StorageError(f"There is no database at {self._path}.")
        if path != MEMORY and not os.path.isdir(folder := os.path.dirname(self._path)):
            raise self._unusable(f"there is no folder {folder}")
        self._lock = threading.RLock()
        self._is_in_use = self.is_closed = self._is_inherited = False
        self._changes_at_setup = 0
        with self._errors():
            self.saver = SqliteSaver(self._open(), serde=strict_serializer())
        self.saver.lock = self._lock  # type: ignore[assignment]
        _databases.add(self)

    def _open(self) -> sqlite3.Connection:
        connection = self._connection = sqlite3.connect(
            self._path, timeout=WAIT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False, factory=_Connection
        )
        self._disconnect = weakref.finalize(self, connection.close)
        self._is_durable: bool | None = None
        connection.execute("PRAGMA secure_delete=ON")
        return connection

    @contextmanager
    def changing_tables(self) -> Iterator[Execute]:
        with self._waiting(MIGRATION_SECONDS), self.connect(transaction=True) as execute:
            yield execute

    @contextmanager
    def _waiting(self, seconds: float) -> Iterator[None]:
        """Changes how long the statements in the block wait for other connections. No other thread runs any."""
        with self._locked():
            self.run(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
            try:
                yield
            finally:
                self.run(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000:.0f}")

    def forbid(self, execute: Execute, table: str, condition: str, message: str) -> None:
        for change in ("insert", "update"):
            execute(
                f"CREATE TRIGGER {table}_forbid_{change} BEFORE {change} ON {table} "
                f"WHEN {condition.format(row='NEW.')} BEGIN SELECT RAISE(ABORT, '{message}'); END"
            )

    def set_up_saver(self) -> None:
        # This switches to WAL. SQLite does not wait for that one lock, which workers that start together contend for.
        deadline = time.monotonic() + WAIT_SECONDS
        with self.in_use():
            while not self.saver.is_setup:
                try:
                    self.saver.setup()
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
            self._changes_at_setup = self._connection.total_changes

    @contextmanager
    def connect(self, *, transaction: bool = False, durable: bool = True, slow: bool = False) -> Iterator[Execute]:
        with self.in_use(), self.saver.conn as connection:
            if durable != self._is_durable:
                connection.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                self._is_durable = durable
            if transaction:
                connection.execute("BEGIN IMMEDIATE")
            yield lambda statement, *values: connection.execute(statement, values).fetchall()

    @contextmanager
    def saving(self, guard: Callable[[Execute], None]) -> Iterator[SqliteSaver]:
        # A checkpoint need not survive a power cut: the next run restores its writes from the ledger.
        with self.connect(transaction=True, durable=False) as execute:
            guard(execute)
            self._connection.is_saving = True
            try:
                yield self.saver
            finally:
                self._connection.is_saving = False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._locked():
            if self.is_closed:
                raise self._unusable("its Mentor has been closed")
            if self._is_inherited:
                raise StorageError(_INHERITED)
            # The garbage collector can end a dropped stream's run in the middle of this thread's transaction.
            if self._is_in_use:
                raise self._unusable("it is in use")
            try:
                self._is_in_use = True
                with self._errors():
                    if not self._disconnect.alive:
                        self.saver.conn = self._open()
                    yield
            finally:
                self._is_in_use = False

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # With a deadline, or callers would each wait their turn to wait for a locked file.
        if not self._lock.acquire(timeout=WAIT_SECONDS):
            raise self._unusable("database is locked")
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, cause: object) -> StorageError:
        return StorageError(f"The database {self._path} cannot be used: {cause}.")

    def purge(self) -> None:
        # In short tries, as every writer has to wait while a checkpoint waits for a reader.
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            with self._waiting(_PURGE_TRY_SECONDS):
                [(is_blocked, _, _)] = self.run("PRAGMA wal_checkpoint(TRUNCATE)")
            if not is_blocked:
                return
            if time.monotonic() > deadline:
                raise StorageError(
                    f"What was deleted is still in the files of {self._path}, as another connection is reading them. "
                    "Try again when it has finished."
                )
            time.sleep(_PURGE_TRY_SECONDS)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._disconnect()


_databases: weakref.WeakSet[Sqlite] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    """A connection carried across a fork can corrupt its file. So each is closed, and opens again on its next use."""
    _forking.databases = []
    for database in sorted(_databases, key=id):
        database._lock.acquire()
        _forking.databases.append(database)
        if database._path != MEMORY:
            database._disconnect()


def _after_fork() -> None:
    for database in vars(_forking).pop("databases"):
        database._lock.release()


def _after_fork_in_child() -> None:
    for database in _forking.databases:
        # Only those in memory are still connected.
        if database._disconnect.alive:
            database._is_inherited = database._connection.total_changes > database._changes_at_setup
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
