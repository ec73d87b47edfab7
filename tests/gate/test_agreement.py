"""What a person is shown, what runs and what is recorded are the same thing."""

import asyncio
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any
from unittest import mock

import pytest
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel
from support.library import LEE, ended, renew
from support.refunds import eventually, pass_time
from support.sql import connect, everything

from mentorgraph import (
    ActionError,
    CallContext,
    Confirm,
    InvalidInput,
    Limits,
    Mentor,
    StaleConfirmation,
    User,
    action,
    per_call,
)
from mentorgraph.testing import Recording, ScriptedModel, call, replay


def tag(book):
    return call("tag", book=book)


def test_a_write_that_is_done_is_not_asked_for_or_run_again(library, do):
    pending = library.say(renew("B-27"), renew("B-27"), renew("B-40"), "Both renewed.").pending
    reply = do(library.chat.approve, pending.id)
    assert (ended(reply), reply.pending.args) == ([("B-27", "done"), ("B-27", "refused")], {"book": "B-40"})
    assert "already done" in library.last_seen() and not reply.pending.repeats
    do(library.chat.approve, reply.pending.id)
    assert library.ran == ["B-27", "B-40"]
    assert library.say(renew("B-27"), text="And once more").pending.repeats is False


def test_a_repeat_is_known_however_it_is_spelt(library):
    ran = []
    library.rebuild(
        actions=[action(lambda: ran.append(1), name="ping", description="Ping", requires_confirmation=False)]
    )
    assert [c.cause for c in library.say([call("ping"), call("ping")], "Done.").calls] == [None, "already_done"]

    @action(requires_confirmation=False)
    def pay(amount: float, note: str = "none") -> None:
        """Pay."""
        ran.append(amount)

    library.rebuild(actions=[pay])
    library.say(call("pay", amount=5), call("pay", amount="5.0", note="none"), call("pay", amount=6), "Done.")
    assert ran == [1, 5, 6]


@pytest.mark.parametrize("has_model", [True, False])
@pytest.mark.parametrize(
    ("first", "second"), [({"phone": "1"}, {"phone": "1", "name": None}), ({"flag": 1}, {"flag": True})]
)
def test_calls_with_different_effects_are_no_repeats_and_share_no_key(library, has_model, first, second):
    class Patch(BaseModel):
        phone: str | None = None
        name: str | None = None
        flag: Any = None

    def update(patch: Patch) -> None:
        """Change a member."""
        library.ran.append(patch.model_dump(exclude_unset=True))

    schema = {"type": "object", "properties": {"phone": {}, "name": {}, "flag": {}}}
    flat = StructuredTool(
        name="update", description="Change", args_schema=schema, func=lambda **patch: update(Patch(**patch))
    )
    library.rebuild(actions=[action(update if has_model else flat, requires_confirmation=False)])
    one, other = ({"patch": patch} if has_model else patch for patch in (first, second))
    library.say([call("update", **one), call("update", **other)], "Very well.")
    assert repr(library.ran) == repr([first, second])
    library.mentor.run(LEE, "update", one, key="k")
    with pytest.raises(InvalidInput, match="another call"):
        library.mentor.run(LEE, "update", other, key="k")


def test_a_repeat_after_another_write_asks_and_says_so(library):
    pending = library.say(tag("A"), tag("B"), tag("A"), "Done.").pending
    assert (pending.repeats, library.ran) == (True, ["tagged A", "tagged B"])
    assert pending.warnings == ["The same change has already been made for this request."]
    library.chat.approve(pending.id)
    assert library.ran == ["tagged A", "tagged B", "tagged A"]


@pytest.mark.parametrize(
    ("step", "account"),
    [(tag("A"), "tag (book: A) is done."), (call("find", book="A"), "Nothing was changed. Please try again.")],
)
def test_a_model_that_keeps_repeating_a_call_ends_the_turn_with_an_account(library, step, account):
    reply = library.say(*[step] * 49)
    assert (reply.stop_reason, reply.usage.model_calls, len(library.ran)) == ("limit", 4, step["name"] == "tag")
    assert reply.text == f"I stopped, as this request took too many steps. {account}"


def test_a_read_after_each_of_many_writes_is_no_repeat(library):
    steps = [step for book in "ABCDEF" for step in (tag(book), call("find", book="X"))]
    assert library.say(*steps, "Done.").stop_reason == "answered"


@pytest.mark.slow
@pytest.mark.parametrize("args", [None, {"book": "A"}, {"book": "B"}])
def test_a_person_is_asked_again_once_what_they_were_shown_has_changed(library, do, args):
    first = library.say(renew("A"), "Renewed.").pending
    library.fee = 999
    again = do(library.chat.approve, first.id, args).pending
    book = (args or first.args)["book"]
    assert (library.ran, again.description) == ([], f"Renew {book} for 999")
    assert again.warnings == ["This has changed since you were last asked."]
    assert do(library.chat.approve, again.id).text == "Renewed."
    assert (library.ran, library.mentor.audit()[0].description) == ([book], again.description)
    assert replay(Recording.from_thread(library.mentor, "t"), library.mentor).ok


