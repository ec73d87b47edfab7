"""`mentorgraph audit`"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from mentorgraph.errors import InvalidInput
from mentorgraph.text import printable
from mentorgraph.user import User

if TYPE_CHECKING:
    from mentorgraph.storage.audit import AuditRecord
    from mentorgraph.storage.database import Database

_VARIABLE = "MENTORGRAPH_DATABASE"
_PAGE = 1000
_FILTERS = ("thread_id", "user", "tenant", "action", "outcome", "since", "until", "after")
_HEADINGS = ("TIME (UTC)", "CALL", "ACTION", "OUTCOME", "REQUESTER", "DECIDED BY", "ARGUMENTS")


def register(commands: Any) -> None:
    parser = commands.add_parser("audit", help="print the writes and refusals in a database, oldest first")
    parser.add_argument("database", nargs="?", help=f"a path or a postgresql:// URL (default: ${_VARIABLE})")
    parser.add_argument("--thread", dest="thread_id", metavar="ID")
    parser.add_argument("--user", metavar="ID", help="the requester")
    parser.add_argument("--tenant")
    parser.add_argument("--action")
    parser.add_argument("--outcome", help="such as done, refused or unknown")
    parser.add_argument("--since", type=iso_time, metavar="TIME", help="ISO 8601, in UTC unless it has an offset")
    parser.add_argument("--until", type=iso_time, metavar="TIME")
    parser.add_argument("--after", metavar="CALL", help="start after this call's id")
    parser.add_argument("--limit", type=int, help="print no more than this many (default: all)")
    parser.add_argument("--json", action="store_true", help="print whole records as JSON lines")
    parser.set_defaults(run=run)


def iso_time(text: str) -> datetime:
    given = datetime.fromisoformat(text)
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def run(arguments: argparse.Namespace) -> int:
    from mentorgraph.storage.opening import open_database

    if not (location := arguments.database or os.environ.get(_VARIABLE)):
        raise InvalidInput(f"Name the database, as in: mentorgraph audit app.db. Or set {_VARIABLE}.")
    if arguments.limit is not None and arguments.limit < 1:
        raise InvalidInput(f"--limit must be at least 1, not {arguments.limit}.")
    with closing(open_database(location, create=False)) as database:
        records = islice(_records(database, {name: getattr(arguments, name) for name in _FILTERS}), arguments.limit)
        try:
            for line in map(_json_line, records) if arguments.json else _table(records):
                print(line)
            sys.stdout.flush()
        except BrokenPipeError:
            # A reader such as `head` has had enough. Python would complain again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _records(database: "Database", filters: dict[str, Any]) -> Iterator["AuditRecord"]:
    from mentorgraph.storage.audit import read_audit

    while page := read_audit(database, **filters, limit=_PAGE):
        yield from page
        filters = {**filters, "after": page[-1].id}


def _json_line(record: "AuditRecord") -> str:
    return json.dumps(asdict(record), default=lambda v: v.isoformat() if isinstance(v, datetime) else sorted(v))


def _table(records: Iterator["AuditRecord"]) -> Iterator[str]:
    """A page at a time, so that a long trail starts at once and needs little memory."""
    rows = [_HEADINGS, *map(_row, islice(records, _PAGE))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    while rows:
        yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        rows = [*map(_row, islice(records, _PAGE))]


def _row(record: "AuditRecord") -> tuple[str, ...]:
    cells = (
        f"{record.created_at:%Y-%m-%d %H:%M:%S}",
        record.id,
        json.dumps(record.action, ensure_ascii=False)[1:-1][:64],  # a model can make up any name
        record.outcome,
        _name(record.requester, "(anonymous)"),
        _name(record.decided_by, "(anonymous)" if record.decided_at else "-"),
        json.dumps(record.args, ensure_ascii=False),
    )
    return tuple(map(printable, cells))


def _name(user: User | None, otherwise: str) -> str:
    return "/".join(filter(None, (user.tenant, user.id))) if user else otherwise
