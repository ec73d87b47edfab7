"""Carries the server over streamable HTTP or stdio, and finds out who is asking."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.errors import DefinitionError
from mentorgraph.gate.host_code import Host
from mentorgraph.mcp.server import GateServer
from mentorgraph.mentor import Mentor, require_mentor
from mentorgraph.options import accepts
from mentorgraph.user import User

CurrentUser = Callable[[str], User | Awaitable[User | None] | None]

_USER = "mentorgraph.user"


def create_server(
    mentor: Mentor,
    *,
    current_user: CurrentUser,
    inbox_url: str | None = None,
    confirm_in_client: bool = False,
    resource_metadata_url: str | None = None,
    name: str = "mentorgraph",
) -> ASGIApp:
    """An ASGI app that serves MCP over streamable HTTP. Add it to yours with `app.add_route("/mcp", server)`.

    It keeps no sessions and needs no lifespan, so any worker can take any request.

    Args:
        mentor: Whose actions to offer. It needs no model.
        current_user: Verifies a request's bearer token, and gives its `User`, or None to refuse it. Sync or async.
        inbox_url: The page of your app on which people decide what waits for them.
        confirm_in_client: Take a client's answer to an elicitation as the requester's confirmation. It never stands
            in for a second person.
        resource_metadata_url: Where a client that has no valid token learns how to get one, by OAuth.
        name: What the server calls itself.

    Raises:
        DefinitionError: An option is wrong, or an action uses a name that the server needs.
    """
    require_mentor(mentor, "create_server")
    if not (callable(current_user) and accepts(current_user, ["token"])):
        raise DefinitionError("current_user must be a function from a bearer token to a User, or to None.")
    server = GateServer(mentor, lambda request: request.scope[_USER], name, inbox_url, confirm_in_client)
    return _Endpoint(server, current_user, resource_metadata_url)


class _Endpoint:
    """No cookie counts here, so a page of another origin gains nothing by making a browser send a request."""

    def __init__(self, server: GateServer, current_user: CurrentUser, metadata_url: str | None) -> None:
        self._server, self._current_user = server, current_user
        quoted = metadata_url and quote(metadata_url, safe="%/:?#[]@&=")
        self._challenge = f'Bearer resource_metadata="{quoted}"' if quoted else 'Bearer realm="mcp"'

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and bool(token.strip())
        if user := await self._verify(token.strip()) if has_token else None:
            manager = StreamableHTTPSessionManager(self._server.protocol, stateless=True, json_response=True)
            async with manager.run():
                await manager.handle_request({**scope, _USER: user}, receive, send)
        else:
            challenge = self._challenge + (', error="invalid_token"' if has_token else "")
            await JSONResponse({"error": "invalid_token"}, 401, {"WWW-Authenticate": challenge})(scope, receive, send)

    async def _verify(self, token: str) -> User | None:
        user: Any = await Host(self._server.app.policy, ASYNC).call(self._current_user, token)
        if not isinstance(user, User | None):
            raise DefinitionError(f"current_user must give a mentorgraph.User or None, not {type(user)}.")
        return user


async def serve_stdio(mentor: Mentor, user: User, *, inbox_url: str | None, confirm_in_client: bool) -> None:
    """Serve one user, until the client closes standard input."""
    protocol = GateServer(mentor, lambda _: user, "mentorgraph", inbox_url, confirm_in_client).protocol
    async with stdio_server() as (reading, writing):
        await protocol.run(reading, writing, protocol.create_initialization_options())
