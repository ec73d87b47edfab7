"""The calls of one model message wait together, and every promise holds for each of them."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from support.desk import APPROVE, REJECT, resume, say
from support.library import FAY, LEE, MAX, ended, ids, renew, waive
from support.refunds import eventually, pass_time
from support.sql import connect

from mentorgraph import AccessDenied, ActionError, ApprovalPending, InvalidInput, StaleConfirmation, ThreadBusy, action
from mentorgraph.testing import Recording, call, replay

BOOKS = [f"B-{number}" for number in range(30)]
THREE = [renew("A"), renew("B"), renew("C")]


@pytest.mark.slow
def test_thirty_writes_take_one_decision_and_no_model_call_between_them(stored_library, do):
    library = stored_library
    pending = library.say([*map(renew, BOOKS)], "All renewed.").pending
    assert [one.args["book"] for one in pending.batch] == BOOKS and len(set(ids(pending))) == 30
    assert ids(library.chat.pending) == ids(pending) and ids(pending.batch[28]) == ids(pending)[28:]
    reply = do(library.chat.approve, ids(pending))
    assert (library.ran, reply.usage.model_calls, reply.notices) == (BOOKS, 1, [])
    assert library.audit() == ended(reply) == [(book, "done") for book in BOOKS]
    assert {(r.description, r.decided_by, repr(r.before), repr(r.after)) for r in library.mentor.audit(limit=1)} == {
        ("Renew B-0 for 10", LEE, "{'due': 'May'}", "{'due': 'June'}")
    }


def test_a_single_id_decides_one_call(library, do):
    first = library.say(THREE, "Done.").pending
    second = do(library.chat.approve, first.id).pending
    assert (library.ran, ids(second)) == (["A"], ids(first)[1:])
    third = do(library.chat.reject, second.id).pending
    assert (third.id, third.warnings) == (ids(first)[2], [])


def test_one_request_approves_edits_and_rejects(library, do):
    a, b, c = ids(library.say(THREE, "Done.").pending)
    reply = do(library.chat.approve, [a, c], {c: {"book": "D"}}, reject=[b], reason="Not that one")
    assert ended(reply) == library.audit() == [("A", "done"), ("B", "rejected"), ("D", "done")]
    assert (reply.calls[1].reason, reply.notices) == (
        "Not that one",
        ["renew (book: B) was rejected, and did not run."],
    )


def test_calls_run_in_order_whatever_the_order_of_their_approvals(library):
    a, b, c = ids(library.say(THREE, "Done.").pending)
    assert ids(library.chat.approve([c, b]).pending) == [a] and library.ran == []
    library.chat.approve(a)
    assert library.ran == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("error", "request_for"),
    [
        (StaleConfirmation, lambda a, b, other: {"id": [a, "0" * 32]}),
        (StaleConfirmation, lambda a, b, other: {"id": [a, other]}),
        (AccessDenied, lambda a, b, other: {"id": [a, b]}),
        (InvalidInput, lambda a, b, other: {"id": [a, a]}),
        (InvalidInput, lambda a, b, other: {"id": [a], "reject": [a]}),
        (InvalidInput, lambda a, b, other: {"id": [a], "args": {a: {"book": 1.5}}, "reject": [b]}),
        (InvalidInput, lambda a, b, other: {"id": [a], "args": {"book": "D"}}),
        (InvalidInput, lambda a, b, other: {"id": []}),
    ],
)
def test_a_list_with_one_bad_entry_decides_nothing(library, error, request_for):
    library.model.add(renew("Z"))
    other = library.mentor.chat(LEE, "other").send("Renew Z").pending.id
    a, b = ids(library.say([renew("A"), waive(5)]).pending)
    with pytest.raises(error):
        library.chat.approve(**request_for(a, b, other))
    assert [outcome for *_, outcome in library.audit()] == ["pending"] * 3


def test_after_a_call_that_fails_the_rest_are_asked_for_again(library):
    library.lost = {"B"}
    first = library.say([*THREE, renew("D")], "Done.").pending
    reply = library.chat.approve(ids(first))
    assert (library.ran, [one.args["book"] for one in reply.pending.batch]) == (["A"], ["C", "D"])
    assert not set(ids(reply.pending)) & set(ids(first))
    assert all("earlier call" in one.warnings[0] for one in reply.pending.batch)
    assert library.chat.approve(ids(reply.pending)).notices == ["renew (book: B) failed, and changed nothing."]
    assert library.ran == ["A", "C", "D"]


@pytest.mark.parametrize(("error", "outcome"), [(ActionError("No room."), "failed"), (OSError(), "unknown")])
def test_a_write_that_needed_no_confirmation_and_went_wrong_has_the_rest_asked_for_again(library, error, outcome):
    @action(requires_confirmation=False)
    def back_up(book: str) -> None:
        """Copy a loan."""
        raise error

    library.rebuild(actions=[*library.actions, back_up])
    reply = library.chat.approve(ids(library.say([renew("A"), call("back_up", book="B"), renew("B")], "Done.").pending))
    assert ended(reply) == [("A", "done"), ("B", outcome)] and "earlier call" in reply.pending.warnings[0]
    assert (library.chat.approve(reply.pending.id).text, library.ran) == ("Done.", ["A", "B"])


def test_a_setback_that_an_operator_has_settled_does_not_hide_a_later_one(library):
    library.rebuild(actions=[*library.actions, action(lambda: 1 / 0, name="crash", description="Crash")])
    b, c = ids(library.chat.approve(library.say([call("crash"), renew("B"), waive(5)]).pending.id).pending)
    assert library.mentor.approve(FAY, c) == "approved"
    library.mentor.resolve(library.mentor.audit()[0].id, "done", by=MAX)
    assert "earlier call" in library.chat.reject(b).pending.warnings[0] and library.ran == []


def test_a_change_to_every_call_of_a_batch_takes_one_more_decision_and_not_one_for_each(library):
    first = library.say([*THREE, renew("C")], "Done.").pending
    library.fee = 20
    again = library.chat.approve(ids(first)[:2]).pending
    assert [one.description for one in again.batch] == [f"Renew {book} for 20" for book in "ABC"]
    assert (library.chat.approve(ids(again)).text, library.ran) == ("Done.", ["A", "B", "C"])
    assert replay(Recording.from_thread(library.mentor, "t"), library.mentor).ok


def test_an_inbox_request_may_only_reject(library):
    pending = library.say(waive(5), "Very well.").pending
    assert (library.mentor.approve(FAY, None, reject=pending.id), library.audit()) == ([], [(5, "rejected")])


def test_a_call_whose_check_needs_an_earlier_one_waits_for_its_turn(library):
    library.unlisted = {"N", "Never"}
    first = library.say([call("add_book", book="N"), renew("N"), renew("Never"), renew("A")], "Done.").pending
    assert [(one.action, one.args["book"]) for one in first.batch] == [("add_book", "N"), ("renew", "A")]
    second = library.chat.approve(ids(first)).pending
    assert [one.args["book"] for one in second.batch] == ["N"]
    assert ended(library.chat.approve(second.id)) == [("N", "done"), ("Never", "refused"), ("A", "done")]
    assert replay(Recording.from_thread(library.mentor, "t"), library.mentor).ok


def test_a_waiting_call_shows_what_the_calls_before_it_have_made_true(library):
    a, b, _ = ids(library.say(THREE).pending)
    library.fee = 20
    second = library.chat.approve(library.chat.approve(a).pending.id).pending
    assert (second.description, second.id == b, library.ran) == ("Renew B for 20", False, ["A"])


def test_reads_and_unconfirmed_writes_keep_their_place(library):
    message = [call("find", book="A"), renew("A"), call("tag", book="A"), renew("A"), renew("B")]
    reply = library.say(message, "Done.")
    assert (ended(reply), len(reply.pending.batch), library.ran) == ([("A", "done")], 2, [])
    again = library.chat.approve(ids(reply.pending)).pending
    assert (library.ran, again.repeats) == (["A", "tagged A"], True)


def test_each_approver_gets_one_notice_with_their_own_calls(stored_library, do):
    library = stored_library
    pending = library.say([waive(1), waive(500), waive(2), renew("A"), waive(3)], "Done.").pending
    eventually(lambda: len(library.notices) == 2)
    assert [[one.args["amount"] for one in notice.batch] for notice in library.notices] == [[1, 2, 3], [500]]
    [fays], [maxs] = library.mentor.approvals(FAY), library.mentor.approvals(MAX)
    assert (ids(fays), ids(maxs)) == (ids(library.notices[0]), ids(library.notices[1]))
    with pytest.raises(ApprovalPending):
        library.chat.send("Hurry")
    with pytest.raises(AccessDenied):
        do(library.mentor.approve, FAY, [*ids(fays), maxs.id])
    assert do(library.mentor.approve, FAY, ids(fays)) == ["done", "approved", "approved"]
    assert do(library.mentor.approve, MAX, maxs.id) == "done"
    assert library.chat.approve(pending.batch[3].id).text == "Done."
    assert (library.ran, len(library.notices)) == ([1, 500, 2, "A", 3], 2)


def test_a_new_message_sets_aside_reports_and_audits_every_write(stored_library, do):
    library = stored_library
    library.unlisted = {"B-7"}
    library.say([*map(renew, BOOKS), call("tag", book="T"), call("find", book="F")], "Very well.")
    reply = do(library.chat.send, "Never mind")
    expected = [(book, "rejected") for book in [*BOOKS, "T"]]
    assert (ended(reply), sorted(library.audit()), library.ran) == (expected, sorted(expected), [])
    assert len(reply.notices) == 31


def test_an_approval_behind_a_call_that_is_set_aside_does_not_run(library):
    own, second = ids(library.say([renew("A"), waive(5)], "Very well.").pending)
    assert library.mentor.approve(FAY, second) == "approved"
    assert (ended(library.chat.send("Never mind")), library.ran) == ([("A", "rejected"), (5, "rejected")], [])
    with pytest.raises(StaleConfirmation):
        library.chat.approve(own)


def test_a_batch_expires_whole(stored_library):
    library = stored_library
    pending = library.say(THREE, "Too late.").pending
    pass_time(library.database, hours=73)
    with pytest.raises(StaleConfirmation, match="expired"):
        library.chat.approve(ids(pending))
    assert ended(library.chat.send("Well?")) == [(book, "expired") for book in "ABC"]


def test_a_batch_whose_checkpoint_was_lost_is_restored_and_runs(stored_library):
    library = stored_library
    a, b, c = ids(library.say(THREE, "Done.").pending)
    with connect(library.database) as connection:
        for table in ("checkpoints", "checkpoint_writes" if "://" in library.database else "writes"):
            connection.execute(f"DELETE FROM {table}")
    library.rebuild()
    assert ids(library.chat.approve([a, b]).pending) == [c]
    assert (library.chat.approve(c).text, library.ran) == ("Done.", ["A", "B", "C"])


@pytest.mark.parametrize("in_parent", [False, True])
def test_the_graph_takes_one_decision_or_one_for_each_call(library, in_parent):
    graph = library.mentor.graph
    if in_parent:
        builder = StateGraph(MessagesState).add_node("mentor", library.mentor.compile()).add_edge(START, "mentor")
        graph = builder.compile(InMemorySaver())
    library.model.add([*THREE, renew("D")], "Done.")
    [pause] = say(graph, "Renew them", LEE)["__interrupt__"]
    assert [request["args"]["book"] for request in pause.value["action_requests"]] == ["A", "B", "C", "D"]
    assert (len(pause.value["review_configs"]), pause.value["batch"][3]["after"]) == (4, {"due": "June"})
    with pytest.raises(InvalidInput, match="one for each of the 4 calls"):
        resume(graph, {pause.id: {"decisions": [APPROVE] * 2}}, LEE)
    [pause] = resume(graph, {pause.id: {"decisions": [APPROVE]}}, LEE)["__interrupt__"]
    assert library.ran == ["A"]
    edit = {"type": "edit", "edited_action": {"name": "renew", "args": {"book": "E"}}}
    last = resume(graph, {pause.id: {"decisions": [REJECT, edit, APPROVE]}}, LEE)["messages"][-1]
    assert (last.text, library.ran) == ("Done.", ["A", "E", "D"])
    assert last.response_metadata["mentorgraph"]["notices"] == ["renew (book: B) was rejected, and did not run."]


def test_a_batch_replays_with_its_requests_as_they_were_made(library):
    library.lost = {"B"}
    a, b, c, d = ids(library.say([*THREE, renew("D")], "Done.").pending)
    again = library.chat.approve([a, b, c], {a: {"book": "E"}}, reject=[d]).pending
    library.chat.approve(again.id)
    recording = Recording.from_thread(library.mentor, "t")
    assert replay(recording, library.mentor).ok
    library.ran.clear()
    assert replay(recording, library.mentor, real_actions=True).ok and library.ran == ["E", "C"]


def test_the_inbox_is_paged_by_whole_batches(stored_library):
    library = stored_library
    for number in range(3):
        library.model.add([waive(number * 10 + 1), waive(500 + number), waive(number * 10 + 2)])
        library.mentor.chat(LEE, f"t{number}").send("Waive these")
    first = library.mentor.approvals(FAY, limit=2)
    pages = [first, library.mentor.approvals(FAY, after=first[-1].id, limit=2)]
    amounts = [[[one.args["amount"] for one in entry.batch] for entry in page] for page in pages]
    assert amounts == [[[1, 2], [11, 12]], [[21, 22]]]
    assert library.mentor.approvals(LEE) == [] and [t.is_waiting for t in library.mentor.threads(LEE)] == [True] * 3


def three_requests(library):
    """One in a chat, one from `run`, and one in another chat."""
    library.say(waive(1))
    library.mentor.run(LEE, "waive", {"amount": 2})
    library.model.add(waive(3), "That is one.", "That is the other.")
    library.mentor.chat(LEE, "other").send("Waive")
    return [request.id for request in library.mentor.approvals(FAY)]


def test_a_list_over_several_requests_carries_each_on(stored_library, do):
    first, second, third = three_requests(stored_library)
    assert do(stored_library.mentor.approve, FAY, [second, first], reject=[third]) == ["done", "done"]
    assert stored_library.audit() == [(1, "done"), (2, "done"), (3, "rejected")]
    said = [stored_library.mentor.chat(LEE, thread).history()[-1].text for thread in ("t", "other")]
    assert said == ["That is one.", "That is the other."]


@pytest.mark.parametrize("lost", [1, 2])
def test_a_list_over_several_requests_decides_nothing_if_it_loses_a_race_for_one(stored_library, do, lost):
    library, asked = stored_library, three_requests(stored_library)
    rival = [asked[lost]]

    def find_user(id, tenant):  # it is asked after the ids have been checked
        if rival:
            library.mentor.reject(LEE, rival.pop())
        return LEE

    with pytest.raises(StaleConfirmation):
        do(library.build(find_user=find_user).approve, FAY, asked)
    assert (library.ran, len(library.mentor.approvals(FAY))) == ([], 2)


def test_a_list_over_several_requests_decides_nothing_while_one_of_the_threads_is_busy(library):
    asked, ledger = three_requests(library), library.mentor._app.ledger
    ledger.begin(lease := ledger.lease("other"), ("town", "lee"))
    with pytest.raises(ThreadBusy):
        library.mentor.approve(FAY, asked)
    ledger.end(lease)
    assert library.ran == []
    assert library.mentor.approve(FAY, asked) == ["done"] * 3
