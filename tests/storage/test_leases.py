"""Leases that lapse on purpose, heartbeats of running writes, and the database's clock."""

import time
from contextlib import closing

import pytest

from mentorgraph import ThreadBusy
from mentorgraph.storage.leases import Lease, Leases
from mentorgraph.storage.opening import open_database


@pytest.fixture
def leases(database):
    with closing(open_database(database)) as opened:
        yield Leases(opened)


def acquire(leases):
    lease = Lease(leases, "t")
    with leases.database.connect(transaction=True) as execute:
        lease.acquire(execute, ("", "sam"), "", is_use=True)
    return lease


def eventually(condition, seconds=2.5):
    """The default ends before the first ordinary renewal."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def lease_until(leases):
    return leases.database.run("SELECT lease_until FROM mentorgraph_threads")[0][0]


def test_a_lease_tells_the_time_of_the_database_not_of_the_worker(leases, monkeypatch):
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() - 60)
    lease = acquire(leases)
    assert leases.database.time() == pytest.approx(real_time(), abs=5)
    leases.database.close()
    assert lease.now() == pytest.approx(real_time(), abs=5)


def test_a_block_within_its_time_keeps_the_thread(leases):
    lease = acquire(leases)
    with lease.lapsing_after(0.05):
        pass
    with lease.lapsing_after(60), pytest.raises(ThreadBusy):
        time.sleep(0.1)
        acquire(leases)


def test_an_overdue_block_lets_another_run_take_the_thread(leases):
    lease = acquire(leases)
    with lease.lapsing_after(60), lease.lapsing_after(0.02):
        eventually(lambda: lease_until(leases) == 0)
        other = acquire(leases)
    with pytest.raises(ThreadBusy):
        lease.verify()
    other.verify()


def test_an_overdue_run_carries_on_if_nobody_took_its_thread(leases):
    lease = acquire(leases)
    with lease.lapsing_after(0.02):
        eventually(lambda: lease_until(leases) == 0)
    eventually(lambda: lease_until(leases) > lease.now())
    lease.verify()


@pytest.mark.slow
def test_a_heartbeat_renews_only_a_running_call_and_only_until_it_stops(leases, monkeypatch):
    def stored(call_id):
        return leases.database.run("SELECT running_until, version FROM mentorgraph_calls WHERE id = ?", call_id)[0]

    monkeypatch.setattr("mentorgraph.storage.leases.LEASE_SECONDS", 0.2)
    for status in ("running", "unknown"):
        leases.database.run(
            "INSERT INTO mentorgraph_calls (id, status, thread_id, tenant, requester, action, created_at, version, "
            "reported, details) VALUES (?, ?, 't', '', '', 'pay', 0, 1, 0, '{}')",
            *(status, status),
        )
    running, settled = leases.heartbeat("running"), leases.heartbeat("unknown")
    eventually(lambda: running.is_fresh and not settled.is_fresh)
    eventually(lambda: stored("running")[0] > leases.database.time())
    assert stored("running")[1] == 1 and stored("unknown") == (0, 1)
    running.stop()
    settled.stop()
    eventually(lambda: stored("running")[0] < leases.database.time() and not running.is_fresh)
