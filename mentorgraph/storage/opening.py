"""Picks the database that a path or URL names."""

import os

from mentorgraph.errors import DefinitionError, missing_extra
from mentorgraph.storage.database import Database
from mentorgraph.storage.sqlite import MEMORY, Sqlite


def open_database(location: str | os.PathLike[str] | None) -> Database:
    if location is None:
        return Sqlite(MEMORY)
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise DefinitionError("database must be a file's path or a postgresql:// URL.")
    scheme, is_url, _ = os.fspath(location).partition("://")
    if not is_url:
        return Sqlite(os.fspath(location))
    if scheme not in ("postgresql", "postgres"):
        raise DefinitionError(f"database must be a file's path or a postgresql:// URL, not a {scheme}:// one.")
    try:
        from mentorgraph.storage.postgres import Postgres
    except ImportError as error:
        raise DefinitionError(missing_extra("postgres")) from error
    return Postgres(os.fspath(location))
