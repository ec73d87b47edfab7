"""What the ledger needs from a database. Its tables are in `migrations`."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from mentorgraph.errors import StorageError

FORMAT = 2
MIGRATION_SECONDS = 600.0
"""How long a migration or another slow statement may take, and how long a worker waits for another's migration."""
_MAX_KEY_CHARS = 200

Execute = Callable[..., list[Any]]
"""Runs one statement, with a `?` for each further argument, and gives its rows."""


def slots(values: Sized) -> str:
    return ", ".join("?" * len(values))


def indexable(text: str) -> str:
    """The text itself, or its hash if PostgreSQL could not store or index it, as with a NUL or a very long id."""
    if len(text) <= _MAX_KEY_CHARS and text.isprintable():
        return text
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def check_format(stored: int) -> None:
    if stored > FORMAT:
        raise StorageError(
            f"The database has format {stored}, which is newer than the format {FORMAT} that this "
            "version reads. Upgrade mentorgraph."
        )


def strict_serializer() -> JsonPlusSerializer:
    """Loads plain data and messages only, so that a tampered checkpoint can import nothing."""
    return JsonPlusSerializer(allowed_msgpack_modules=None)


class Database(ABC):
    """One database for both the checkpoints and the ledger. Its methods block, and may be called from any thread."""

    now: ClassVar[str]
    """SQL for the database's clock, in seconds. Leases use it, as the workers' clocks may disagree."""
    floor: ClassVar[str]
    """The function, if any, that makes a cast to an integer round down."""
    serial: ClassVar[str]
    table_query: ClassVar[str]
    """SQL that gives a row if the named table exists."""
    saver: BaseCheckpointSaver[str]
    is_closed: bool
    format = FORMAT
    """Lower only where the audit is read from a database that has not been upgraded."""

    @abstractmethod
    def connect(
        self, *, transaction: bool = False, durable: bool = True, slow: bool = False
    ) -> AbstractContextManager[Execute]:
        """What is not `durable` may be lost in a power cut, though never without all that came after it.

        A `slow` statement, such as a scan of a whole table, gets minutes before the database is taken for frozen.
        """

    @abstractmethod
    def saving(self, guard: Callable[[Execute], None]) -> AbstractContextManager[BaseCheckpointSaver[str]]:
        """A saver for one write, which shares a transaction with `guard`, and is not stored if that raises."""

    @abstractmethod
    def in_use(self) -> AbstractContextManager[None]:
        """Goes round each use of `saver`. It turns the driver's errors into `StorageError`."""

    @abstractmethod
    def changing_tables(self) -> AbstractContextManager[Execute]:
        """A transaction for migrations. It waits for that of any other worker, and may take long itself."""

    @abstractmethod
    def forbid(self, execute: Execute, table: str, condition: str, message: str) -> None:
        """Make the database refuse, with the message, to write rows that meet the condition. Stored rows stay.

        The condition has `{row}` before each column's name.
        """

    def copy_grants(self, execute: Execute, source: str, tables: Sequence[str]) -> None:  # noqa: B027
        """Let the roles that may use one table use new ones too, where the database has roles."""

    @abstractmethod
    def set_up_saver(self) -> None:
        """Create or upgrade LangGraph's own tables."""

    @abstractmethod
    def close(self) -> None: ...

    def purge(self) -> None:  # noqa: B027
        """Make deletions durable, and drop the copies of deleted data as far as a client can.

        Raises:
            StorageError: A copy has to stay for now, as another connection is reading it.
        """

    def run(self, statement: str, *values: Any) -> list[Any]:
        with self.connect() as execute:
            return execute(statement, *values)

    def time(self) -> float:
        """The database's clock, in seconds since the epoch. A run has `Lease.now`, which costs no query."""
        return float(self.run(f"SELECT {self.now}")[0][0])
