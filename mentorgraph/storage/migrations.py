"""The tables, as the numbered steps that make them. A released step never changes: add a new one."""

import json
from collections.abc import Callable

from mentorgraph.errors import StorageError
from mentorgraph.storage.database import FORMAT, Database, Execute, check_format, indexable

_PAGE = 500

_FORMAT_1 = """
CREATE TABLE mentorgraph_format (version INTEGER NOT NULL);
INSERT INTO mentorgraph_format VALUES (1);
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

# `second_person` only gains a default. A 0.1 worker names it as it stores the outcome of a write that was under way.
_FORMAT_2_COLUMNS = """
DROP INDEX mentorgraph_calls_inbox;
ALTER TABLE mentorgraph_calls DROP COLUMN second_person;
ALTER TABLE mentorgraph_calls ADD COLUMN second_person INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mentorgraph_calls ADD COLUMN turn_id TEXT NOT NULL DEFAULT '';
ALTER TABLE mentorgraph_calls ADD COLUMN batch TEXT NOT NULL DEFAULT '';
ALTER TABLE mentorgraph_calls ADD COLUMN approvers TEXT NOT NULL DEFAULT '';
ALTER TABLE mentorgraph_calls ADD COLUMN running_until DOUBLE PRECISION NOT NULL DEFAULT 0
"""

_FORMAT_2_REST = """
DROP TABLE mentorgraph_spent_resumes;
UPDATE mentorgraph_calls SET running_until = t.lease_until FROM mentorgraph_threads t
    WHERE t.id = thread_id AND status = 'running';
CREATE INDEX mentorgraph_calls_turn ON mentorgraph_calls (thread_id, turn_id);
CREATE INDEX mentorgraph_calls_batch ON mentorgraph_calls (thread_id, batch);
CREATE INDEX mentorgraph_calls_inbox ON mentorgraph_calls (tenant, approvers, position)
    WHERE status = 'pending' AND approvers <> ''
"""

# The view lets one statement read the clock on either database. A day is a number of days since 1970, in UTC.
_FORMAT_2_USAGE = """
CREATE VIEW mentorgraph_clock AS SELECT now, CAST({floor}(now / 86400) AS INTEGER) AS day FROM (SELECT {now} AS now) c;
CREATE TABLE mentorgraph_usage (
    tenant TEXT NOT NULL, person TEXT NOT NULL, day INTEGER NOT NULL, agent TEXT NOT NULL,
    model_calls BIGINT NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL, PRIMARY KEY (tenant, person, day, agent)
);
CREATE INDEX mentorgraph_usage_day ON mentorgraph_usage (day);
CREATE TABLE mentorgraph_recent_messages (
    tenant TEXT NOT NULL, person TEXT NOT NULL, times TEXT NOT NULL, last_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, person)
);
CREATE INDEX mentorgraph_recent_messages_last ON mentorgraph_recent_messages (last_at)
"""

_FORMAT_2_ATTACHMENTS = """
CREATE TABLE mentorgraph_attachments (
    thread_id TEXT NOT NULL, id TEXT NOT NULL, content TEXT NOT NULL, PRIMARY KEY (thread_id, id)
)
"""


def _to_format_1(database: Database, execute: Execute) -> None:
    _run_script(execute, _FORMAT_1.format(serial=database.serial))


def _to_format_2(database: Database, execute: Execute) -> None:
    # A 0.1 worker reads the format only as it starts, so the database itself must refuse one that is still running.
    # Only its leases have tokens of 16 characters. Later workers read the format with each lease.
    message = "the database has a newer format. Upgrade mentorgraph"
    database.forbid(execute, "mentorgraph_threads", "length({row}lease) = 16", message)
    _run_script(execute, _FORMAT_2_COLUMNS)
    _fill_format_2_columns(execute)
    _run_script(execute, _FORMAT_2_REST)
    _run_script(execute, _FORMAT_2_USAGE.format(now=database.now, floor=database.floor))
    _run_script(execute, _FORMAT_2_ATTACHMENTS)
    added = ["mentorgraph_clock", "mentorgraph_usage", "mentorgraph_recent_messages", "mentorgraph_attachments"]
    database.copy_grants(execute, "mentorgraph_calls", added)


def _fill_format_2_columns(execute: Execute) -> None:
    """The JSON is read here, as PostgreSQL refuses any that holds a NUL, half a surrogate pair or a NaN."""
    page = f"SELECT position, status, details FROM mentorgraph_calls WHERE position > ? ORDER BY position LIMIT {_PAGE}"
    after = 0
    while rows := execute(page, after):
        values = []
        for position, status, text in rows:
            details = json.loads(text)
            lists = details.get("approver_lists") if status == "pending" else None
            approvers = json.dumps(lists, separators=(",", ":")) if lists else ""
            values += [position, indexable(details["turn_id"]), indexable(details["message_key"]), approvers]
        execute(
            "UPDATE mentorgraph_calls SET turn_id = v.column2, batch = v.column3, approvers = v.column4 "
            f"FROM (VALUES {', '.join(['(?, ?, ?, ?)'] * len(rows))}) AS v "
            "WHERE position = v.column1 AND position BETWEEN ? AND ?",
            *(*values, rows[0][0], rows[-1][0]),
        )
        after = rows[-1][0]


_STEPS: dict[int, Callable[[Database, Execute], None]] = {1: _to_format_1, 2: _to_format_2}


def migrate(database: Database) -> None:
    """Create the tables or bring them up to date, all or nothing. Any number of workers may try at once.

    Where there is nothing to do, this takes no lock and needs no right to change tables.

    Raises:
        StorageError: The format is newer than this version reads, or the tables cannot be changed.
    """
    with database.connect() as execute:
        found = _stored_format(database, execute)
    if found == FORMAT:
        return
    try:
        with database.changing_tables() as execute:
            for number in range(_stored_format(database, execute) + 1, FORMAT + 1):
                _STEPS[number](database, execute)
                execute("UPDATE mentorgraph_format SET version = ?", number)
    except StorageError as error:
        if not found:
            raise
        raise StorageError(
            f"The database could not be upgraded from format {found} to {FORMAT}, and is unchanged. "
            f"That takes a connection that may alter its tables. {error}"
        ) from None


def readable_format(database: Database) -> int:
    """For a caller that only reads the audit, and so must not migrate."""
    with database.connect() as execute:
        found = _stored_format(database, execute)
    if not found:
        raise StorageError("That database has no mentorgraph tables. Name the one in Mentor(database=...).")
    return found


def _stored_format(database: Database, execute: Execute) -> int:
    """0 for a database without our tables."""
    if not execute(database.table_query, "mentorgraph_format"):
        return 0
    [(stored,)] = execute("SELECT version FROM mentorgraph_format")
    check_format(stored)
    return int(stored)


def _run_script(execute: Execute, script: str) -> None:
    for statement in script.split(";"):
        execute(statement)
