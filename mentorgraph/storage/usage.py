"""What each person has used, by day and agent, and whether their budget allows another message."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from mentorgraph.errors import InvalidInput
from mentorgraph.reply import Usage
from mentorgraph.storage.database import Database, Execute, indexable, slots
from mentorgraph.user import User, identifier

_MINUTE = 60
_DAY = 86_400
_FIRST_DAY = date(1970, 1, 1)
_ERASED = "[erased]"
_COUNTS = ("model_calls", "input_tokens", "output_tokens", "cached_tokens")


@dataclass(frozen=True)
class UsageRecord:
    """What one person used on one day, in UTC.

    `user` is their id: `None` for anonymous visitors, and `"[erased]"` for the total of a tenant's erased users.
    `cached_tokens` are part of `input_tokens`.
    """

    day: date
    tenant: str | None
    user: str | None
    model_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int


def record_usage(execute: Execute, person: tuple[str, str], by_agent: Mapping[str, Usage]) -> None:
    """Add a run's usage to today's totals, in one statement."""
    rows = [(indexable(agent), *(getattr(used, name) for name in _COUNTS)) for agent, used in by_agent.items()]
    _add(execute, person, rows, day="(SELECT day FROM mentorgraph_clock)")


def erase_usage(execute: Execute, person: tuple[str, str]) -> None:
    """Forget a person, and keep their totals under their tenant. Call it in a transaction."""
    theirs = "WHERE tenant = ? AND person = ?"
    execute(f"DELETE FROM mentorgraph_recent_messages {theirs}", *person)
    rows = execute(f"DELETE FROM mentorgraph_usage {theirs} RETURNING day, agent, {', '.join(_COUNTS)}", *person)
    for day, *row in sorted(rows):
        _add(execute, (person[0], _ERASED), [tuple(row)], day=f"{day:d}")


def _add(execute: Execute, person: tuple[str, str], rows: Iterable[tuple[Any, ...]], *, day: str) -> None:
    """Each row is an agent and its counts. `day` is SQL."""
    # Sorted, so that two runs of one person lock their rows in the same order.
    if values := [(*person, *row) for row in sorted(rows)]:
        execute(
            f"INSERT INTO mentorgraph_usage AS u (day, tenant, person, agent, {', '.join(_COUNTS)}) "
            f"VALUES {', '.join(f'({day}, {slots(row)})' for row in values)} "
            "ON CONFLICT (tenant, person, day, agent) DO UPDATE SET "
            + ", ".join(f"{name} = u.{name} + excluded.{name}" for name in _COUNTS),
            *(value for row in values for value in row),
        )


def admit_message(
    execute: Execute, key: tuple[str, str], *, messages_per_minute: int | None, tokens_per_day: int | None
) -> float | None:
    """Count a message and give `None`. Past a limit, count nothing and give the seconds until one would be admitted.

    Tokens are those of input and output that `record_usage` has stored under `key` today. This is atomic across
    workers, inside a transaction or not.
    """
    if messages_per_minute is None and tokens_per_day is None:
        return None
    while True:
        [(now, day, tokens, stored)] = execute(
            """SELECT c.now, c.day,
                (SELECT sum(input_tokens + output_tokens) FROM mentorgraph_usage u
                    WHERE tenant = ? AND person = ? AND u.day = c.day),
                (SELECT times FROM mentorgraph_recent_messages WHERE tenant = ? AND person = ?)
            FROM mentorgraph_clock c""",
            *(*key, *key),
        )
        times = sorted(at for at in json.loads(stored or "[]") if at > now - _MINUTE)
        waits: list[float] = []
        if tokens_per_day is not None and (tokens or 0) >= tokens_per_day:
            waits.append((day + 1) * _DAY - now)
        if messages_per_minute is not None and len(times) >= messages_per_minute:
            waits.append(times[-messages_per_minute] + _MINUTE - now)
        if waits:
            return max(waits)
        if messages_per_minute is None or _replace_times(execute, key, stored, [*times, now]):
            return None


def _replace_times(execute: Execute, key: tuple[str, str], stored: str | None, times: list[float]) -> bool:
    """Fails if another worker has counted a message since `stored` was read."""
    if stored is None:
        # Whoever adds a row clears the old ones. With no row of its own to wait for, it cannot deadlock over them.
        execute("DELETE FROM mentorgraph_recent_messages WHERE last_at < ?", times[-1] - _MINUTE)
    return bool(
        execute(
            "INSERT INTO mentorgraph_recent_messages AS m VALUES (?, ?, ?, ?) ON CONFLICT (tenant, person) "
            "DO UPDATE SET times = excluded.times, last_at = excluded.last_at WHERE m.times = ? RETURNING 1",
            *(*key, json.dumps(times), max(times), stored or ""),
        )
    )


def read_usage(
    database: Database,
    *,
    user: User | str | None = None,
    tenant: str | None = None,
    agent: str | None = None,
    since: date | None = None,
    until: date | None = None,
) -> list[UsageRecord]:
    """Usage by day, tenant and user, in that order.

    Args:
        database: Where it is stored.
        user: A `User` is that person. An id matches in every tenant.
        tenant: Only this tenant's users.
        agent: Only this agent's model calls.
        since: The first day. A `datetime` takes in the whole of its day in UTC.
        until: The first day to leave out. A `datetime` takes in the day that it cuts through.

    Raises:
        InvalidInput: A filter has the wrong type.
    """
    texts = {"user": user.id if isinstance(user, User) else user, "tenant": tenant, "agent": agent}
    filters: list[tuple[str, Any]] = [
        (f"{'person' if name == 'user' else name} = ?", identifier(text, f"The filter on {name}"))
        for name, text in texts.items()
        if text is not None
    ]
    if isinstance(user, User):
        filters.append(("tenant = ?", user.tenant or ""))
    if since is not None:
        filters.append(("day >= ?", math.floor(_in_days(since, "since"))))
    if until is not None:
        filters.append(("day < ?", math.ceil(_in_days(until, "until"))))
    with database.connect(slow=True) as execute:
        rows = execute(
            f"SELECT day, tenant, person, {', '.join(f'sum({name})' for name in _COUNTS)} FROM mentorgraph_usage "
            f"WHERE {' AND '.join(sql for sql, _ in filters) or '1 = 1'} GROUP BY day, tenant, person",
            *(value for _, value in filters),
        )
    return [
        UsageRecord(_FIRST_DAY + timedelta(day), tenant or None, person or None, *map(int, sums))
        for day, tenant, person, *sums in sorted(rows)
    ]


def _in_days(moment: object, name: str) -> float:
    if isinstance(moment, datetime):
        return moment.timestamp() / _DAY
    if isinstance(moment, date):
        return (moment - _FIRST_DAY).days
    raise InvalidInput(f"{name} must be a date or a datetime, not {moment!r:.60}.")
