"""Batches, previews, questions, notices, long numbers, budgets and pages, as an HTTP client sees them."""

import json

import pytest
from fastapi.testclient import TestClient
from langchain_core.messages import AIMessage
from langgraph.types import interrupt
from support.desk import APPROVE, CLOSE, CLOSE_2, REJECT, TO_CASES
from support.web import TOKENS, Site, deciding, edit, host_app, of_type, results, resuming, saying

from mentorgraph import ActionError, CallContext, Confirm, Limits, action
from mentorgraph.demo.cases import ALEX
from mentorgraph.events import Refusal
from mentorgraph.testing import call

LONG = 1790000000000000123


def activities(events, kind):
    return [event["content"] for event in of_type(events, "ACTIVITY_SNAPSHOT") if event["activityType"] == kind]


def interrupts(events):
    return events[-1]["outcome"]["interrupts"]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def bank(desk, paid):
    """Payments that show a preview, and need a supervisor from 100 on."""

    def preview(amount: int) -> Confirm:
        roles = ["Supervisors"] if amount >= 100 else []
        return Confirm(f"Pay {amount}", approver_roles=roles, before={"paid": 0}, after={"paid": amount})

    @action(check=preview)
    def pay(amount: int) -> None:
        """Pay."""
        paid.append(amount)

    desk.rebuild(actions=[pay], find_user=lambda id, tenant: TOKENS[id])
    return Site(desk)


def ask_to_pay(desk, site, *amounts, user="sam", thread="t"):
    desk.model.add([call("pay", amount=amount) for amount in amounts])
    return interrupts(site.run(saying("Pay them", threadId=thread), user))


@pytest.mark.slow
def test_one_request_approves_edits_and_rejects_the_calls_of_a_batch(desk, bank, paid):
    asked = ask_to_pay(desk, bank, 1, 2, 3, 4)
    assert [(one["message"], one["metadata"]["after"]) for one in asked] == [
        (f"Pay {n}", {"paid": n}) for n in (1, 2, 3, 4)
    ]
    assert bank.get("/threads/t").json()["interrupts"] == asked and bank.get("/threads").json()[0]["isWaiting"]
    assert asked[1]["metadata"]["argsSchema"]["properties"]["amount"]["type"] == "integer"
    desk.model.add("All right.")
    payloads = [APPROVE, edit(args={"amount": 20}), {**REJECT, "message": "twice"}, {**REJECT, "message": "late"}]
    events = bank.run(resuming(*zip(asked, payloads, strict=True)))
    told = [json.loads(event["content"]) for event in of_type(events, "TOOL_CALL_RESULT")]
    assert (paid, [one.get("reason") for one in told]) == ([1, 20], [None, None, "twice", "late"])
    notices = [notice["text"] for notice in activities(events, "notice")]
    assert len(notices) == 2 and notices == events[-1]["result"]["notices"]
    stored = bank.get("/threads/t").json()["transcript"]
    assert [json.loads(message["content"]) for message in stored if message["role"] == "tool"] == told
    assert [message["content"]["text"] for message in stored if message["role"] == "activity"] == notices


@pytest.mark.slow
def test_one_entry_decides_one_call_and_no_call_is_announced_twice(desk, bank, paid):
    first, second, third = ask_to_pay(desk, bank, 1, 2, 3)
    desk.model.add("All right.")
    runs = [bank.run(resuming((asked, APPROVE))) for asked in (first, third)]
    assert (paid, [asked["id"] for asked in interrupts(runs[1])]) == ([1], [second["id"]])
    runs.append(bank.run(resuming((second, APPROVE))))
    assert paid == [1, 2, 3] and not any(of_type(events, "TOOL_CALL_START") for events in runs)


def test_one_bad_entry_decides_nothing(desk, bank, paid):
    first, second = asked = ask_to_pay(desk, bank, 1, 2)
    bad = [({"id": "0" * 32}, APPROVE), (first, APPROVE), (second, edit(args={"amount": "x"})), (second, None)]
    responses = [bank.post(resuming((first, APPROVE), entry)) for entry in bad]
    assert [response.status_code for response in responses] == [409, 422, 422, 422]
    assert (responses[0].json()["code"], paid, bank.get("/threads/t").json()["interrupts"]) == ("stale", [], asked)


