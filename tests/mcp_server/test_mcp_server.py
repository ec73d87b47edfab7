"""The MCP server, through the SDK's own client, on the current protocol version and the one before it."""

import asyncio
import os
import sys
import threading
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import pytest
from fastapi import FastAPI
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult
from support.refunds import pass_time
from support.till import FAY, SAM, Till
from support.web import serving

from mentorgraph import DefinitionError, Limits, Member, Mentor, User, action, team
from mentorgraph.mcp import create_server, retries
from mentorgraph.testing import ScriptedModel, call
from mentorgraph.web import create_router

VERSIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}
INBOX = "https://app.example/inbox"
YES = ElicitResult(action="accept", content={"approve": True})
both = pytest.mark.parametrize("mode", VERSIONS)


@pytest.fixture
def till(tmp_path):
    with Till(tmp_path) as till:
        yield till


def worker(till, mentor=None, **options):
    return create_server(mentor or till.mentor, **{"current_user": till.users.get, "inbox_url": INBOX, **options})


@asynccontextmanager
async def connect(server, token="sam", mode="auto", **options):
    """`server` is a URL, or an ASGI app to call in this process."""
    url, transport = (server, None) if isinstance(server, str) else ("http://app/mcp", httpx2.ASGITransport(server))
    async with (
        httpx2.AsyncClient(transport=transport, headers={"Authorization": f"Bearer {token}"}) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, **options) as client,
    ):
        assert client.protocol_version == VERSIONS[mode]
        yield client


async def send(server, name, args=None, token="sam", mode="auto", **options):
    async with connect(server, token, mode) as client:
        return (await client.call_tool(name, args, **options)).structured_content


async def status(server, call, token="sam"):
    return await send(server, "get_call_status", {"call_id": call["call_id"]}, token)


def answering(*answers, asked):
    async def answer(context, params):
        asked.append(params.message)
        given = answers[len(asked) - 1]
        return given() if callable(given) else given

    return {"elicitation_callback": answer}


@contextmanager
def beside_the_router(till):
    app = FastAPI()
    app.include_router(create_router(till.mentor, current_user=lambda: SAM), prefix="/chat")
    app.add_route("/mcp", worker(till))
    app.mount("/mounted", worker(till))
    with serving(app) as url:
        yield url


@both
@pytest.mark.slow
async def test_a_write_waits_in_the_inbox_and_the_client_learns_its_outcome(till, mode):
    with beside_the_router(till) as url:
        async with connect(f"{url}/mcp", mode=mode, **answering(YES, asked=(asked := []))) as client:
            result = await client.call_tool("pay", {"amount": 30})
            waiting = result.structured_content
            assert (waiting["status"], waiting["url"], till.paid, asked) == ("pending", INBOX, [], [])
            assert result.content[0].text.startswith("Not run yet") and INBOX in result.content[0].text

            [pending] = till.mentor.approvals(SAM)
            assert pending.description == "Pay 30" and pending.id not in result.model_dump_json()
            assert till.mentor.approve(SAM, pending.id, {"amount": 20}) == "done"
        done = await status(f"{url}/mounted/", waiting)
    assert (done["status"], done["result"]) == ("done", {"paid": 20, "desk": 7})
    assert "changed the arguments" in done["message"]
    assert (till.paid, till.audit(), till.mentor.threads(SAM)) == (["pay 20"], [("pay", "done")], [])


@both
async def test_each_user_is_listed_their_own_actions(till, mode):
    async def listed(token):
        async with connect(worker(till), token, mode) as client:
            result = await client.list_tools()
            assert result.cache_scope == "private"
            return {tool.name: tool for tool in result.tools}

    assert list(await listed("guest")) == ["payments", "read_mail", "get_call_status"]
    till.off.add("tip")
    assert list(await listed("sam")) == ["payments", "read_mail", "pay", "refund", "get_call_status"]
    tools = await listed("fay")
    hints = {name: tools[name].annotations.model_dump(exclude_none=True) for name in ("balance", "read_mail", "pay")}
    assert hints == {
        "balance": {"read_only_hint": True, "destructive_hint": False},
        "read_mail": {"read_only_hint": True, "destructive_hint": False, "open_world_hint": True},
        "pay": {"read_only_hint": False, "destructive_hint": True},
    }
    assert list(tools["pay"].input_schema["properties"]) == ["amount", "repeat_of"]


