"""Lists and removes threads, and keeps the files that came with their messages.

A call's record is never deleted, so that nothing can make it run again.
"""

import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from mentorgraph.storage.database import Database, indexable
from mentorgraph.storage.leases import Lease
from mentorgraph.storage.records import moment
from mentorgraph.user import User, person


@dataclass(frozen=True)
class Thread:
    """`title` is the start of the first message, and `is_waiting` says whether a confirmation is pending."""

    id: str
    title: str
    created_at: datetime
    updated_at: datetime
    is_waiting: bool = False


def threads_of(database: Database, user: User) -> list[Thread]:
    rows = database.run(
        f"SELECT id, title, created_at, updated_at, {_has_live_call(database, ['pending'])} FROM mentorgraph_threads t "
        "WHERE tenant = ? AND owner = ? ORDER BY updated_at DESC",
        *person(user),
    )
    return [
        Thread(id, json.loads(title), moment(created), moment(updated), bool(is_waiting))
        for id, title, created, updated, is_waiting in rows
    ]


def owner_of(database: Database, thread_id: str) -> tuple[str, str]:
    owners = database.run("SELECT tenant, owner FROM mentorgraph_threads WHERE id = ?", thread_id)
    return owners[0] if owners else person(None)


def idle_threads(database: Database, seconds: float, only: str | None = None) -> list[str]:
    """The threads that have not been used for so long, and await no decision."""
    waits = _has_live_call(database, ["pending", "approved"])
    query, since = f"SELECT id FROM mentorgraph_threads t WHERE updated_at <= ? AND NOT {waits}", time.time() - seconds
    with database.connect(slow=True) as execute:
        return [row[0] for row in (execute(f"{query} AND id = ?", since, only) if only else execute(query, since))]


def keep_attachments(lease: Lease, contents: Mapping[str, str]) -> None:
    """Store each content under its id, unless the thread has that id already."""
    statement = "INSERT INTO mentorgraph_attachments VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    with lease.transaction(durable=False) as execute:
        for id, content in contents.items():
            execute(statement, lease.thread_id, indexable(id), content)


def read_attachments(database: Database, thread_id: str, ids: Collection[str]) -> dict[str, str]:
    """Those of the ids that the thread has, with their contents. It checks no owner."""
    query = "SELECT content FROM mentorgraph_attachments WHERE thread_id = ? AND id = ?"
    with database.connect() as execute:
        return {id: content for id in ids for (content,) in execute(query, thread_id, indexable(id))}


def forget(lease: Lease) -> None:
    """Drop a thread's files, the note of who owns it, and with that the lease."""
    with lease.transaction() as execute:
        execute("DELETE FROM mentorgraph_attachments WHERE thread_id = ?", lease.thread_id)
        execute("DELETE FROM mentorgraph_threads WHERE id = ?", lease.thread_id)
    lease.held = False


def calls_that_may_name(database: Database, user: User) -> list[str]:
    """Where someone decided or resolved another's call, only its details name them. LIKE may match more, never less."""
    mention = "%" + "".join(c if c.isalnum() else "_" for c in f'"id":{json.dumps(user.id)}') + "%"
    with database.connect(slow=True) as execute:
        return [row[0] for row in execute("SELECT id FROM mentorgraph_calls WHERE details LIKE ?", mention)]


def _has_live_call(database: Database, statuses: list[str]) -> str:
    return (
        "EXISTS (SELECT 1 FROM mentorgraph_calls WHERE thread_id = t.id AND reported = 0 "
        f"AND status IN ({', '.join(map(repr, statuses))}) AND expires_at > {database.now})"
    )
