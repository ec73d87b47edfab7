"""Workers that are killed, stalled, interrupted or forked, as real processes."""

import asyncio
import itertools
import os
import signal
import threading
import time

import pytest
import soak
from bank import FAY, SAM, Payments, build, clerk
from support import workers
from support.desk import outcomes
from support.workers import LEASE_SECONDS, approve, needs_signals, once_free, send

from mentorgraph import InvalidInput, StaleConfirmation, StorageError, ThreadBusy
from mentorgraph.storage import leases

site = workers.site

pytestmark = [pytest.mark.slow, needs_signals]


def said(chat):
    return [message.text for message in chat.history() if message.type == "human"]


def test_a_dead_workers_lease_is_shorter_than_15_seconds():
    assert leases.LEASE_SECONDS < 15


@pytest.mark.parametrize(
    ("moment", "outcome", "told", "writes"),
    [
        ("before the write", "unknown", "Outcome unknown", []),
        ("after the write", "unknown", "Outcome unknown", ["x"]),
        ("at the reply", "done", "Paid x.", ["x"]),
    ],
)
def test_the_next_run_reports_a_killed_workers_write_and_keeps_its_message(site, moment, outcome, told, writes):
    site.start(send, "tip x", at=moment).wait_for_death()
    assert outcomes(once_free(site.chat().send, "Hello?")) == [("tip", outcome)]
    assert told in site.seen() and said(site.chat()) == ["tip x", "Hello?"]
    assert site.chat().send("And now?").calls == []
    assert site.payments.references() == writes and site.outcomes() == [outcome]


def test_an_unknown_write_is_not_repeated_by_the_approval_or_the_model(site, do):
    pending = site.chat().send("pay x").pending
    site.start(approve, pending.id, at="after the write").wait_for_death()
    with pytest.raises(StaleConfirmation):
        once_free(do, site.chat().approve, pending.id)
    assert outcomes(do(site.chat().send, "pay x")) == [("pay", "unknown"), ("pay", "refused")]
    assert site.payments.references() == ["x"]


def test_an_operator_finds_and_settles_a_dead_workers_write_before_anyone_returns(site):
    site.start(send, "tip x", at="after the write").wait_for_death()
    time.sleep(LEASE_SECONDS)
    [record] = site.mentor.audit(outcome="unknown")
    assert site.payments.made() == [("x", record.id)]
    site.mentor.resolve(record.id, "done", by=FAY)
    assert outcomes(site.chat().send("Hello?")) == [("tip", "done")]
    assert "did take effect" in site.seen()


def ask_and_approve(mentor, order):
    pending = mentor.chat(SAM, order).send(order).pending
    return mentor.approve(FAY if pending.approver_roles else SAM, pending.id)


@pytest.mark.parametrize(("database", "action"), [("sqlite", "pay"), ("postgres", "refund")], indirect=["database"])
def test_a_kill_before_any_use_of_the_database_loses_and_repeats_nothing(site, action):
    orders = []
    for use in itertools.count():
        orders.append(f"{action} r{use}")
        if (heard := site.start(ask_and_approve, orders[-1], at=use).hear()) != "signalled":
            break
    assert heard == "done" and len(orders) > 10
    for order in orders:
        chat, reference = site.chat(order), order.split()[1]
        if pending := chat.pending:
            assert once_free(site.mentor.approve, FAY if pending.approver_roles else SAM, pending.id) == "done"
        assert once_free(chat.send, "Hello?").text == "Hello."
        writes = site.payments.references().count(reference)
        assert writes <= soak.told_writes(site.mentor, order)[reference] <= 1
        if writes:
            assert said(chat) == [order, "Hello?"]
            assert site.outcomes(thread_id=order) in (["done"], ["unknown"])


def test_a_live_worker_keeps_its_thread_for_longer_than_a_lease(site, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1)

    def slowly(moment):
        for _ in range(10 * (moment == "before the write")):
            time.sleep(0.2)
            with pytest.raises(ThreadBusy):
                site.chat().send("Hello?")
            assert site.outcomes() == ["running"]

    with build(site.database, Payments(site.payments.path, slowly)) as mentor:
        assert send(mentor, "tip x") == "Paid x."


