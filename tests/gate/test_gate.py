"""The gate's promises, one by one, on each database."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from langgraph.types import interrupt
from pydantic import AfterValidator, Field
from support.desk import CLOSE, CLOSE_2, LIST, THREAD, TO_CASES, outcomes, resume, say

from mentorgraph import (
    AccessDenied,
    ActionError,
    CallContext,
    Confirm,
    InvalidInput,
    Limits,
    ModelError,
    StaleConfirmation,
    ThreadBusy,
    User,
    action,
    agent,
    load_agents,
)
from mentorgraph.demo.cases import ALEX, SAM, CaseSpecialist
from mentorgraph.testing import call, route

SECRET = "hunter2-in-an-exception"


@pytest.fixture
def desk(stored_desk):
    return stored_desk


def one_action(desk, function, **options):
    desk.rebuild(agents=[], actions=[action(function, description="An action", **options)])
    return desk.chat()


def everything_stored(desk):
    graph = desk.mentor.graph
    checkpoints = list(graph.checkpointer.list(THREAD))
    return repr([checkpoints, graph.get_state(THREAD), desk.mentor._database.run("SELECT * FROM mentorgraph_calls")])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "asks"),
    [
        ({}, True),
        ({"requires_confirmation": False}, False),
        ({"read_only": True}, False),
        ({"read_only": True, "requires_confirmation": True}, True),
        ({"read_only": True, "check": lambda: Confirm("Sure?")}, True),
        ({"requires_confirmation": False, "check": lambda: Confirm("Sure?")}, True),
        ({"check": lambda: None}, True),
    ],
)
def test_what_asks_for_confirmation(desk, do, options, asks):
    ran = []
    chat = one_action(desk, lambda: ran.append(1), name="act", **options)
    desk.model.add(call("act"), "Done.")
    reply = do(chat.send, "Go")
    assert (bool(reply.pending), len(ran)) == (asks, not asks)
    reply = do(chat.approve, reply.pending.id) if asks else reply
    assert (ran, outcomes(reply)) == ([1], [("act", "done")])


@pytest.mark.parametrize("user", [None, User("x"), User("x", ["supervisors"]), User("x", "Supervisor")])
def test_a_role_must_match_exactly(desk, user):
    assert desk.pause("No.", user=user) is None
    assert desk.closes() == 0


def test_an_agent_cannot_call_anothers_action(desk):
    desk.model.add(CLOSE, call("made_up"), "Sorry.")
    reply = desk.chat().send("Close C-1")
    assert (outcomes(reply), reply.pending) == ([("close_case", "refused"), ("made_up", "invalid")], None)
    assert "Your tools: route_to_specialist" in desk.last_seen()


def test_an_agents_roles_hold_on_every_entry(desk):
    @agent(name="CaseSpecialist", required_roles="Staff", follow_ups=True)
    class ForStaff(CaseSpecialist):
        """Cases"""

    desk.rebuild(agents=[ForStaff])
    desk.model.add(TO_CASES, "Hello.", TO_CASES, "I cannot.")
    desk.chat(User("sam", ["Staff"])).send("Hi")
    reply = desk.chat(User("sam")).send("And now?")
    assert reply.agent == "coordinator"
    assert all("CaseSpecialist" not in r.messages[0].text and not r.tools for r in desk.model.requests[2:])


@pytest.mark.parametrize("now", [User("sam"), User("sam", ["Supervisors"])])
def test_roles_are_checked_again_after_the_pause(desk, do, now):
    desk.rebuild(
        agents=[
            agent(name="CaseSpecialist", description="Cases", required_roles="Staff")(
                type("ForStaff", (CaseSpecialist,), {})
            )
        ]
    )
    pending = desk.pause("Not any more.", user=User("sam", ["Staff", "Supervisors"]))
    assert outcomes(do(desk.chat(now).approve, pending.id)) == [("close_case", "refused")]
    assert desk.closes() == 0


def test_the_check_runs_again_before_the_claim(desk, do):
    pending = desk.pause("It is gone.")
    case = desk.store.cases.pop("C-1")
    assert outcomes(do(desk.chat().approve, pending.id)) == [("close_case", "refused")]
    assert case.status == "Open" and "There is no case C-1" in desk.last_seen()


@pytest.mark.parametrize("result", [RuntimeError(SECRET), False, True, "no"])
def test_a_check_that_cannot_decide_lets_nothing_run(desk, do, result):
    def check():
        if isinstance(result, Exception):
            raise result
        return result

    ran = []
    chat = one_action(desk, lambda: ran.append(1), name="act", check=check, requires_confirmation=False)
    desk.model.add(call("act"), "Sorry.")
    assert (outcomes(do(chat.send, "Go")), ran) == ([("act", "refused")], [])
    assert SECRET not in everything_stored(desk)


def test_a_check_takes_arguments_by_name_and_words_the_confirmation(desk, do):
    async def rule(amount, user: User):
        return Confirm(f"Refund {amount * 2} for {user.data['shop']}")

    def refund(order: str, amount: Decimal):
        pass

    one_action(desk, refund, check=rule)
    desk.model.add(call("refund", order="1", amount="2.50"))
    reply = do(desk.chat(User("u", data={"shop": "North"})).send, "Refund")
    assert reply.pending.description == "Refund 5.00 for North"


@pytest.mark.parametrize("stranger", [ALEX, None, User("sam", ["Supervisors"], tenant="other")])
def test_a_thread_is_its_owners_alone(desk, do, stranger):
    pending, chat = desk.pause("Closed."), desk.chat(stranger)
    before = everything_stored(desk)
    for method, args in [
        (chat.send, ["Hi"]),
        (chat.approve, [pending.id]),
        (chat.reject, [pending.id]),
        (chat.history, []),
    ]:
        with pytest.raises(AccessDenied):
            do(method, *args)
    with pytest.raises(AccessDenied):
        assert chat.pending
    assert everything_stored(desk) == before
    desk.chat().approve(pending.id)
    assert desk.closes() == 1


def test_an_anonymous_thread_is_for_anonymous_callers_only(desk):
    desk.model.add("Hello.", "Again.")
    first = desk.mentor.chat(None)
    first.send("Hi")
    assert len(first.thread_id) >= 32 and desk.chat(None, first.thread_id).send("Hi").text == "Again."
    with pytest.raises(AccessDenied):
        desk.chat(SAM, first.thread_id).history()


def test_a_refused_run_makes_nobody_the_owner(desk):
    with pytest.raises(StaleConfirmation):
        desk.chat(ALEX).approve("abc")
    assert desk.pause() is not None


def test_a_second_run_on_a_thread_is_told_that_it_is_busy(desk, do):
    other = desk.build()

    def meanwhile(request):
        with ThreadPoolExecutor() as pool, pytest.raises(ThreadBusy):
            pool.submit(do, other.chat(SAM, "t").send, "Me too").result()
        return "Hello."

    desk.model.add(meanwhile)
    assert do(desk.chat().send, "Hi").text == "Hello."
    assert [message.text for message in desk.chat().history()] == ["Hi", "Hello."]


def test_what_is_shown_is_what_runs(desk):
    ran = []

    def pay(cents: Annotated[int, AfterValidator(lambda euros: euros * 100)], notify: bool = True):
        ran.append({"cents": cents, "notify": notify})

    def log(at: Annotated[datetime, Field(default_factory=datetime.now)]):
        ran.append({"at": at.isoformat()})

    for function, args in [(pay, {"cents": "5"}), (log, {})]:
        chat = one_action(desk, function)
        desk.model.add(call(function.__name__, **args), "Done.")
        pending = chat.send("Go").pending
        chat.approve(pending.id)
        assert ran[-1] == pending.args
    assert ran[0] == {"cents": 500, "notify": True}


def test_a_call_whose_meaning_changed_during_the_pause_does_not_run(desk):
    ran = []

    def pay(amount: int):
        ran.append(amount)

    def pay_again(amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]):
        ran.append(amount)

    desk.model.add(call("pay", amount=5), "Sorry.")
    pending = one_action(desk, pay).send("Pay").pending
    assert outcomes(one_action(desk, pay_again, name="pay").approve(pending.id)) == [("pay", "invalid")]
    assert ran == []


def test_neither_a_check_nor_a_reader_can_change_the_arguments(desk):
    ran = []

    def tag(tags: list[str]):
        ran.append(tags)

    chat = one_action(desk, tag, check=lambda tags: tags.append("sneaked"))
    desk.model.add(call("tag", tags=["a"]), "Done.")
    pending = chat.send("Go").pending
    pending.args["tags"].append("sneaked")
    chat.approve(pending.id)
    assert ran == [["a"]]


def test_an_edit_passes_the_gate_and_the_model_hears_of_it(desk, do):
    reply = do(desk.chat().approve, desk.pause("Closed.").id, CLOSE_2["args"])
    assert (desk.closes(), desk.closes("C-2"), reply.calls[0].args) == (0, 1, CLOSE_2["args"])
    assert "changed the arguments" in desk.last_seen() and "C-2" in desk.last_seen()
    reply = do(desk.chat().approve, desk.pause("No.").id, {"case_number": "C-9", "resolution": "x"})
    assert outcomes(reply) == [("close_case", "refused")]


@pytest.mark.parametrize(
    "args", [{}, {"case_number": 1, "resolution": "x"}, {**CLOSE["args"], "user": "root"}, "C-2", {1: object()}]
)
def test_a_bad_edit_leaves_the_request_pending(desk, args):
    pending = desk.pause("Closed.")
    with pytest.raises(InvalidInput):
        desk.chat().approve(pending.id, args)
    assert desk.chat().pending == pending


def test_one_confirmation_is_pending_at_a_time_and_calls_keep_their_order(desk, do):
    desk.model.add(TO_CASES, [CLOSE, LIST, CLOSE_2], "One closed.")
    chat = desk.chat()
    first = do(chat.send, "Close both").pending
    reply = do(chat.approve, first.id)
    assert (outcomes(reply), reply.usage.model_calls) == ([("close_case", "done"), ("list_cases", "done")], 0)
    with pytest.raises(StaleConfirmation):
        do(chat.approve, first.id)
    do(chat.reject, reply.pending.id)
    assert (desk.closes(), desk.closes("C-2")) == (1, 0)
    assert "Closed" in desk.model.requests[-1].messages[-2].text


def test_a_late_repeated_or_unknown_decision_is_stale(desk, do):
    pending, chat = desk.pause("Closed."), desk.chat()
    for unknown in ("0" * 32, "", "'; --\0"):
        with pytest.raises(StaleConfirmation):
            do(chat.approve, unknown)
    for not_an_id in (None, pending):
        with pytest.raises(InvalidInput):
            do(chat.approve, not_an_id)
    do(desk.rebuild().chat(SAM, "t").approve, pending.id)
    for decide in (chat.approve, chat.reject):
        with pytest.raises(StaleConfirmation):
            do(decide, pending.id)
    assert desk.closes() == 1


@pytest.mark.slow
def test_eight_threads_on_two_mentors_approve_at_once_a_hundred_times(desk):
    mentors, start = [desk.mentor, desk.build()], threading.Barrier(8)

    def approve(number, thread_id, pending):
        start.wait()
        try:
            return mentors[number % 2].chat(SAM, thread_id).approve(pending.id).text
        except (ThreadBusy, StaleConfirmation):
            return None

    with ThreadPoolExecutor(8) as pool:
        for trial in range(100):
            pending = desk.pause("Closed.", thread_id=f"t{trial}")
            results = list(pool.map(approve, range(8), [f"t{trial}"] * 8, [pending] * 8))
            assert (results.count("Closed."), desk.closes()) == (1, trial + 1)


def test_a_write_that_raises_is_unknown_and_never_repeated(desk, do, caplog):
    ran = []

    def pay(amount: int):
        ran.append(amount)
        raise ConnectionError(SECRET)

    chat = one_action(desk, pay, requires_confirmation=False)
    desk.model.add(call("pay", amount=1), call("pay", amount="1"), "It may have been paid.")
    with caplog.at_level(logging.ERROR, "mentorgraph"):
        reply = do(chat.send, "Pay")
    assert (ran, outcomes(reply)) == ([1], [("pay", "unknown"), ("pay", "refused")])
    told = desk.model.requests[1].messages[-1]
    assert "may or may not have happened" in told.text and told.status == "error"
    assert SECRET in caplog.text
    assert SECRET not in repr(desk.model.requests) + repr(reply) + everything_stored(desk)


@pytest.mark.parametrize(
    ("error", "read_only", "shown"), [(ActionError(SECRET), False, True), (ValueError(SECRET), True, False)]
)
def test_an_action_error_or_a_failed_read_is_failed(desk, do, error, read_only, shown):
    def act():
        raise error

    chat = one_action(desk, act, read_only=read_only, requires_confirmation=False)
    desk.model.add(call("act"), "Sorry.")
    assert outcomes(do(chat.send, "Go")) == [("act", "failed")]
    assert (SECRET in desk.last_seen()) == shown


def test_a_declined_call_is_not_put_to_the_user_again_in_that_turn(desk, do):
    reply = do(desk.chat().reject, desk.pause(CLOSE, "All right.").id)
    assert (reply.pending, outcomes(reply)) == (None, [("close_case", "rejected"), ("close_case", "refused")])
    assert desk.pause() is not None


def test_a_new_message_approves_nothing_and_sets_the_call_aside(desk, do):
    desk.model.add(TO_CASES, [CLOSE, CLOSE_2], TO_CASES, CLOSE)
    old = desk.chat().send("Close both").pending
    reply = do(desk.chat().send, "yes")
    assert (desk.closes(), outcomes(reply)) == (0, [("close_case", "rejected")] * 2)
    assert reply.pending.id != old.id
    for request in desk.model.requests[-2:]:
        told = "".join(message.text for message in request.messages)
        assert "set aside" in told and "declined" not in told
    with pytest.raises(StaleConfirmation):
        desk.chat().approve(old.id)
    kinds = [message.type for message in desk.mentor.graph.get_state(THREAD).values["messages"]]
    assert kinds[:7] == ["human", "ai", "tool", "ai", "tool", "tool", "human"]


def test_a_providers_error_never_hides_a_finished_write(desk, do):
    failure = RuntimeError("overloaded, key sk-123")
    pending = desk.pause(failure, "Hello.")
    with pytest.raises(ModelError, match="overloaded") as raised:
        do(desk.chat().approve, pending.id)
    assert (outcomes(raised.value), raised.value.__cause__) == ([("close_case", "done")], failure)
    assert "sk-123" not in everything_stored(desk)
    reply = do(desk.chat().send, "Hi")
    assert (reply.text, reply.calls, desk.closes()) == ("Hello.", [], 1)
    assert "Case C-1 closed." in [message.text for message in desk.model.requests[-1].messages]


def test_the_users_data_is_never_stored_or_shown(desk):
    def whoami(user: User, context: CallContext):
        return {"user": user, "thread": context.thread_id, "has_data": user.data["token"] == SECRET}

    one_action(desk, whoami)
    chat = desk.chat(User("u", data={"token": SECRET}))
    desk.model.add(call("whoami"), "You.")
    chat.approve(chat.send("Who am I?").pending.id)
    assert '"thread":"t","has_data":true' in desk.last_seen()
    assert SECRET not in repr(desk.model.requests) + everything_stored(desk)


def test_a_read_may_interrupt_and_a_write_may_not(desk):
    ran = []

    def ask():
        ran.append(1)
        return interrupt("Which colour?")

    one_action(desk, ask, read_only=True)
    desk.model.add(call("ask"), "Red it is.", call("ask"), "Unsure.")
    [pause] = say(desk.mentor.graph, "Go")["__interrupt__"]
    with pytest.raises(StaleConfirmation):
        resume(desk.mentor.graph, {"0" * 32: "blue"})
    resume(desk.mentor.graph, {pause.id: "red"})
    assert desk.last_seen() == "red"

    ran.clear()
    reply = one_action(desk, ask, requires_confirmation=False).send("Go")
    assert (ran, outcomes(reply), reply.stop_reason) == ([1], [("ask", "unknown")], "answered")


async def test_the_sync_api_works_inside_a_running_loop_with_async_actions(desk):
    loops = []

    async def note():
        loops.append(asyncio.get_running_loop())

    chat = one_action(desk, note)
    for _ in range(2):
        desk.model.add(call("note"), "Done.")
        assert chat.approve(chat.send("Go").pending.id).text == "Done."
    assert loops[0] is loops[1] and not loops[0].is_closed()


def test_a_handoff_beside_a_write_waits_for_it(desk):
    desk.model.add(TO_CASES, [route("coordinator", "and a pizza"), CLOSE], "Closed, but no pizza.")
    reply = desk.chat().approve(desk.chat().send("Close C-1 and order a pizza").pending.id)
    assert (reply.agent, desk.closes()) == ("coordinator", 1)
    assert "Case C-1 closed." in [message.text for message in desk.model.requests[-1].messages]


def test_a_confirmation_may_last_for_good(desk):
    desk.rebuild(limits=Limits(confirmation_ttl=timedelta.max))
    assert desk.pause().expires_at.year == 9999


def test_an_agents_roles_hold_for_an_action_that_it_borrowed(desk, tmp_path):
    ran = []
    (tmp_path / "a.yaml").write_text(
        "{name: A, description: Pays, instructions: Pay, requiredRoles: [Staff], tools: [{kind: function, name: pay}]}"
    )
    desk.rebuild(agents=load_agents(tmp_path), toolbox=[action(lambda: ran.append(1), name="pay", description="Pay")])
    desk.model.add(route("A"), call("pay"), "Not any more.")
    pending = desk.chat(User("u", "Staff")).send("Pay").pending
    assert (outcomes(desk.chat(User("u")).approve(pending.id)), ran) == ([("pay", "refused")], [])


def test_a_person_is_asked_again_when_the_check_words_the_call_otherwise(desk):
    price, charged = [10], []
    chat = one_action(desk, lambda: charged.append(price[0]), name="buy", check=lambda: Confirm(f"Charge {price[0]}"))
    desk.model.add(call("buy"), "Bought.")
    first = chat.send("Buy").pending
    price[0] = 900
    second = chat.approve(first.id).pending
    assert (first.description, second.description, charged) == ("Charge 10", "Charge 900", [])
    chat.approve(second.id)
    assert charged == [900]


def test_an_unknown_call_is_barred_whatever_its_spelling_and_defaults(desk):
    def pay(amount: Decimal):
        raise OSError

    def log(at: Annotated[datetime, Field(default_factory=datetime.now)]):
        raise OSError

    for function, steps in [(pay, [call("pay", amount="10"), call("pay", amount="10.00")]), (log, [call("log")] * 2)]:
        desk.model.add(*steps, "Unsure.")
        reply = one_action(desk, function, requires_confirmation=False).send("Go")
        assert [made.outcome for made in reply.calls] == ["unknown", "refused"]


def test_a_cancelled_task_inside_a_write_leaves_it_unknown(desk, do):
    async def pay():
        task = asyncio.create_task(asyncio.sleep(9))
        task.cancel()
        await task

    desk.model.add(call("pay"), "Unsure.")
    assert outcomes(do(one_action(desk, pay, requires_confirmation=False).send, "Go")) == [("pay", "unknown")]


def test_an_async_action_may_make_a_sync_call_that_runs_another(desk):
    async def inner():
        return "inside"

    async def outer():
        return desk.chat(thread_id="other").send("Go").text

    desk.rebuild(actions=[action(function, description="An action", read_only=True) for function in (inner, outer)])
    desk.model.add(call("outer"), call("inner"), "Inner done.", "Outer done.")
    assert (desk.chat().send("Go").text, desk.last_seen()) == ("Outer done.", "Inner done.")


def test_a_failing_prompt_context_never_hides_a_finished_write(desk):
    pending = desk.pause()
    desk.rebuild(prompt_context=lambda user: 1 / 0)
    with pytest.raises(ModelError, match="prompt_context") as raised:
        desk.chat().approve(pending.id)
    assert outcomes(raised.value) == [("close_case", "done")]