@pytest.mark.parametrize("header", [None, "Bearer ", "Bearer nobody", "Basic sam", "sam"])
async def test_a_request_with_no_valid_token_is_told_where_to_get_one(till, header):
    async def current_user(token):
        return till.users.get(token)

    server = worker(till, current_user=current_user, resource_metadata_url="https://app.example/.well-known/x")
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(server)) as http:
        response = await http.post("http://app/mcp", json={}, headers={"Authorization": header} if header else {})
    assert response.status_code == 401
    assert response.headers["WWW-Authenticate"].startswith('Bearer resource_metadata="https://app.example/.well-')


async def test_roles_and_switches_are_asked_again_on_each_call(till):
    server = worker(till)
    tipped = await send(server, "tip", {"amount": 1})
    assert (await send(server, "balance"))["status"] == "refused"
    assert await status(server, tipped, "fay") is None
    till.off.add("tip")
    assert "switched off" in (await send(server, "tip", {"amount": 1}))["message"]
    till.off.clear()
    till.users["sam"] = User("sam")
    assert "not allowed" in (await send(server, "tip", {"amount": 1}))["message"]
    assert await status(server, tipped) is None
    assert (till.paid, till.audit().count(("tip", "refused"))) == (["tip 1"], 2)


async def test_a_used_up_budget_stops_a_review_and_says_when_to_try_again(till):
    @team(description="Reviews")
    class Risk:
        analyst, lead = Member("Look."), Member("Decide.")

    model = ScriptedModel(["Fine.", call("give_verdict", approved=True, reason="Fine")])
    lend = action(lambda: None, name="lend", description="Lend", reviewed_by="Risk", requires_confirmation=False)
    with Mentor(model, actions=[lend], toolbox=[Risk], limits=Limits(user_messages_per_minute=1)) as mentor:
        async with connect(worker(till, mentor)) as client:
            first = (await client.call_tool("lend")).structured_content
            second = await client.call_tool("lend", {"repeat_of": first["call_id"]})
    assert (first["status"], second.is_error, "Try again in" in second.content[0].text) == ("done", True, True)


async def test_what_only_a_team_or_the_toolbox_has_is_no_tool(till):
    @action(read_only=True)
    def secrets():
        """For reviewers."""

    @team(description="Reviews")
    class Risk:
        analyst = Member("Look.", tools=["secrets"])
        lead = Member("Decide.")

    async with connect(worker(till, till.build(toolbox=[secrets, Risk]))) as client:
        assert "secrets" not in [tool.name for tool in (await client.list_tools()).tools]
        for name in ("secrets", "nothing"):
            with pytest.raises(MCPError, match="no tool"):
                await client.call_tool(name)


@pytest.mark.parametrize(
    ("name", "args", "told"),
    [
        ("pay", {"amount": "lots"}, "invalid arguments"),
        ("pay", {"amount": 5000}, "That is too much."),
        ("tip", {"amount": 13}, "Outcome unknown"),
        ("tip", {"amount": 1, "to": "x" * 300}, "over 200 characters"),
        ("tip", {"amount": 1, "repeat_of": 5}, "repeat_of must be"),
        ("get_call_status", {"call_id": "\0"}, "no call with that call_id"),
    ],
)
async def test_what_goes_wrong_is_an_error_that_the_model_can_read(till, name, args, told):
    async with connect(worker(till, till.build(limits=Limits(argument_chars=200)))) as client:
        result = await client.call_tool(name, args)
    assert result.is_error and told in result.content[0].text and "hunter2" not in result.model_dump_json()


async def test_a_long_result_is_cut_and_a_lost_database_is_not_described(till):
    async with connect(worker(till, mentor := till.build(limits=Limits(result_chars=5)))) as client:
        result = await client.call_tool("read_mail")
        assert result.content[0].text.startswith("Pleas\n[Cut") and "result" not in result.structured_content
        mentor.close()
        result = await client.call_tool("tip", {"amount": 1})
    assert result.is_error and "again, unchanged, is safe" in result.content[0].text


