"""Answers MCP's requests for tools. Every rule is the gate's."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from mentorgraph import direct
from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.errors import DefinitionError, InvalidInput, LimitReached, StaleConfirmation
from mentorgraph.gate.gate import Gate
from mentorgraph.mcp import retries, wording
from mentorgraph.mcp.retries import REPEAT_OF
from mentorgraph.mcp.wording import STATUS_TOOL
from mentorgraph.mentor import Mentor
from mentorgraph.storage.records import NO_THREAD, CallRecord
from mentorgraph.user import User, person

log = logging.getLogger("mentorgraph")

KEY = "mentorgraph/key"
"""In a request's `_meta`, this is the `key` of `Mentor.run`."""

_QUESTION = "confirmation"

Context = ServerRequestContext[Any, Any]
Answer = types.CallToolResult | types.InputRequiredResult


class GateServer:
    """`protocol` is the SDK's server. `user_of` gives the user that a transport has found for its request."""

    def __init__(
        self, mentor: Mentor, user_of: Callable[[Any], User], name: str, inbox_url: str | None, confirm_in_client: bool
    ) -> None:
        self.app, self._mentor, self._user_of = mentor._app, mentor, user_of
        self._inbox_url, self._confirm_in_client = inbox_url, confirm_in_client
        self._actions = self.app.catalog.requestable
        for action in self._actions.values():
            if action.name == STATUS_TOOL.name or REPEAT_OF in action.arguments.schema.get("properties", ()):
                raise DefinitionError(
                    f"{action.source}: the MCP server needs the tool name {STATUS_TOOL.name!r} and the argument name "
                    f"{REPEAT_OF!r} for itself. Rename yours."
                )
        if not isinstance(confirm_in_client, bool):
            raise DefinitionError(f"confirm_in_client must be True or False, not {confirm_in_client!r:.60}.")
        self.protocol: Server[Any] = Server(
            name, on_list_tools=self._list_tools, on_call_tool=self._call_tool, get_tool_input_schema=lambda _: None
        )

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        actions = await direct.offered(Gate(self.app.policy, ASYNC, self._user_of(context.request)))
        return types.ListToolsResult(tools=[*map(wording.tool, actions.values()), STATUS_TOOL], cache_scope="private")

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> Answer:
        if params.name not in self._actions and params.name != STATUS_TOOL.name:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name!r:.80}.")
        user = self._user_of(context.request)
        try:
            if params.name == STATUS_TOOL.name:
                return self._result(await self._find(user, (params.arguments or {}).get("call_id")))
            return await self._make_call(context, user, params)
        except (InvalidInput, LimitReached) as error:
            return wording.error(str(error))
        except Exception:  # the SDK would send its text to the client
            log.exception("An MCP request for %s broke off.", params.name)
            return wording.error(wording.BROKE_OFF)

    async def _make_call(self, context: Context, user: User, params: types.CallToolRequestParams) -> Answer:
        args = dict(params.arguments or {})
        key: Any = (params.meta or {}).get(KEY)
        repeat_of, is_retry = args.pop(REPEAT_OF, None), False
        call = direct.proposal(self.app, user, params.name, args, key)
        if not await self._may_use(user, call.action):
            # Under a new id, so that the gate refuses it and no stored result comes back.
            call = direct.proposal(self.app, user, params.name, args)
        elif answered := await self._answered_call(user, call, params):
            call = answered
        elif key is None and not self._actions[call.action].read_only:
            call, is_retry = await ASYNC.storage(retries.identified, self.app.ledger, call, repeat_of)
        call = await direct.submit(self.app, ASYNC, call)
        return await self._confirm(context, user, call, params.request_state, is_retry=is_retry)

    async def _confirm(
        self, context: Context, user: User, call: CallRecord, answered: str | None, *, is_retry: bool
    ) -> Answer:
        """Ask in the client where that is allowed. `answered` is the confirmation that it has already been asked."""
        while call.status == "pending" and call.confirmation_id != answered and self._may_ask(context, call):
            question = wording.question(call)
            if context.protocol_version in MODERN_PROTOCOL_VERSIONS:  # the client answers by sending the call again
                asking: Any = {_QUESTION: types.ElicitRequest(params=question)}
                return types.InputRequiredResult(input_requests=asking, request_state=call.confirmation_id)
            answered, is_retry = call.confirmation_id, False
            if answer := await _ask_in_session(context, question):
                await self._decide(user, call, answer)
                call = await self._find(user, call.id)
        return self._result(call, is_retry=is_retry)

    async def _find(self, user: User, id: object) -> CallRecord:
        is_id = isinstance(id, str) and re.fullmatch("[0-9a-f]{32}", id)
        call = await ASYNC.storage(self.app.ledger.find, str(id)) if is_id else None
        if not (call and _is_own(call, user) and await self._may_use(user, call.action)):
            raise InvalidInput("This user has no call with that call_id, or may no longer use its tool.")
        if call.status not in ("pending", "approved"):
            return call
        # This notes an expiry, and runs a call whose worker died between its approval and its start.
        return await direct.submit(self.app, ASYNC, replace(call, requester=user))

    async def _may_use(self, user: User, action: str) -> bool:
        return action in await direct.offered(Gate(self.app.policy, ASYNC, user), only=action)

    def _may_ask(self, context: Context, call: CallRecord) -> bool:
        client = context.session.client_capabilities
        can = client.elicitation if client else None
        has_forms = can is not None and (can.form is not None or can.url is None)
        return self._confirm_in_client and has_forms and not call.approver_lists

    async def _answered_call(
        self, user: User, call: CallRecord, params: types.CallToolRequestParams
    ) -> CallRecord | None:
        """If the request brings an answer to a question about this very call, decide that, and give the call."""
        answer, id = (params.input_responses or {}).get(_QUESTION), params.request_state or ""
        if not (self._confirm_in_client and isinstance(answer, types.ElicitResult) and id.isalnum()):
            return None
        for asked in await ASYNC.storage(self.app.ledger.find_confirmations, [id]):
            if _is_own(asked, user) and direct.is_same_call(self.app, call, asked):
                if not asked.approver_lists:
                    await self._decide(user, asked, answer)
                return replace(call, id=asked.id)
        return None

    async def _decide(self, user: User, call: CallRecord, answer: types.ElicitResult) -> None:
        """After anything but a plain yes or no, the call goes on waiting in the inbox."""
        choice = (answer.content or {}).get("approve") if answer.action == "accept" else None
        with suppress(StaleConfirmation):  # it was decided in the inbox first
            if choice is True:
                await self._mentor.aapprove(user, call.confirmation_id or "")
            elif choice is False or answer.action == "decline":
                await self._mentor.areject(user, call.confirmation_id or "")

    def _result(self, call: CallRecord, *, is_retry: bool = False) -> types.CallToolResult:
        return wording.result(call, self.app.limits.result_chars, self._inbox_url, is_retry=is_retry)


async def _ask_in_session(context: Context, question: types.ElicitRequestFormParams) -> types.ElicitResult | None:
    """The earlier protocol asks over the open connection. Gives None if there is none, or the client fails."""
    if context.session.can_send_request:
        with suppress(MCPError):
            return await context.session.elicit_form(question.message, question.requested_schema, context.request_id)
    return None


def _is_own(call: CallRecord, user: User) -> bool:
    return call.thread_id == NO_THREAD and person(call.requester) == person(user)
