"""A real MCP server's tools as gated actions, through `langchain.mcp`."""

import asyncio

import mcp
import pytest
from fastmcp import Client
from langchain.mcp import MCPAdapter
from support import mcp_orders
from support.desk import Desk, outcomes
from support.web import serving

from mentorgraph import ActionError, DefinitionError, InvalidInput, StaleConfirmation, action
from mentorgraph.catalog.build import build_catalog
from mentorgraph.demo.cases import ALEX
from mentorgraph.testing import ScriptedModel, call

REFUND = call("refund", order_id="O-1", amount=30)


@pytest.fixture(scope="module")
def url():
    with serving(mcp_orders.server.streamable_http_app(stateless_http=True, json_response=True)) as url:
        yield f"{url}/mcp"


@pytest.fixture(scope="module")
def tools(url):
    return {tool.name: tool for tool in asyncio.run(MCPAdapter(url).list_tools())}


@pytest.fixture
def made():
    mcp_orders.made.clear()
    return mcp_orders.made


def at_most_100(amount):
    if amount > 100:
        raise ActionError("That is too much.")


@pytest.fixture
def shop(tools):
    reads = [action(tools[name], read_only=True) for name in ("list_orders", "photo")]
    refund = action(tools["refund"], required_roles=["Supervisors"], check=at_most_100)
    with Desk(agents=[], actions=[*reads, refund]) as desk:
        yield desk


@pytest.mark.slow
def test_a_write_reaches_the_server_once_and_only_after_approval(shop, made, do):
    shop.model.add(REFUND, "Done.")
    pending = do(shop.chat().send, "Refund O-1").pending
    assert (pending.description, made) == ("Refund an order.", [])
    with pytest.raises(InvalidInput, match="amount"):
        do(shop.chat().approve, pending.id, {"order_id": "O-1", "amount": "lots"})
    assert outcomes(do(shop.chat().approve, pending.id, {"order_id": "O-1", "amount": 20})) == [("refund", "done")]
    with pytest.raises(StaleConfirmation):
        do(shop.chat().approve, pending.id)
    assert made == [("O-1", 20)]


def test_roles_the_schema_a_check_and_a_rejection_each_keep_a_call_from_the_server(shop, made):
    shop.model.add(REFUND, "No.")
    assert outcomes(shop.chat(ALEX, "a").send("Refund O-1")) == [("refund", "refused")]
    assert shop.model.requests[0].tool_names == ["list_orders", "photo"]

    shop.model.add(call("refund", order_id="O-1"), call("refund", order_id="O-1", amount=500), REFUND, "No.")
    reply = shop.chat().send("Refund O-1")
    assert outcomes(reply) == [("refund", "invalid"), ("refund", "refused")]
    assert outcomes(shop.chat().reject(reply.pending.id)) == [("refund", "rejected")]
    assert made == []


def test_a_tool_that_is_not_marked_counts_as_a_write(tools):
    with Desk(agents=[], actions=[tools["list_orders"]]) as desk:
        desk.model.add(call("list_orders"))
        assert desk.chat().send("List").pending.action == "list_orders"


@pytest.mark.parametrize(
    ("step", "outcome", "told"),
    [
        (call("list_orders"), "done", "O-1\nO-2"),
        (call("photo", order_id="O-1"), "done", "[image, not shown]"),
        (call("photo", order_id="O-9"), "failed", "There is no order O-9."),
    ],
)
def test_what_the_model_is_told_of_a_read(shop, step, outcome, told):
    shop.model.add(step, "So.")
    assert outcomes(shop.chat().send("Look")) == [(step["name"], outcome)]
    assert shop.last_seen().endswith(told)


def test_a_write_that_reports_an_error_is_unknown_and_not_tried_again(shop, made):
    failing = call("refund", order_id="O-2", amount=30)
    shop.model.add(failing, failing, "It may have happened.")
    reply = shop.chat().approve(shop.chat().send("Refund O-2").pending.id)
    assert outcomes(reply) == [("refund", "unknown"), ("refund", "refused")]
    assert len(made) == 1 and "hunter2" not in str(shop.model.requests)


def test_a_tool_that_would_lose_an_approved_argument_is_refused_at_build_time(tools):
    with pytest.raises(DefinitionError, match="deploy has an argument named 'config'"):
        Desk(actions=[tools["deploy"]])


async def test_one_session_serves_a_whole_conversation(url, made):
    async with MCPAdapter(url) as adapter:
        refund = [tool for tool in await adapter.list_tools() if tool.name == "refund"]
        with Desk(agents=[], actions=refund) as desk:
            desk.model.add(REFUND, "Done.")
            await desk.chat().aapprove((await desk.chat().asend("Refund O-1")).pending.id)
    assert made == [("O-1", 30)]


@pytest.mark.parametrize(("name", "told"), [("totals", '{"open":2}'), ("call_customer", "Called.\n[audio, not shown]")])
def test_a_write_that_answers_with_more_than_text_is_done(tools, name, told):
    with Desk(agents=[], actions=[action(tools[name], requires_confirmation=False)]) as desk:
        desk.model.add(call(name), "So.")
        assert outcomes(desk.chat().send("Go")) == [(name, "done")]
        assert told in desk.last_seen()


@pytest.mark.slow
def test_sound_and_structured_content_are_read_from_a_client_of_the_apps_own_too(url):
    tools = asyncio.run(MCPAdapter(Client(url, elicitation_handler=lambda *asked: None)).list_tools())
    chosen = [action(tool, requires_confirmation=False) for tool in tools if tool.name in ("totals", "call_customer")]
    with Desk(agents=[], actions=chosen) as desk:
        assert desk.mentor.run(ALEX, "totals").result == {"open": 2}
        assert desk.mentor.run(ALEX, "call_customer").result == "Called.\n[audio, not shown]"


def test_an_action_may_return_what_the_sdks_client_gave_it(url):
    @action(read_only=True)
    async def ask(name: str, args: dict):
        """Ask the server."""
        async with mcp.Client(url) as client:
            return await client.call_tool(name, args)

    with Desk(agents=[], actions=[ask]) as desk:
        assert desk.mentor.run(ALEX, "ask", {"name": "totals", "args": {}}).result == {"open": 2}
        assert desk.mentor.run(ALEX, "ask", {"name": "photo", "args": {"order_id": "O-9"}}).status == "failed"


def test_a_tool_that_declares_an_open_world_is_untrusted_unless_the_app_says_otherwise(tools):
    actions = [tools["totals"], tools["refund"], action(tools["totals"], name="trusted", untrusted=False)]
    catalog = build_catalog(ScriptedModel(), agents=[], actions=actions, toolbox=[], instructions=None, services={})
    assert [entry.untrusted for entry in catalog.actions.values()] == [True, False, False]
