"""Runs the host's own code for one call, inside its per-call services."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from mentorgraph.catalog.arguments import Validated
from mentorgraph.catalog.decorators import CallContext
from mentorgraph.catalog.entries import HostCode
from mentorgraph.catalog.injection import Injector, Services
from mentorgraph.drivers import Driver, OnLoop, OnThread
from mentorgraph.user import User


@dataclass
class Attempt:
    """How the code ended. Until it has `started`, only its services have run."""

    started: bool = False
    value: Any = None
    error: Exception | None = None


async def attempt(
    io: Driver,
    code: HostCode,
    arguments: Validated,
    services: Services,
    user: User | None,
    context: CallContext,
    convert: Callable[[Any], Any],
) -> Attempt:
    """`convert` runs on the result while the services are still open."""
    made = Attempt()

    async def work(place: OnLoop) -> None:
        try:
            async with AsyncExitStack() as stack:
                try:
                    injector = Injector(services, user, context, place, stack)
                    call = await code.prepare(injector, arguments)
                    made.started = True
                    result = await injector.resolve(call())
                    if isinstance(result, Exception):  # returned, where it was meant to be raised
                        raise result
                    made.value = convert(result)
                except Exception as error:
                    made.error = error  # noted here, as a service's __exit__ may swallow it
                    raise
        except Exception as error:
            made.error = error
        except asyncio.CancelledError as error:
            if not isinstance(place, OnThread) and (task := asyncio.current_task()) and task.cancelling():
                raise
            made.error = RuntimeError("Something that the code awaited was cancelled.").with_traceback(
                error.__traceback__
            )

    await io.host(work, is_async=code.is_async)
    return made