def test_a_new_message_sets_a_batch_aside_and_says_so(desk):
    desk.model.add(TO_CASES, [CLOSE, CLOSE_2], "Hi.")
    site = Site(desk)
    site.run(saying("Close both"))
    events = site.run(saying("Hello"))
    assert [json.loads(event["content"])["cause"] for event in of_type(events, "TOOL_CALL_RESULT")] == ["set_aside"] * 2
    assert len(activities(events, "notice")) == 2 and not of_type(events, "TOOL_CALL_START")


@pytest.mark.slow
def test_the_inbox_is_paged_by_whole_batches_and_decides_several_calls(desk, bank, paid):
    for thread, amounts in {"t": (100, 101), "u": (200,), "v": (300, 301)}.items():
        ask_to_pay(desk, bank, *amounts, user="alex", thread=thread)
    page = bank.get("/approvals?limit=2").json()
    rest = bank.get(f"/approvals?after={page[-1]['metadata']['batchId']}").json()
    assert [[asked["metadata"]["args"]["amount"] for asked in one] for one in (page, rest)] == [
        [100, 101, 200],
        [300, 301],
    ]
    assert bank.post(resuming((page[0], APPROVE), ({"id": "\0"}, APPROVE)), path="/approvals").status_code == 409
    desk.model.add("All right.")
    decided = bank.post(resuming((page[0], APPROVE), (page[1], {**REJECT, "message": "No"})), path="/approvals")
    assert (decided.json(), paid) == ({"outcomes": {page[0]["id"]: "done", page[1]["id"]: "rejected"}}, [100])
    told = [
        json.loads(m["content"]) for m in bank.get("/threads/t", "alex").json()["transcript"] if m["role"] == "tool"
    ]
    assert told[1] == {
        "outcome": "rejected",
        "cause": "declined",
        "reason": "No",
        "decidedBy": {"id": "sam", "name": "Sam"},
    }
    assert bank.get("/approvals?limit=0").status_code == 422


def test_a_requester_edits_their_own_call_in_the_inbox(desk, bank, paid):
    desk.mentor.run(ALEX, "pay", {"amount": 5})
    [asked] = bank.get("/approvals", "alex").json()
    assert bank.post(edit(args={"amount": 6}), "alex", f"/approvals/{asked['id']}").json() == {"outcome": "done"}
    assert paid == [6]


def test_an_edit_that_a_check_turns_down_leaves_a_form_open_and_ends_a_call_in_code(desk, paid):
    def at_most_nine(amount: int) -> None:
        if amount > 9:
            raise ActionError("Nine at most.")

    def pay(amount: int) -> None:
        paid.append(amount)

    heard = []
    desk.rebuild(actions=[action(pay, description="Pay", check=at_most_nine)], on_event=heard.append)
    [asked] = ask_to_pay(desk, site := Site(desk), 5)
    response = site.post(resuming((asked, edit(args={"amount": 10}))))
    assert (response.status_code, response.json()["detail"]) == (422, "Nine at most.")
    assert [(record.args, record.outcome) for record in desk.mentor.audit()] == [({"amount": 5}, "pending")]

    desk.model.add("That is too much.")
    reply = desk.chat().approve(asked["id"], {"amount": 10})
    [record], [told] = desk.mentor.audit(), reply.calls
    assert (record.args, record.outcome) == (told.args, told.outcome) == ({"amount": 10}, "refused")
    assert record.reason == "Nine at most." and record.reason in desk.last_seen() and reply.notices and not paid
    desk.mentor.close()
    assert [(e.message, e.thread_id) for e in heard if isinstance(e, Refusal)] == [("Nine at most.", "t")]


def as_javascript_reads(text):
    return json.loads(text, parse_int=lambda digits: int(float(digits)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "ran"),
    [
        ({"text": "b"}, (LONG, [LONG + 1, 7], "b")),
        ({"post_id": str(LONG + 2), "others": [7, str(LONG + 1)]}, (LONG + 2, [7, LONG + 1], "a")),
        ({"post_id": 1790000000000000000}, None),
        ({"post_id": 1.79e18}, None),
    ],
)
def test_a_number_that_a_double_cannot_hold_stays_exact(desk, change, ran):
    seen = []

    @action(show_result=True)
    def reply(post_id: int, others: list[int], text: str) -> dict:
        """Reply."""
        seen.append((post_id, others, text))
        return {"id": post_id}

    desk.rebuild(actions=[reply])
    desk.model.add(call("reply", post_id=LONG, others=[LONG + 1, 7], text="a"), "All right.")
    site = Site(desk)
    events = site.run(saying("Reply"))
    asked = as_javascript_reads(site.get("/threads/t").text)["pending"]
    shown = {"post_id": str(LONG), "others": [str(LONG + 1), 7], "text": "a"}
    assert asked["metadata"]["args"] == as_javascript_reads(of_type(events, "TOOL_CALL_ARGS")[0]["delta"]) == shown
    response = site.post(deciding(asked["id"], edit(args={**shown, **change})))
    assert (response.status_code, seen) == ((200, [ran]) if ran else (422, []))


