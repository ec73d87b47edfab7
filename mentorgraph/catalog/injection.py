"""Fills the parameters that a model never sees: the user, the call's context and the app's services."""

from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any

from mentorgraph.catalog.calls import CallContext
from mentorgraph.catalog.lazy import run_to_end
from mentorgraph.catalog.services import PerCall, Services, Wiring
from mentorgraph.concurrency.drivers import OnLoop
from mentorgraph.user import User


class Injector:
    """The values of one call. A per-call service is made once, and closes with `stack`."""

    def __init__(
        self, services: Services, user: User | None, context: CallContext, place: OnLoop, stack: AsyncExitStack
    ) -> None:
        self.place, self.context = place, context
        self._services, self._stack = services, stack
        self._made: dict[Any, Any] = {User: user, CallContext: context}

    async def fill(self, wiring: Wiring) -> dict[str, Any]:
        """The value of each injected parameter, by name."""
        return {name: await self._get(key) for name, key in wiring.keys.items()}

    async def resolve(self, value: Any) -> Any:
        """Run whatever is lazy in a value that the app's code returned. Its exceptions are that code's own."""
        return await run_to_end(value, self.place)

    async def _get(self, key: Any) -> Any:
        if key not in self._made:
            service = self._services.by_key[key]
            self._made[key] = await self._make(key, service) if isinstance(service, PerCall) else service
        return self._made[key]

    async def _make(self, key: Any, service: PerCall) -> Any:
        made = service.factory(**await self.fill(self._services.factory_wiring(key)))
        if isinstance(made, Awaitable) and not isinstance(made, AbstractAsyncContextManager):
            made = await self.place.wait(made)
        if isinstance(made, AbstractAsyncContextManager):
            return await self.place.enter(self._stack, made)
        return self._stack.enter_context(made) if isinstance(made, AbstractContextManager) else made