def test_an_edit_runs_at_once_while_what_was_shown_still_holds(library):
    library.chat.approve(library.say(renew("A"), "Renewed.").pending.id, {"book": "B"})
    [record] = library.mentor.audit()
    assert (library.ran, record.description, record.original_args) == (["B"], "Renew A for 10", {"book": "A"})


def test_a_changed_preview_is_asked_for_again(library):
    stock = {"left": 5}
    preview = lambda: Confirm("Lend", before=stock, after={"left": stock["left"] - 1})  # noqa: E731
    library.rebuild(actions=[action(lambda: None, name="lend", description="Lend", check=preview)])
    first = library.say(call("lend")).pending
    stock["left"] = 2
    again = library.chat.approve(first.id).pending
    assert [(one.before, one.after) for one in (first, again)] == [({"left": n}, {"left": n - 1}) for n in (5, 2)]


def test_a_deploy_that_rewords_an_action_has_it_asked_for_again(stored_library):
    library = stored_library
    first = library.say(call("add_book", book="A"), "Added.").pending
    library.rebuild(actions=[action(library.actions[1], description="Buy a book, and bill the reader.")])
    assert library.mentor.audit()[0].description == "Put a book in the catalogue."
    again = library.chat.approve(first.id).pending
    assert (library.ran, again.description) == ([], "Buy a book, and bill the reader.")


def test_checks_add_up(library):
    seen = []

    def kill_switch(context: CallContext):
        seen.append(context.action)
        if len(seen) > 4:
            raise ActionError("Payments are paused.")

    also = lambda: Confirm("Needs a manager too", approver_roles=["Managers"])  # noqa: E731
    library.rebuild(actions=[action(library.actions[2], check=also)], check=kill_switch)
    pending = library.say(call("waive", amount=5), "Waived.").pending
    assert (pending.approver_roles, pending.description) == ({"Finance", "Managers"}, "Needs a manager too")
    assert library.mentor.approvals(User("fay", {"Finance"}, tenant="town")) == []
    assert library.mentor.approve(User("bo", {"Finance", "Managers"}, tenant="town"), pending.id) == "done"
    assert seen == ["waive"] * 2


@pytest.mark.parametrize(("error", "outcome"), [(ActionError("No."), "failed"), (OSError("secret"), "unknown")])
def test_a_returned_exception_counts_as_raised(library, error, outcome):
    library.rebuild(actions=[action(lambda: error, name="pay", description="Pay", requires_confirmation=False)])
    assert ended(library.say(call("pay"), "Sorry.")) == [(outcome,)] and "secret" not in library.last_seen()


def test_the_databases_clock_decides_what_has_expired(stored_library):
    library, real = stored_library, time.time
    pending = library.say(renew("A"), "Too late.").pending
    pass_time(library.database, hours=72, seconds=5)
    with mock.patch("time.time", lambda: real() - 60):
        for approve in (library.chat.approve, lambda id: library.mentor.approve(LEE, id)):
            with pytest.raises(StaleConfirmation, match="expired"):
                approve(pending.id)
        assert library.chat.pending is None and library.audit() == [("A", "expired")]


class SlowPayment:
    def __init__(self, library, **options):
        self.started, self.may_end, self.paid = threading.Event(), threading.Event(), []

        def pay() -> str:
            self.started.set()
            assert self.may_end.wait(30)
            self.paid.append(1)
            return "Paid by Lee Loans."

        library.rebuild(actions=[action(pay, description="Pay")], **options)
        self.pending = library.say(call("pay")).pending

    async def cancel_while_it_runs(self, library):
        task = asyncio.create_task(library.chat.aapprove(self.pending.id))
        await asyncio.to_thread(self.started.wait)
        task.cancel()
        await asyncio.wait([task])


def test_a_write_outlives_its_event_loop_reads_running_and_is_never_paid_twice(stored_library):
    library, payment = stored_library, SlowPayment(stored_library)
    asyncio.run(payment.cancel_while_it_runs(library))
    assert library.audit() == [("running",)]
    with pytest.raises(InvalidInput, match="is running"):
        library.mentor.resolve(payment.pending.call_id, "failed", by=LEE)
    reply = library.say(call("pay"), "Wait.", text="Pay it, I said")
    assert (ended(reply), reply.pending) == ([("running",), ("refused",)], None)
    assert reply.notices[0] == "pay is still running."
    payment.may_end.set()
    eventually(lambda: library.audit()[0] == ("done",))
    assert (ended(library.say("It is paid.")), payment.paid) == ([("done",)], [1])


