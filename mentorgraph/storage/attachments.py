"""What came with a thread's messages, kept beside its checkpoints. It is deleted with the thread."""

from collections.abc import Collection, Mapping

from mentorgraph.storage.database import Database, indexable
from mentorgraph.storage.leases import Lease


def keep(lease: Lease, contents: Mapping[str, str]) -> None:
    """Store each content under its id, unless the thread has that id already."""
    statement = "INSERT INTO mentorgraph_attachments VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    with lease.transaction(durable=False) as execute:
        for id, content in contents.items():
            execute(statement, lease.thread_id, indexable(id), content)


def read(database: Database, thread_id: str, ids: Collection[str]) -> dict[str, str]:
    """Those of the ids that the thread has, with their contents. It checks no owner."""
    query = "SELECT content FROM mentorgraph_attachments WHERE thread_id = ? AND id = ?"
    with database.connect() as execute:
        return {id: content for id in ids for (content,) in execute(query, thread_id, indexable(id))}