@pytest.mark.slow
def test_a_question_progress_and_a_result_for_the_screen(desk):
    schema = {"type": "integer", "enum": [LONG, 2]}

    @action(read_only=True, show_result=True)
    def export(context: CallContext) -> list[dict]:
        """Export."""
        account = interrupt("Which account?", response_schema=schema)
        context.progress("Halfway", 0.5)
        return [{"account": account}]

    desk.rebuild(actions=[export])
    desk.model.add(call("export"), "Here it is.")
    site = Site(desk)
    asked = site.ask("Export")
    assert (asked["reason"], asked["message"]) == ("input_required", "Which account?")
    assert site.get("/threads/t").json()["interrupts"] == [asked]
    assert site.run(deciding(asked["id"], status="cancelled"))[-1]["outcome"] == {"type": "success"}
    assert site.post(deciding(asked["id"], 3)).status_code == 422
    events = site.run(deciding(asked["id"], asked["responseSchema"]["enum"][0]))
    assert activities(events, "progress") == [{"toolCallId": asked["toolCallId"], "text": "Halfway", "fraction": 0.5}]
    assert json.loads(of_type(events, "TOOL_CALL_RESULT")[0]["content"])["result"] == [{"account": str(LONG)}]
    assert (results(events), of_type(events, "TOOL_CALL_START")) == (["done"], [])
    assert site.post(deciding(asked["id"], 2)).status_code == 409


@pytest.mark.slow
def test_a_reply_that_was_cut_off_says_so(desk):
    desk.model.add(AIMessage("It is", response_metadata={"finish_reason": "length"}))
    events = Site(desk).run(saying("Hello"))
    assert events[-1]["result"]["stopReason"] == "truncated" and "cut off" in activities(events, "notice")[0]["text"]


@pytest.mark.slow
def test_a_used_up_budget_is_429_and_blocks_no_decision(desk):
    desk.rebuild(limits=Limits(user_messages_per_minute=1))
    desk.model.add(TO_CASES, CLOSE, "All right.")
    site = Site(desk)
    asked, refused = site.ask(), site.post(saying("Again"))
    assert refused.status_code == 429 and 0 < int(refused.headers["retry-after"]) == refused.json()["retryAfter"] <= 60
    assert results(site.run(deciding(asked["id"], APPROVE))) == ["done"]


@pytest.mark.slow
def test_each_anonymous_visitor_has_a_budget_by_default(desk):
    desk.model.add(*["Hi."] * 23)
    app = host_app(desk.mentor, allow_anonymous=True)

    def status(address, user=""):
        body = saying("Hello", threadId=f"{address} {user}")
        return TestClient(app, client=(address, 1)).post("/run", json=body, headers={"Authorization": user}).status_code

    assert [status(f"2001:db8::{n}") for n in range(11)] == [200] * 10 + [429]
    assert [status("2001:db8:1::1"), status("192.0.2.1")] == [200, 200]
    assert {status("2001:db8::1", "sam") for _ in range(11)} == {200}


def test_a_thread_is_read_in_pages_from_its_end(desk):
    for number in range(5):
        desk.model.add(f"A{number}")
        desk.chat().send(f"Q{number}")
    site, pages, query = Site(desk), [], ""
    while query is not None:
        page = site.get(f"/threads/t?turns=2{query}").json()
        pages.append([message["content"] for message in page["messages"]])
        query = page["earlier"] and f"&before={page['earlier']}"
    assert pages == [["Q3", "A3", "Q4", "A4"], ["Q1", "A1", "Q2", "A2"], ["Q0", "A0"]]
    assert [site.get(f"/threads/t?{bad}").status_code for bad in ("turns=0", "before=x", "turns=x")] == [422] * 3
