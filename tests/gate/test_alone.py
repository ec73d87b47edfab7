"""The gate by itself: no graph, no transcript and no model."""

import pytest
from support.library import FAY, LEE

from mentorgraph import AccessDenied, ApprovalPending, ThreadBusy
from mentorgraph.concurrency.drivers import SYNC, complete
from mentorgraph.gate.decisions import from_ids
from mentorgraph.gate.gate import Gate
from mentorgraph.storage.records import CallRecord


class Runs:
    """Each step is a run of its own, as it would be across requests."""

    def __init__(self, library):
        self.policy = library.mentor._app.policy

    def run(self, step):
        gate = Gate(self.policy, SYNC, LEE, "t")
        complete(gate.open())
        try:
            return complete(step(gate))
        finally:
            complete(gate.close())

    def propose(self, message, *calls, turn="turn 1"):
        place = {"thread_id": "t", "agent": "coordinator", "requester": LEE, "message_key": message, "turn_id": turn}
        records = [
            CallRecord(id=f"{message}-{index}", index=index, action=name, args=args, given_args=args, **place)
            for index, (name, args) in enumerate(calls)
        ]
        return self.run(lambda gate: gate.propose(records))

    def decide(self, by=LEE, **ids):
        return self.run(lambda gate: gate.decide(from_ids(by, **ids)))


RENEW, TAG = ("renew", {"book": "A"}), ("tag", {"book": "A"})


@pytest.fixture
def runs(library):
    return Runs(library)


def test_propose_decide_resume(runs, library):
    [asked] = runs.propose("m1", RENEW)
    [approved] = runs.decide(approve=asked.confirmation_id)
    assert (asked.status, approved.status, library.ran) == ("pending", "approved", [])
    for stale_copy in (approved, asked, approved):
        assert runs.run(lambda gate, call=stale_copy: gate.resume(call)).status == "done"
    assert library.ran == ["A"]


def test_a_declined_call_is_not_asked_for_again_until_the_next_turn(runs):
    runs.decide(reject=runs.propose("m1", RENEW)[0].confirmation_id)
    assert [(call.status, call.cause) for call in runs.propose("m2", RENEW)] == [("refused", "repeat")]
    assert runs.propose("m3", RENEW, turn="turn 2")[0].status == "pending"


def test_a_batch_stops_at_its_first_question_and_only_one_batch_waits(runs, library):
    assert [call.status for call in runs.propose("m1", TAG, RENEW, ("renew", {"book": "B"}))] == ["done", "pending"]
    runs.propose("m2", ("renew", {"book": "C"}))
    assert library.audit() == [("A", "done"), ("A", "rejected"), ("B", "rejected"), ("C", "pending")]


def test_only_a_second_persons_approval_outlasts_its_run(runs, library):
    [own] = runs.decide(approve=runs.propose("m1", RENEW)[0].confirmation_id)
    assert runs.run(lambda gate: gate.leave_behind([own], "turn 2"))[0].cause == "set_aside"

    [asked] = runs.propose("m2", ("waive", {"amount": 5}), turn="turn 2")
    with pytest.raises(AccessDenied):
        runs.decide(approve=asked.confirmation_id)
    gate = Gate(runs.policy, SYNC, LEE, "t")
    complete(gate.open())
    with pytest.raises(ApprovalPending):
        gate.refuse_message_while_awaiting()
    with pytest.raises(ThreadBusy):
        runs.decide(FAY, approve=asked.confirmation_id)
    complete(gate.close())
    [second] = runs.decide(FAY, approve=asked.confirmation_id)
    assert (runs.run(lambda gate: gate.leave_behind([second], "turn 3"))[0].status, library.ran) == ("done", [5])
