"""Finds out whether a read can run beside others, from the objects that its code can reach just now.

It follows names through the app's own code, and stops at libraries. What it does not know to be safe holds a read back.
"""

import contextvars
import dis
import functools
import gc
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from mentorgraph.catalog.services import PerCall
from mentorgraph.user import User

MAX_OBJECTS = 10_000

_SCALARS = frozenset([str, int, float, bool, bytes, type(None)])
# Modules whose objects only hold others, as a list or a bound method does.
_HOLDERS = ("builtins", "collections", "functools", "types")
# Modules and classes whose objects may be used by several threads or tasks at once.
_SHAREABLE = (
    *("abc", "asyncio.locks", "asyncio.queues", "concurrent", "dataclasses", "datetime", "decimal", "enum"),
    *("fractions", "itertools", "logging", "os", "pathlib", "queue", "_queue", "random", "_random", "re", "string"),
    *("threading", "_thread.lock", "typing", "uuid", "zoneinfo", "collections.abc", "contextlib"),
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
_DEPENDS_ON = {
    "httpx.Client": ("auth", "event_hooks"),
    "httpx2.Client": ("auth", "event_hooks"),
    "requests.sessions.Session": ("auth", "hooks"),
    "sqlalchemy.engine.base.Engine": ("pool",),
    "sqlalchemy.ext.asyncio.engine.AsyncEngine": ("sync_engine",),
    "sqlalchemy.ext.asyncio.session.async_sessionmaker": ("kw",),
    "sqlalchemy.orm.session.sessionmaker": ("kw",),
}
# Code from these may open a connection for the app to keep. That is safe only in a factory, which makes one a call.
_DATABASES = ("sqlite3", "_sqlite3", "psycopg", "sqlalchemy")
# The parts of the standard library that care about their thread, or that reach code by other ways than its name.
_BOUND_MODULES = (*_DATABASES, "dbm", "importlib", "shelve", "signal", "tkinter")
_BOUND_NAMES = frozenset(
    {"current_thread", "get_event_loop", "get_ident", "get_native_id", "main_thread", "eval", "exec", "globals"}
)


class Need(IntEnum):
    """What a read needs. Each takes in those before it."""

    NOTHING = 0
    ITS_THREAD = 1
    """It uses a thread-local, or a library that may keep one, as Django does for its connections."""
    ITS_TURN = 2
    """It uses an object that may serve one user at a time, such as a connection or a session."""
    TO_BE_ALONE = 3
    """It may ask its user a question."""


class Finding(NamedTuple):
    need: Need
    culprit: str = ""


def survey(uses: Sequence[Any], user: User | None) -> Finding:
    """The greatest need of a function and of what it is given. Its own package is the app's, even if installed."""
    package = str(uses[0].__module__).partition(".")[0] if uses else ""
    walk = _Walk("" if package.startswith(("langchain", "mentorgraph")) else package)
    walk.queue += uses
    walk.attributes["data"].append(user and user.data)
    try:
        return walk.finish()
    except Exception as error:
        return Finding(Need.ITS_TURN, f"an object that raised {type(error).__name__} as it was looked at")


class _Walk:
    """It runs none of the app's code, so it uses `type()` where `isinstance` would wake a lazy object."""

    def __init__(self, package: str) -> None:
        self.queue: list[Any] = []
        self.attributes: defaultdict[str, list[Any]] = defaultdict(list)
        """Attributes of the app's objects, which count once some code uses their name."""
        self._package, self._names, self._found = package, set[str](), Finding(Need.NOTHING)
        self._seen: dict[int, Any] = {}

    def finish(self) -> Finding:
        while self.queue or self._follow_names():
            if len(self._seen) + len(self.queue) > MAX_OBJECTS:
                self._note(Need.ITS_TURN, f"over {MAX_OBJECTS:,} objects")
                break
            if type(thing := self.queue.pop()) not in _SCALARS and id(thing) not in self._seen:
                self._seen[id(thing)] = thing
                self._visit(thing)
        for name in self._names & _BOUND_NAMES:
            self._note(Need.ITS_THREAD, name)
        return Finding(Need.TO_BE_ALONE, "interrupt") if "interrupt" in self._names else self._found

    def _follow_names(self) -> bool:
        """Queue the attributes that the code so far may read. Says whether there were any."""
        takes_any = not self._names.isdisjoint({"getattr", "vars", "__dict__"})
        for name in [name for name in self.attributes if takes_any or name in self._names]:
            self.queue += self.attributes.pop(name)
        return bool(self.queue)

    def _note(self, need: Need, culprit: str) -> None:
        self._found = max(self._found, Finding(need, culprit))

    def _visit(self, thing: Any) -> None:
        kind = type(thing)
        if kind is FunctionType:
            self._visit_function(thing)
        elif kind is PerCall:
            self._visit_factory(thing.factory)
        elif kind is contextvars.ContextVar:
            with suppress(LookupError):
                self.queue.append(thing.get())
        elif issubclass(kind, threading.local) or _name_of(kind) == "_thread.RLock":  # the caller may hold the lock
            self._note(Need.ITS_THREAD, _name_of(kind))
        elif issubclass(kind, ModuleType):
            self._visit_module(thing)
        elif issubclass(kind, type):
            self._visit_class(thing)
        else:
            self._visit_object(thing)

    def _visit_function(self, function: FunctionType, *, is_factory: bool = False) -> None:
        held = [item for cell in function.__closure__ or () for item in gc.get_referents(cell)]
        if self._is_library(module := function.__globals__.get("__name__", "")):
            self._use_library(module)
            self.queue += [item for item in held if type(item) is FunctionType]  # as in a decorator's wrapper
            return
        code = _read(function.__code__)
        self._names |= code.names
        held += [function.__globals__.get(name) for name in code.globals]
        held += [function.__defaults__, function.__kwdefaults__]
        self.queue += [item for item in held if not (is_factory and _is_database_code(item))]
        for module in code.imports:
            self._use_library(module)

    def _visit_factory(self, factory: Any) -> None:
        while type(factory) is FunctionType and factory.__globals__.get("__name__") == "contextlib":
            factory = vars(factory)["__wrapped__"]
        if type(factory) is FunctionType:
            self._visit_function(factory, is_factory=True)
        else:
            self.queue.append(factory)

    def _visit_module(self, module: ModuleType) -> None:
        if self._is_library(module.__name__):
            self._use_library(module.__name__)
        else:
            self._offer(vars(module).items())

    def _visit_class(self, cls: type) -> None:
        libraries = [base.__module__ for base in cls.__mro__ if self._is_library(base.__module__)]
        for module in libraries:
            self._use_library(module)
        if all(map(_is_safe_code, libraries)):  # the members of an ORM's model, say, are its library's concern
            self._offer_members(cls, is_built=False)

    def _visit_object(self, thing: Any) -> None:
        kind, name = type(thing), _name_of(type(thing))
        if name in _DEPENDS_ON:
            self.queue += [getattr(thing, attribute) for attribute in _DEPENDS_ON[name]]
        elif not (_is_in(name, _SHAREABLE) or self._has_safe_bases(kind)):
            self._note(Need.ITS_TURN, name)
        elif any(base.__module__ in _HOLDERS for base in kind.__mro__[:-1]):
            self.queue += gc.get_referents(thing)
        elif not self._is_library(kind.__module__):
            self._offer_members(kind, is_built=True)
            self._offer(_attributes_of(thing))

    def _offer_members(self, cls: type, *, is_built: bool) -> None:
        """Python calls special methods without naming them, and a library may so call any method of its subclass."""
        own = [base for base in cls.__mro__ if not self._is_library(base.__module__)]
        extends_library = len(own) < len(cls.__mro__) - 1
        for name, member in (item for base in own for item in list(vars(base).items())):
            if not (type(member) in (FunctionType, property) and (extends_library or name.startswith("__"))):
                self._offer([(name, member)])
            elif not (is_built and name in ("__init__", "__post_init__")):
                self.queue.append(member)

    def _offer(self, attributes: Iterable[tuple[str, Any]]) -> None:
        for name, value in list(attributes):
            if type(value) not in _SCALARS and not name.startswith(("__", "_abc_")):
                self.attributes[name].append(value)

    def _use_library(self, module: str) -> None:
        if not _is_safe_code(module):
            self._note(Need.ITS_THREAD, module or "a relative import")

    def _has_safe_bases(self, cls: type) -> bool:
        bases = (base for base in cls.__mro__ if self._is_library(base.__module__))
        return all(base.__module__ in _HOLDERS or _is_in(_name_of(base), _SHAREABLE) for base in bases)

    def _is_library(self, module: str) -> bool:
        package = str(module).partition(".")[0]
        return package != self._package and _is_installed(package) and not _is_in(module, ("mentorgraph.demo",))


class _Code(NamedTuple):
    globals: frozenset[str]
    names: frozenset[str]
    """Of the globals and the attributes that it reads."""
    imports: frozenset[str]


@functools.lru_cache(4096)
def _read(code: CodeType) -> _Code:
    by_step = defaultdict[str, set[str]](set)
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasname:
            by_step[step.opname].add(step.argval)
    loaded = by_step["LOAD_GLOBAL"] | by_step["LOAD_NAME"]
    named = set[str]().union(*(names for step, names in by_step.items() if not step.startswith("STORE")))
    own = _Code(frozenset(loaded), frozenset(named), frozenset(by_step["IMPORT_NAME"]))
    inner = [_read(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return _Code(*(frozenset[str]().union(*parts) for parts in zip(own, *inner, strict=True)))


def _attributes_of(thing: Any) -> Iterable[tuple[str, Any]]:
    with suppress(AttributeError):
        yield from list(object.__getattribute__(thing, "__dict__").items())
    for name, slot in (item for base in type(thing).__mro__ for item in list(vars(base).items())):
        if type(slot) is MemberDescriptorType:
            with suppress(AttributeError):
                value = slot.__get__(thing)
                yield from (value or {}).items() if name == "__pydantic_private__" else [(name, value)]


@functools.cache
def _is_installed(package: str) -> bool:
    path = str(getattr(sys.modules.get(package), "__path__", "") or getattr(sys.modules.get(package), "__file__", ""))
    return package in sys.stdlib_module_names or package == "mentorgraph" or "-packages" in path


def _is_safe_code(module: str) -> bool:
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return (is_standard and not _is_in(module, _BOUND_MODULES)) or _is_in(module, _SHAREABLE)


def _is_database_code(thing: Any) -> bool:
    if type(thing) is ModuleType:
        return _is_in(thing.__name__, _DATABASES)
    is_code = issubclass(type(thing), type) or type(thing) in (FunctionType, type(len))
    return is_code and _is_in(str(thing.__module__), _DATABASES)


def _name_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


@functools.lru_cache(4096)
def _is_in(name: str, places: tuple[str, ...]) -> bool:
    return any(f"{name}.".startswith(f"{place}.") for place in places)
