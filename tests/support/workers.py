"""Real worker processes on the bank app, which stop themselves at a chosen moment."""

import itertools
import os
import signal
import time
from contextlib import nullcontext
from unittest import mock

import bank
import pytest
from bank import SAM, Payments, build

from mentorgraph import MentorError, ThreadBusy

LEASE_SECONDS = 0.3

needs_signals = pytest.mark.skipif(os.name != "posix", reason="stops processes with POSIX signals")


class Site:
    """A database, its payments and this process's `Mentor`."""

    def __init__(self, database, folder):
        self.database, self.payments = database, Payments(folder / "payments")
        self._workers = []
        self.model = bank.clerk()
        self.mentor = build(database, self.payments, self.model)

    def chat(self, thread_id="t"):
        return self.mentor.chat(SAM, thread_id)

    def start(self, job, *args, at=None, signal=None, lease=LEASE_SECONDS):
        """Run `job(mentor, *args)` in a process that is killed, or gets `signal`, at a moment or its nth use of SQL."""
        context = bank.processes()
        reader, writer = context.Pipe(duplex=False)
        options = (self.database, self.payments.path, writer, at, signal, lease, job, args)
        self._workers.append(Worker(context.Process(target=_work, args=options, daemon=True), reader))
        writer.close()
        return self._workers[-1]

    def seen(self):
        return "\n".join(message.text for message in self.model.requests[-1].messages)

    def outcomes(self, **filters):
        return [record.outcome for record in self.mentor.audit(**filters)]

    def close(self):
        for worker in self._workers:
            worker.process.kill()
        self.mentor.close()


class Worker:
    def __init__(self, process, reader):
        self.process, self._reader = process, reader
        process.start()

    def hear(self):
        """The word "signalled", or at last what the job gave or raised. None if the process has died."""
        assert self._reader.poll(60)
        try:
            return self._reader.recv()
        except EOFError:
            return None

    def wait_for_death(self):
        assert self.hear() == "signalled"
        self.process.join()


def _work(database, payments, writer, at, number, lease, job, args):
    from langgraph.checkpoint.postgres import PostgresSaver

    from mentorgraph.storage import postgres

    def reach(moment):
        nonlocal at
        if moment == at:
            at = None
            writer.send("signalled")
            # Not in the midst of a lease's renewal, as a paused transaction would lock all of SQLite.
            with getattr(mentor._database, "_lock", nullcontext()):
                os.kill(os.getpid(), number or signal.SIGKILL)
            if number == signal.SIGINT:
                time.sleep(60)

    def reaching(moments, function):
        return lambda *args: reach(next(moments)) or function(*args)

    bank.shorten_leases(lease)
    postgres.STALL_SECONDS = 1
    signal.signal(signal.SIGINT, signal.default_int_handler)
    PostgresSaver.put = reaching(itertools.repeat("in a checkpoint"), PostgresSaver.put)
    mentor = build(database, Payments(payments, reach))
    with mock.patch.object(mentor._database, "_errors", reaching(itertools.count(), mentor._database._errors)):
        try:
            writer.send(job(mentor, *args))
        except (MentorError, KeyboardInterrupt) as error:
            writer.send(error)


def send(mentor, text, thread_id="t"):
    return mentor.chat(SAM, thread_id).send(text).text


def approve(mentor, id, thread_id="t"):
    return mentor.chat(SAM, thread_id).approve(id).text


def once_free(attempt, *args):
    deadline = time.monotonic() + 30
    while True:
        try:
            return attempt(*args)
        except ThreadBusy:
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture
def site(database, tmp_path):
    site = Site(database, tmp_path)
    yield site
    site.close()
