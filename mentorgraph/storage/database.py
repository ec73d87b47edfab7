"""What the ledger needs from a database, and the tables that it keeps there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from mentorgraph.errors import StorageError

FORMAT = 1

Execute = Callable[..., list[Any]]
"""Runs one statement, with a `?` for each further argument, and gives its rows."""

_TABLES = """
CREATE TABLE mentorgraph_format (version INTEGER NOT NULL);
CREATE TABLE mentorgraph_threads (
    id TEXT PRIMARY KEY, tenant TEXT NOT NULL, owner TEXT NOT NULL, title TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL, updated_at DOUBLE PRECISION NOT NULL,
    runs INTEGER NOT NULL, lease TEXT NOT NULL, lease_until DOUBLE PRECISION NOT NULL
);
CREATE INDEX mentorgraph_threads_owner ON mentorgraph_threads (tenant, owner);
CREATE TABLE mentorgraph_calls (
    position {serial}, id TEXT NOT NULL UNIQUE, thread_id TEXT NOT NULL, tenant TEXT NOT NULL,
    requester TEXT NOT NULL, action TEXT NOT NULL, created_at DOUBLE PRECISION NOT NULL,
    status TEXT NOT NULL, version INTEGER NOT NULL, reported INTEGER NOT NULL,
    confirmation_id TEXT, expires_at DOUBLE PRECISION, second_person INTEGER NOT NULL, details TEXT NOT NULL
);
CREATE INDEX mentorgraph_calls_thread ON mentorgraph_calls (thread_id, reported);
CREATE INDEX mentorgraph_calls_requester ON mentorgraph_calls (requester, position);
CREATE INDEX mentorgraph_calls_inbox ON mentorgraph_calls (tenant, expires_at)
    WHERE status = 'pending' AND second_person = 1;
CREATE INDEX mentorgraph_calls_unknown ON mentorgraph_calls (position) WHERE status IN ('running', 'unknown');
CREATE UNIQUE INDEX mentorgraph_calls_confirmation ON mentorgraph_calls (confirmation_id);
CREATE TABLE mentorgraph_spent_resumes (
    thread_id TEXT NOT NULL, step TEXT NOT NULL, fingerprint TEXT NOT NULL, PRIMARY KEY (thread_id, step)
);
CREATE TABLE mentorgraph_rules (hash TEXT PRIMARY KEY, rules TEXT NOT NULL)
"""


def slots(values: Sized) -> str:
    return ", ".join("?" * len(values))


def strict_serializer() -> JsonPlusSerializer:
    """Loads plain data and messages only, so that a tampered checkpoint can import nothing."""
    return JsonPlusSerializer(allowed_msgpack_modules=None)


class Database(ABC):
    """One database for both the checkpoints and the ledger. Its methods block, and may be called from any thread."""

    now: ClassVar[str]
    """SQL for the database's clock, in seconds. Leases use it, as the workers' clocks may disagree."""
    serial: ClassVar[str]
    table_query: ClassVar[str]
    """SQL that gives a row if the named table exists."""
    saver: BaseCheckpointSaver[str]

    @abstractmethod
    def connect(self, *, transaction: bool = False, durable: bool = True) -> AbstractContextManager[Execute]:
        """What is not `durable` may be lost in a power cut, though never without all that came after it."""

    @abstractmethod
    def saving(self, guard: Callable[[Execute], None]) -> AbstractContextManager[BaseCheckpointSaver[str]]:
        """A saver for one write, which shares a transaction with `guard`, and is not stored if that raises."""

    @abstractmethod
    def in_use(self) -> AbstractContextManager[None]:
        """Goes round each use of `saver`. It turns the driver's errors into `StorageError`."""

    @abstractmethod
    def close(self) -> None: ...

    def purge(self) -> None:  # noqa: B027
        """Make deletions durable, and drop the copies of deleted data as far as a client can."""

    def run(self, statement: str, *values: Any) -> list[Any]:
        with self.connect() as execute:
            return execute(statement, *values)

    def has_tables(self, execute: Execute) -> bool:
        if not execute(self.table_query, "mentorgraph_format"):
            return False
        [(stored,)] = execute("SELECT version FROM mentorgraph_format")
        if stored > FORMAT:
            raise StorageError(
                f"The database has format {stored}, which is newer than the format {FORMAT} that this "
                "version reads. Upgrade mentorgraph."
            )
        return True

    def ensure_tables(self, *, create: bool) -> None:
        with self.connect() as execute:
            if self.has_tables(execute):
                return
        if not create:
            raise StorageError("That database has no mentorgraph tables. Name the one in Mentor(database=...).")
        with self.connect(transaction=True) as execute:
            if not self.has_tables(execute):
                for statement in _TABLES.format(serial=self.serial).split(";"):
                    execute(statement)
                execute("INSERT INTO mentorgraph_format VALUES (?)", FORMAT)