@pytest.mark.parametrize(
    ("moment", "writes", "recorded"),
    [("at the request", [], []), ("before the write", ["x"], ["done"]), ("at the reply", ["x"], ["done"])],
)
def test_a_stalled_worker_that_lost_its_thread_claims_nothing_and_stores_only_its_writes_outcome(
    site, moment, writes, recorded
):
    site.chat().send("Hi")
    worker = site.start(send, "tip x", at=moment, signal=signal.SIGSTOP, lease=1)
    assert worker.hear() == "signalled"
    once_free(site.chat().send, "Hello?")
    before = stored(site)
    os.kill(worker.process.pid, signal.SIGCONT)
    assert isinstance(worker.hear(), ThreadBusy)
    assert stored(site)[0] == before[0]
    assert (site.payments.references(), site.outcomes()) == (writes, recorded)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_worker_that_stalls_while_storing_a_checkpoint_stores_nothing(site):
    site.chat().send("Hi")
    worker = site.start(send, "tip x", at="in a checkpoint", signal=signal.SIGSTOP)
    assert worker.hear() == "signalled"
    assert outcomes(once_free(site.chat().send, "Hello?")) == [("tip", "done")]
    before = stored(site)
    os.kill(worker.process.pid, signal.SIGCONT)
    assert isinstance(worker.hear(), StorageError | ThreadBusy)
    assert stored(site) == before


def stored(site):
    return list(site.mentor.graph.checkpointer.list({"configurable": {"thread_id": "t"}})), site.mentor.audit()


@pytest.mark.parametrize(("moment", "calls"), [("at the request", []), ("after the write", [("tip", "unknown")])])
def test_ctrl_c_frees_the_thread_at_once(site, moment, calls):
    worker = site.start(send, "tip x", at=moment, signal=signal.SIGINT, lease=600)
    assert worker.hear() == "signalled"
    assert isinstance(worker.hear(), KeyboardInterrupt)
    assert outcomes(site.chat().send("Hello?")) == calls


async def test_cancelling_a_model_call_frees_the_thread_at_once(site):
    async with build(site.database, site.payments, clerk(seconds=600)) as slow:
        for seconds in (0, 0.001, 0.005, 0.1):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(slow.chat(SAM, "t").asend("tip x"), seconds)
            assert (await site.chat().asend("Hello?")).text == "Hello."


async def test_a_cancelled_runs_write_frees_the_thread_and_is_recorded_when_it_ends(site):
    started, finish = threading.Event(), threading.Event()
    payments = Payments(site.payments.path, lambda moment: started.set() or finish.wait(30))
    async with build(site.database, payments, clerk()) as slow:
        task = asyncio.create_task(slow.chat(SAM, "t").asend("tip x"))
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.wait([task])
        assert outcomes(await site.chat().asend("Hello?")) == [("tip", "running")]
        [running] = site.mentor.audit(outcome="running")
        with pytest.raises(InvalidInput, match="is running"):
            site.mentor.resolve(running.id, "failed", by=SAM)
        assert outcomes(await site.chat().asend("tip x")) == [("tip", "running"), ("tip", "refused")]
        finish.set()
    assert outcomes(await site.chat().asend("And now?")) == [("tip", "done")]
    assert site.payments.references() == ["x"]


def fork_and_share(mentor):
    def work(name):
        for number in range(3):
            send(mentor, f"tip {name}{number}", name)

    work("parent")
    children = [os.fork() or (work(name), mentor.close(), os._exit(0)) for name in ("left", "right")]
    work("meanwhile")
    statuses = [os.waitpid(child, 0)[1] for child in children]
    work("after")
    return statuses


def test_a_mentor_built_before_a_fork_serves_parent_and_children(site):
    assert site.start(fork_and_share, lease=60).hear() == [0, 0]
    assert site.outcomes() == ["done"] * 15


def test_a_short_soak_finds_no_fault(database, tmp_path):
    counts = soak.soak(database, tmp_path, kills=6, seed=1)
    assert {fault: counts[fault] for fault in soak.FAULTS} == dict.fromkeys(soak.FAULTS, 0)
    assert counts["writes"] >= counts["threads"]
