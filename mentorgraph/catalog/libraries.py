"""What is known about sharing the code and the objects of libraries. All else counts as unsafe."""

import functools
import sys

# Modules whose objects only hold others, as a list or a bound method does.
HOLDERS = ("builtins", "collections", "contextlib", "functools", "types")
# Modules and classes whose objects may be used by several threads or tasks at once.
SHAREABLE = (
    *("abc", "asyncio.locks", "asyncio.queues", "concurrent", "dataclasses", "datetime", "decimal", "enum"),
    *("fractions", "itertools", "logging", "os", "pathlib", "queue", "_queue", "random", "_random", "re", "string"),
    *("threading", "_thread.lock", "typing", "uuid", "zoneinfo", "collections.abc"),
    *("aiohttp", "httpx", "httpx2", "requests", "urllib3", "botocore.client", "numpy", "pandas", "psycopg_pool"),
    *("anthropic", "openai", "annotated_types", "typing_extensions"),
    *(f"sqlalchemy.{part}" for part in ("exc", "inspection", "sql", "util")),
    *(f"sqlalchemy.orm.{part}" for part in ("attributes", "decl_api", "decl_base", "instrumentation")),
    *("pydantic", "pydantic_core", "langchain_core.tools", "langchain_core.load", "langgraph.config", "django.conf"),
    *("langchain_core.runnables.base.Runnable", "langchain_core.runnables.base.RunnableSerializable"),
    *("mentorgraph.catalog", "mentorgraph.errors", "mentorgraph.user"),
    *(f"sqlalchemy.pool.impl.{pool}" for pool in ("QueuePool", "AsyncAdaptedQueuePool", "NullPool")),
)
# Libraries' objects that are as safe as these attributes of theirs are.
DEPENDS_ON = {
    "httpx.Client": ("auth", "event_hooks"),
    "httpx2.Client": ("auth", "event_hooks"),
    "requests.sessions.Session": ("auth", "hooks"),
    "sqlalchemy.engine.base.Engine": ("pool",),
    "sqlalchemy.ext.asyncio.engine.AsyncEngine": ("sync_engine",),
    "sqlalchemy.ext.asyncio.session.async_sessionmaker": ("kw",),
    "sqlalchemy.orm.session.sessionmaker": ("kw",),
}
# Code from these may open a connection for the app to keep. That is safe only in a factory, which makes one a call.
DATABASES = ("sqlite3", "_sqlite3", "psycopg", "sqlalchemy")
# The parts of the standard library that care about their thread, or that reach code by other ways than its name.
_BOUND_MODULES = (*DATABASES, "dbm", "importlib", "shelve", "signal", "tkinter")
BOUND_NAMES = frozenset(
    {"current_thread", "get_event_loop", "get_ident", "get_native_id", "main_thread", "eval", "exec", "globals"}
)
CONNECTION_SETTINGS = {"autocommit", "isolation_level", "row_factory", "text_factory"}


def is_installed(package: str) -> bool:
    path = str(getattr(sys.modules.get(package), "__path__", "") or getattr(sys.modules.get(package), "__file__", ""))
    return package in sys.stdlib_module_names or package == "mentorgraph" or "-packages" in path


def is_safe_code(module: str) -> bool:
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return (is_standard and not is_in(module, _BOUND_MODULES)) or is_in(module, SHAREABLE)


@functools.lru_cache(4096)
def is_in(name: str, places: tuple[str, ...]) -> bool:
    return any(f"{name}.".startswith(f"{place}.") for place in places)
