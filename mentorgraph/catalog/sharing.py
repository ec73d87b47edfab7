"""Finds out whether a read can run beside others, from the objects that its code can reach just now.

It follows names through the app's own code, and stops at libraries. What it does not know to be safe holds a read back.
"""

import contextvars
import dis
import functools
import gc
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from mentorgraph.catalog.libraries import (
    BOUND_NAMES,
    CONNECTION_SETTINGS,
    DATABASES,
    DEPENDS_ON,
    HOLDERS,
    SHAREABLE,
    is_in,
    is_installed,
    is_safe_code,
)
from mentorgraph.catalog.services import PerCall
from mentorgraph.user import User

MAX_OBJECTS = 10_000

_AN_ITEM = "[]"
_SCALARS = frozenset([str, int, float, bool, bytes, type(None)])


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
        for name in self._names & BOUND_NAMES:
            self._note(Need.ITS_THREAD, name)
        return Finding(Need.TO_BE_ALONE, "interrupt") if "interrupt" in self._names else self._found

    def _follow_names(self) -> bool:
        """Queue the attributes that the code so far may read. Says whether there were any."""
        takes_any = not self._names.isdisjoint({"getattr", "vars", "__dict__"})
        for name in [name for name in self.attributes if takes_any or name in self._names]:
            self.queue += self.attributes.pop(name)
        return bool(self.queue)

    def _note(self, need: Need, culprit: str) -> None:
        if need > self._found.need:
            self._found = Finding(need, culprit)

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
        self.queue += [item for item in held if not (is_factory and is_in(_home_of(item), DATABASES))]
        may_keep = code.stores if is_factory else code.stores - {_AN_ITEM}
        if may_keep and function.__name__ != "__init__":  # as in `self.db = self.db or connect()`
            for module in filter(self._is_library, [*map(_home_of, held), *code.imports]):
                self._note(Need.NOTHING if is_safe_code(module) else Need.ITS_TURN, module)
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
        if all(map(is_safe_code, libraries)):  # the members of an ORM's model, say, are its library's concern
            self._offer_members(cls, is_built=False)

    def _visit_object(self, thing: Any) -> None:
        kind, name = type(thing), _name_of(type(thing))
        if name in DEPENDS_ON:
            self.queue += [getattr(thing, attribute) for attribute in DEPENDS_ON[name]]
        elif not (is_in(name, SHAREABLE) or self._has_safe_bases(kind)):
            self._note(Need.ITS_TURN, name)
        elif any(base.__module__ in HOLDERS for base in kind.__mro__[:-1]):
            self.queue += gc.get_referents(thing)
        elif not self._is_library(kind.__module__):
            self._offer_members(kind, is_built=True)
            self._offer(_attributes_of(thing))

    def _offer_members(self, cls: type, *, is_built: bool) -> None:
        """Python calls special methods without naming them, and a library may so call any method of its subclass."""
        own = [base for base in cls.__mro__ if not self._is_library(base.__module__)]
        extends_library = len(own) < len(cls.__mro__) - 1
        for name, member in (item for base in own for item in list(vars(base).items())):
            if name.startswith("__annotate"):  # from Python 3.14 on, annotations are code that holds the whole class
                continue
            if not (type(member) in (FunctionType, property) and (extends_library or name.startswith("__"))):
                self._offer([(name, member)])
            elif not (is_built and name in ("__init__", "__post_init__")):
                self.queue.append(member)

    def _offer(self, attributes: Iterable[tuple[str, Any]]) -> None:
        for name, value in list(attributes):
            if type(value) not in _SCALARS and not name.startswith(("__", "_abc_")):
                self.attributes[name].append(value)

    def _use_library(self, module: str) -> None:
        if not is_safe_code(module):
            self._note(Need.ITS_THREAD, module or "a relative import")

    def _has_safe_bases(self, cls: type) -> bool:
        bases = (base for base in cls.__mro__ if self._is_library(base.__module__))
        return all(base.__module__ in HOLDERS or is_in(_name_of(base), SHAREABLE) for base in bases)

    def _is_library(self, module: str) -> bool:
        package = str(module).partition(".")[0]
        return package != self._package and is_installed(package) and not is_in(module, ("mentorgraph.demo",))


class _Code(NamedTuple):
    globals: frozenset[str]
    names: frozenset[str]
    """Of the globals and the attributes that it reads."""
    imports: frozenset[str]
    stores: frozenset[str]
    """Where it may leave a value for later calls."""


@functools.lru_cache(4096)
def _read(code: CodeType) -> _Code:
    by_step = defaultdict[str, set[str]](set)
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasname or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars):
            by_step[step.opname].add(step.argval)
        if step.opname == "STORE_SUBSCR" or step.argval == "setdefault":
            by_step["STORE_ITEM"].add(_AN_ITEM)
    loaded = by_step["LOAD_GLOBAL"] | by_step["LOAD_NAME"]
    named = set[str]().union(*(names for step, names in by_step.items() if not step.startswith("STORE")))
    stored = set[str]().union(*(names for step, names in by_step.items() if step.startswith("STORE")))
    own = loaded, named, by_step["IMPORT_NAME"], stored - CONNECTION_SETTINGS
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


def _home_of(thing: Any) -> str:
    """The module of a function or a class, or a module itself. Other objects have none."""
    if type(thing) is ModuleType:
        return thing.__name__
    is_code = issubclass(type(thing), type) or type(thing) in (FunctionType, BuiltinFunctionType)
    return str(thing.__module__ or "") if is_code else ""


def _name_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"
