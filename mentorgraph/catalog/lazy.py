"""Runs what an action returned without having run it, so that no call is "done" before its work is."""

import asyncio
import copy
import dataclasses
import functools
import inspect
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from pydantic import BaseModel

from mentorgraph.catalog.json_values import as_container, by_name, is_orm_object
from mentorgraph.concurrency.drivers import OnLoop

MAX_ITEMS = 100_000
MAX_CHARS = 50_000_000

_SCALARS = (str, int, float, bool, bytes, type(None))


class UnfinishedResult(Exception):
    """A result holds work that cannot be brought to its end."""


async def run_to_end(value: Any, place: OnLoop) -> Any:
    """The value, with each awaitable in it replaced by its result, and each iterator or query by a list.

    Whatever that work raises is passed on, as the action's own exception.

    Raises:
        UnfinishedResult: The value is a function that was never called, or its iterators pass the limits above.
    """
    value = await _Resolver(place).resolve(value)
    if inspect.isroutine(value) or isinstance(value, functools.partial):
        raise UnfinishedResult("The action returned a function, which has not run. Call it, and return its result.")
    return value


class _Resolver:
    def __init__(self, place: OnLoop) -> None:
        self._place = place
        self._items = self._chars = 0
        # Each value is kept beside its result, so that its id is not used again.
        self._seen: dict[int, tuple[Any, Any]] = {}

    async def resolve(self, value: Any, depth: int = 0) -> Any:
        # A value this deep has no JSON form anyway.
        if type(value) in _SCALARS or depth > 200:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, value)  # what a value that contains itself finds
            result = value
            while (step := await self._run(result)) is not result:
                result = step
            self._seen[id(value)] = (value, await self._resolve_parts(result, depth + 1))
        return self._seen[id(value)][1]

    async def _run(self, value: Any) -> Any:
        """One step of a lazy value. Any other is given back."""
        if getattr(type(value), "returns_rows", None) and not value.returns_rows:  # SQLAlchemy's result of an UPDATE
            return {"rowcount": value.rowcount}
        is_cursor = hasattr(type(value), "fetchone") and hasattr(value, "description")
        if is_cursor and value.description is None:
            return {"rowcount": value.rowcount}
        if isinstance(value, Awaitable | Future):
            self._count(None)
            return await self._place.wait(_outcome(value))
        is_query = isinstance(value, Iterable) and (hasattr(type(value), "order_by") or hasattr(value, "__aiter__"))
        is_sync = is_query or isinstance(value, Iterator | range)
        # Django's queries can be read both ways, and refuse the sync way on an event loop.
        if isinstance(value, AsyncIterable) and (not is_sync or _is_on_loop()):
            items = await self._place.wait(self._read_async(value))
        elif is_sync:
            items = self._read(value)
        else:
            return value
        return [_named(row, value.description) for row in items] if is_cursor else items

    def _read(self, items: Iterable[Any]) -> list[Any]:
        try:
            return [self._count(item) for item in items]
        finally:
            if inspect.isgenerator(items):  # Its clean-up must run while the call's services are open.
                items.close()

    async def _read_async(self, items: AsyncIterable[Any]) -> list[Any]:
        try:
            return [self._count(item) async for item in items]
        finally:
            if inspect.isasyncgen(items):
                await items.aclose()

    def _count(self, item: Any) -> Any:
        parts = item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else [item]
        self._items += 1
        self._chars += sum(len(part) if isinstance(part, str | bytes) else 1 for part in parts)
        if self._items > MAX_ITEMS or self._chars > MAX_CHARS:
            raise UnfinishedResult(
                f"The result had not ended after {MAX_ITEMS:,} items or {MAX_CHARS:,} characters. Return one page."
            )
        return item

    async def _resolve_parts(self, value: Any, depth: int) -> Any:
        """The same object, unless something in it was lazy. The app's own object is never changed."""
        is_record = isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))
        if is_record and not is_orm_object(value):
            names = type(value).model_fields if isinstance(value, BaseModel) else value.__dataclass_fields__
            parts: Any = {name: getattr(value, name, None) for name in names}
        elif isinstance(value, Mapping | list | tuple | set | frozenset | deque):
            parts = as_container(value)
        else:
            return value
        changed: dict[Any, Any] = {}
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            if type(part) not in _SCALARS and (result := await self.resolve(part, depth)) is not part:
                changed[key] = result
        if not changed:
            return value
        resolved = copy.copy(value if is_record else parts)
        for key, result in changed.items():
            (object.__setattr__ if is_record else type(resolved).__setitem__)(resolved, key, result)
        return resolved


async def _outcome(pending: Awaitable[Any] | Future[Any]) -> Any:
    return await (asyncio.wrap_future(pending) if isinstance(pending, Future) else pending)


def _named(row: Any, description: Any) -> Any:
    """A cursor's plain row, under the names of its columns."""
    return by_name(zip((column[0] for column in description), row, strict=True)) if type(row) is tuple else row


def _is_on_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