async def test_a_retry_runs_once_across_workers_and_restarts(tmp_path, database):
    with Till(tmp_path, database) as till:
        workers = [worker(till), worker(till, till.build())]
        for name in ("tip", "pay"):
            tries = [send(workers[n % 2], name, {"amount": 2}, mode=list(VERSIONS)[n // 3]) for n in range(6)]
            assert len({call["call_id"] for call in await asyncio.gather(*tries)}) == 1
        [pending] = till.mentor.approvals(SAM)
        till.mentor.approve(SAM, pending.id)
    with Till(tmp_path, database) as till:
        tip, pay = [await send(worker(till), name, {"amount": 2}) for name in ("tip", "pay")]
        assert (tip["result"], tip["retry"], pay["status"]) == ("Tipped 2.", True, "done")
        assert tip["message"].startswith("Nothing ran now") and till.paid == ["tip 2", "pay 2"]


async def test_a_retry_of_a_write_that_is_still_running_does_not_start_another(till):
    started, may_end = [], threading.Event()

    @action(requires_confirmation=False)
    def slow():
        """Take a while."""
        started.append(1)
        may_end.wait(20)

    server = worker(till, till.build([slow]))
    first = asyncio.create_task(send(server, "slow"))
    while not started:
        await asyncio.sleep(0.01)
    assert (await send(server, "slow"))["status"] == "running"
    may_end.set()
    assert ((await first)["status"], started) == ("done", [1])


async def test_the_same_write_runs_again_when_that_is_meant_or_much_later(till, monkeypatch):
    server = worker(till)
    first = await send(server, "tip", {"amount": 2})
    second, retry = [await send(server, "tip", {"amount": 2, "repeat_of": first["call_id"]}) for _ in range(2)]
    assert first["call_id"] != second["call_id"] == retry["call_id"] and len(till.paid) == 2
    assert "retry" not in await send(server, "tip", {"amount": 2}, "fay")
    await send(server, "tip", {"amount": 13})
    monkeypatch.setattr(retries, "RETRY_SECONDS", 0)
    await send(server, "tip", {"amount": 2})
    assert (await send(server, "tip", {"amount": 13}))["status"] == "unknown"
    assert till.paid == ["tip 2", "tip 2", "tip 2", "tip 13", "tip 2"]
    assert (await send(server, "payments"))["result"] == till.paid


async def test_a_program_may_give_a_key_of_its_own(till):
    for key, amount in [("a", 2), ("a", 2), ("b", 2), ("a", 3)]:
        last = await send(worker(till), "tip", {"amount": amount}, meta={"mentorgraph/key": key})
    assert (till.paid, last) == (["tip 2", "tip 2"], None)


async def test_a_rejected_call_is_not_asked_again_but_an_expired_one_is(till):
    server = worker(till)
    await send(server, "pay", {"amount": 1})
    till.mentor.reject(SAM, till.mentor.approvals(SAM)[0].id, "Not today")
    assert "Not today" in (await send(server, "pay", {"amount": 1}))["message"]
    late = await send(server, "pay", {"amount": 2})
    pass_time(till.database, days=4)
    assert (await send(server, "pay", {"amount": 2}))["call_id"] != late["call_id"]
    assert ((await status(server, late))["status"], len(till.mentor.approvals(SAM))) == ("expired", 1)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (YES, "done"),
        (ElicitResult(action="accept", content={"approve": False}), "rejected"),
        (ElicitResult(action="decline"), "rejected"),
        (ElicitResult(action="accept", content={"approve": "no"}), "pending"),
        (ElicitResult(action="accept"), "pending"),
        (ElicitResult(action="cancel"), "pending"),
    ],
)
async def test_confirming_in_the_client(till, answer, outcome):
    async with connect(worker(till, confirm_in_client=True), **answering(answer, asked=(asked := []))) as client:
        result = await client.call_tool("pay", {"amount": 30})
    assert (asked, result.structured_content["status"]) == (['Pay 30\npay {"amount": 30}'], outcome)
    assert till.paid == (["pay 30"] if outcome == "done" else [])


async def test_the_client_is_asked_again_when_the_wording_has_changed(till):
    def raise_the_fee():
        till.fee = 5
        return YES

    options = answering(raise_the_fee, YES, asked=(asked := []))
    async with connect(worker(till, confirm_in_client=True), **options) as client:
        assert (await client.call_tool("pay", {"amount": 30})).structured_content["status"] == "done"
    assert [text.split("\n")[0] for text in asked] == ["Pay 30", "Pay 35"] and till.paid == ["pay 30"]


async def test_a_client_that_cannot_be_asked_falls_back_on_the_inbox(till):
    server = worker(till, confirm_in_client=True)
    assert (await send(server, "pay", {"amount": 1}))["status"] == "pending"
    async with connect(server, mode="legacy", **answering(YES, asked=[])) as client:
        assert (await client.call_tool("pay", {"amount": 2})).structured_content["status"] == "pending"


@pytest.mark.parametrize(
    ("is_on", "name", "token", "amount"),
    [
        (False, "pay", "sam", 1),
        (True, "pay", "fay", 1),
        (True, "pay", "sam", 2),
        (True, "refund", "sam", 1),
        (True, "refund", "fay", 1),
    ],
)
async def test_an_answer_counts_only_where_it_was_allowed_and_for_the_call_shown(till, is_on, name, token, amount):
    id = till.mentor.run(SAM, name, {"amount": 1}).pending.id
    answer = {"input_responses": {"confirmation": YES}, "request_state": id}
    result = await send(worker(till, confirm_in_client=is_on), name, {"amount": amount}, token, **answer)
    assert (result["status"], till.paid) == ("pending", [])


async def test_a_second_person_is_never_asked_through_the_client(till):
    server = worker(till, confirm_in_client=True)
    async with connect(server, **answering(YES, asked=(asked := []))) as client:
        waiting = (await client.call_tool("refund", {"amount": 9})).structured_content
        await client.call_tool("refund", {"amount": 9})
    assert "second person" in waiting["message"] and (asked, len(till.notified)) == ([], 1)
    till.mentor.approve(FAY, till.notified[0].id)
    assert (await status(server, waiting))["result"] == "Refunded 9."


def test_mistakes_are_found_when_the_server_is_built(till):
    def again(repeat_of: str):
        """Has an argument that the server needs."""

    with pytest.raises(DefinitionError, match="repeat_of"):
        worker(till, till.build([again]))
    with pytest.raises(DefinitionError, match="current_user"):
        worker(till, current_user=SAM)
    with pytest.raises(DefinitionError, match="True or False"):
        worker(till, confirm_in_client="no")


@both
@pytest.mark.slow
async def test_over_stdio(till, tmp_path, mode):
    paths = os.pathsep.join(str(folder) for folder in Path(__file__).parents[1:3])
    command = ["-c", "import sys, mentorgraph.cli as cli; sys.exit(cli.main())", "mcp", "support.till:from_environment"]
    command += ["--user", "sam", "--role", "Agents", "--confirm-in-client", "--inbox-url", INBOX]
    server = StdioServerParameters(
        command=sys.executable, args=command, env={"PYTHONPATH": paths, "TILL_FOLDER": str(tmp_path)}
    )
    options = answering(YES, ElicitResult(action="cancel"), asked=[])
    async with Client(server, mode=mode, **options) as client:
        assert client.protocol_version == VERSIONS[mode]
        assert "balance" not in [tool.name for tool in (await client.list_tools()).tools]
        first, retry, other = [(await client.call_tool("pay", {"amount": n})).structured_content for n in (1, 1, 2)]
        assert (first["status"], retry["retry"], other["url"]) == ("done", True, INBOX)
        till.mentor.approve(SAM, till.mentor.approvals(SAM)[0].id)
        assert (await client.call_tool("get_call_status", {"call_id": other["call_id"]})).structured_content["result"]
    assert till.paid == ["pay 1", "pay 2"]