def test_a_late_outcome_overrules_an_operator_who_took_the_worker_for_dead(stored_library):
    library, payment = stored_library, SlowPayment(stored_library)
    asyncio.run(payment.cancel_while_it_runs(library))

    def resolved():
        with connect(library.database) as connection, suppress(InvalidInput):
            connection.execute("UPDATE mentorgraph_calls SET running_until = 0")
            return library.mentor.resolve(payment.pending.call_id, "failed", by=LEE)

    eventually(resolved)
    assert ended(library.say("It failed.")) == [("failed",)]
    payment.may_end.set()
    eventually(lambda: library.audit() == [("done",)])
    assert ended(library.say("It is paid after all.")) == [("done",)]


def test_a_late_outcome_brings_back_nothing_that_was_erased(stored_library):
    library, payment = stored_library, SlowPayment(stored_library)
    asyncio.run(payment.cancel_while_it_runs(library))
    library.mentor.erase_user(LEE)
    payment.may_end.set()
    eventually(lambda: library.audit() == [("done",)])
    assert "Lee Loans" not in everything(library.database) and library.mentor.audit()[0].requester.id == "[erased]"


async def test_a_write_whose_services_came_too_late_never_starts(library):
    class Connection:
        pass

    connected, ran = threading.Event(), []

    @action(requires_confirmation=False, timeout=timedelta(seconds=0.05))
    def pay(connection: Connection) -> None:
        """Pay."""
        ran.append(1)

    def connect():
        yield connected.wait(30) and Connection()

    library.rebuild(actions=[pay], services={Connection: per_call(connect)})
    library.model.add(call("pay"), "It failed.")
    assert ended(await library.chat.asend("Pay")) == [("failed",)]
    connected.set()
    await asyncio.sleep(0.1)
    assert (ran, library.audit()) == ([], [("failed",)])


@pytest.mark.slow
def test_ctrl_c_under_asyncio_run_still_stores_the_outcome(tmp_path):
    program = f"""
import asyncio, os, time
from mentorgraph import Mentor, User, action
from mentorgraph.testing import ScriptedModel, call

@action(requires_confirmation=False)
def pay() -> None:
    "Pay."
    os.kill(os.getpid(), {signal.SIGINT:d})
    time.sleep(0.5)

import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
mentor = Mentor(ScriptedModel([call("pay")]), actions=[pay], database={str(tmp_path / "app.db")!r})
asyncio.run(mentor.chat(User("lee")).asend("Pay"))
"""
    assert "KeyboardInterrupt" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    with Mentor(ScriptedModel(), database=tmp_path / "app.db") as mentor:
        assert [record.outcome for record in mentor.audit()] == ["done"]


def test_erasing_works_on_a_checkpointer_that_is_only_async(library, do):
    class AsyncOnly(InMemorySaver):
        def delete_thread(self, thread_id):
            raise NotImplementedError

        async def adelete_thread(self, thread_id):
            InMemorySaver.delete_thread(self, thread_id)

    saver = AsyncOnly()
    library.rebuild(checkpointer=saver)
    library.say("Hello.")
    do(library.mentor.erase_user, LEE)
    assert list(saver.list(None)) == [] and library.mentor.threads(LEE) == []


def test_a_deleted_threads_calls_do_not_count_against_the_next_user_of_its_ids(library):
    for _ in range(2):
        library.model.add(tag("A"), "Tagged.")
        list(library.chat.stream("Tag A", message_id="m1"))
        library.mentor.delete_thread("t")
    assert library.ran == ["tagged A"] * 2


@pytest.mark.slow
def test_a_turn_stops_at_its_limit_of_calls_and_says_what_ran(library):
    library.rebuild(limits=Limits(calls=12))
    reply = library.say([tag(str(number)) for number in range(2_000)])
    assert (reply.stop_reason, len(library.ran), len(reply.calls), len(library.audit())) == ("limit", 12, 12, 12)
    assert "tag (book: 9) is done. 2 more calls of tag are done." in reply.text and "try again" not in reply.text
    assert library.say([tag(str(number)) for number in range(12)], "Done.").stop_reason == "answered"


def test_huge_arguments_and_results_are_not_stored(stored_library):
    library, huge = stored_library, "x" * 3_000_000
    big = action(lambda: huge, name="export", description="Export", requires_confirmation=False)
    library.rebuild(actions=[*library.actions, big])
    reply = library.say([tag(huge), call("export")], renew("A"))
    assert ended(reply) == [("invalid",), ("done",)] and "2,950,000 more characters" in library.last_seen()
    assert "longer than 1,000,000" in library.model.requests[-1].messages[-2].text
    with pytest.raises(InvalidInput, match="over 1,000,000"):
        library.chat.approve(reply.pending.id, {"book": huge})
    with pytest.raises(InvalidInput, match="over 1,000,000"):
        library.mentor.run(LEE, "tag", {"book": huge})
    assert len(everything(library.database)) < 200_000
