"""A real MCP server's tools as gated actions, through `langchain-mcp-adapters`."""

import asyncio

import pytest
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from support import mcp_orders
from support.desk import Desk, outcomes

from mentorgraph import ActionError, DefinitionError, InvalidInput, StaleConfirmation, action
from mentorgraph.catalog.build import build_catalog
from mentorgraph.demo.cases import ALEX
from mentorgraph.testing import ScriptedModel, call

REFUND = call("refund", order_id="O-1", amount=30)


@pytest.fixture(scope="module")
def client():
    with mcp_orders.serving() as url:
        yield MultiServerMCPClient({"orders": {"transport": "streamable_http", "url": url}})


@pytest.fixture(scope="module")
def tools(client):
    return {tool.name: tool for tool in asyncio.run(client.get_tools())}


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


async def test_one_session_serves_a_whole_conversation(client, made):
    async with client.session("orders") as session:
        refund = [tool for tool in await load_mcp_tools(session) if tool.name == "refund"]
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


def test_a_tool_that_declares_an_open_world_is_untrusted_unless_the_app_says_otherwise(tools):
    actions = [tools["totals"], tools["refund"], action(tools["totals"], name="trusted", untrusted=False)]
    catalog = build_catalog(ScriptedModel(), agents=[], actions=actions, toolbox=[], instructions=None, services={})
    assert [entry.untrusted for entry in catalog.actions.values()] == [True, False, False]
