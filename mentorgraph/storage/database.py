"""What the ledger needs from a database, and the tables that it keeps there."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from mentorgraph.errors import StorageError

FORMAT = 1

Execute = Callable[..., list[Any]]
"""Runs one statement, with a `?` for each further argument, and gives its rows."""

_TABLES = """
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
CREATE INDEX mentorgraph_calls_requester ON mentorgraph_calls (requester, tenant);
CREATE INDEX mentorgraph_calls_status ON mentorgraph_calls (status, second_person, tenant);
CREATE UNIQUE INDEX mentorgraph_calls_confirmation ON mentorgraph_calls (confirmation_id);
CREATE TABLE mentorgraph_spent_resumes (
    thread_id TEXT NOT NULL, step TEXT NOT NULL, fingerprint TEXT NOT NULL, PRIMARY KEY (thread_id, step)
);
CREATE TABLE mentorgraph_rules (hash TEXT PRIMARY KEY, rules TEXT NOT NULL)
"""


def strict_serializer() -> JsonPlusSerializer:
    """Loads plain data and messages only, so that a tampered checkpoint can import nothing."""
    return JsonPlusSerializer(allowed_msgpack_modules=None)


class Database(ABC):
    """One database for both the checkpoints and the ledger. Its methods block, and may be called from any thread."""

    now: ClassVar[str]
    """SQL for the database's clock, in seconds. Leases use it, as the workers' clocks may disagree."""
    serial: ClassVar[str]
    saver: BaseCheckpointSaver[str]

    @abstractmethod
    def connect(self, *, transaction: bool = False) -> AbstractContextManager[Execute]: ...

    @abstractmethod
    def errors(self) -> AbstractContextManager[None]:
        """Turns the driver's errors into `StorageError`."""

    @abstractmethod
    def close(self) -> None: ...

    def run(self, statement: str, *values: Any) -> list[Any]:
        with self.connect() as execute:
            return execute(statement, *values)

    def create_tables(self) -> None:
        with self.connect(transaction=True) as execute:
            execute("CREATE TABLE IF NOT EXISTS mentorgraph_format (version INTEGER NOT NULL)")
            stored = execute("SELECT version FROM mentorgraph_format")
            if not stored:
                for statement in _TABLES.format(serial=self.serial).split(";"):
                    execute(statement)
                execute("INSERT INTO mentorgraph_format VALUES (?)", FORMAT)
            elif stored[0][0] > FORMAT:
                raise StorageError(
                    f"The database has format {stored[0][0]}, which is newer than the format {FORMAT} that this "
                    "version reads. Upgrade mentorgraph."
                )
