"""Picks the database that a path or URL names."""

import os
import re

from mentorgraph.errors import DefinitionError, missing_extra
from mentorgraph.storage.database import Database
from mentorgraph.storage.migrations import migrate, readable_format
from mentorgraph.storage.sqlite import MEMORY, Sqlite

# Taken for a path, a mangled URL or a keyword string would put its password into an error or a file's name.
_CONNECTION_STRING = re.compile(r"://|^\s*[\w+]{2,}:|(^|[\s;])(host|dbname|password)\s*=", re.IGNORECASE)


def open_database(location: str | os.PathLike[str] | None, *, create: bool = True) -> Database:
    """Open a database, with its tables up to date. Without `create`, nothing in it is made or changed."""
    database = _connect(location, create=create)
    try:
        if create:
            migrate(database)
            database.set_up_saver()
        else:
            database.format = readable_format(database)
    except BaseException:
        database.close()
        raise
    return database


def _connect(location: str | os.PathLike[str] | None, *, create: bool) -> Database:
    if location is None:
        return Sqlite(MEMORY)
    name = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    if name.startswith(("postgresql://", "postgres://")):
        try:
            from mentorgraph.storage.postgres import Postgres
        except ImportError as error:
            raise DefinitionError(missing_extra("postgres")) from error
        return Postgres(name)
    if not name or _CONNECTION_STRING.search(name):
        raise DefinitionError(
            'database must be a file\'s path, such as "app.db", or a string that starts with postgresql://, '
            "with no driver's name in it."
        )
    return Sqlite(name, create=create)
