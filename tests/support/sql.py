"""A test's own connection to either database."""

import sqlite3
from contextlib import closing
from pathlib import Path


def connect(database):
    """In autocommit mode, and closed by `with`."""
    if "://" not in database:
        return closing(sqlite3.connect(database, isolation_level=None, check_same_thread=False))
    import psycopg

    return psycopg.connect(database, autocommit=True)


def everything(database):
    """The text of every row of every table."""
    tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if "://" in database:
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    with connect(database) as connection:
        names = [name for (name,) in connection.execute(tables).fetchall()]
        return repr([connection.execute(f"SELECT * FROM {name}").fetchall() for name in names])


def restore(database, version):
    """Load what a release stored, as it is once the lease of its dead worker has lapsed."""
    kind = "postgres" if "://" in database else "sqlite"
    dump = (Path(__file__).parents[1] / f"fixtures/format-{version}-{kind}.sql").read_text("utf-8")
    with connect(database) as connection:
        (connection.execute if kind == "postgres" else connection.executescript)(dump)
        connection.execute("UPDATE mentorgraph_threads SET lease_until = 1 WHERE lease <> ''")
        if version > 1:
            connection.execute("UPDATE mentorgraph_calls SET running_until = 1 WHERE status = 'running'")
    return database
