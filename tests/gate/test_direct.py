"""`Mentor.run`: the same gate, with no model and no thread."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest
from support.library import FAY, LEE, MAX
from support.refunds import eventually, pass_time
from support.sql import everything

from mentorgraph import (
    AccessDenied,
    InvalidInput,
    LimitReached,
    Limits,
    Member,
    ModelError,
    StaleConfirmation,
    User,
    action,
    agent,
    team,
)
from mentorgraph.events import Call
from mentorgraph.testing import call

A = {"book": "A"}


def test_a_write_waits_in_its_requesters_inbox_and_a_key_runs_it_once(stored_library, do):
    library, mentor = stored_library, stored_library.mentor
    asked = do(mentor.run, LEE, "renew", A, key="request-81")
    assert (asked.status, asked.pending.description, library.ran) == ("pending", "Renew A for 10", [])
    assert do(mentor.run, LEE, "renew", A, key="request-81") == asked
    assert (mentor.approvals(LEE), mentor.approvals(FAY)) == ([asked.pending], [])
    with pytest.raises(AccessDenied):
        do(mentor.approve, FAY, asked.pending.id)
    assert do(mentor.approve, LEE, asked.pending.id) == "done"
    again = do(library.build().run, LEE, "renew", A, key="request-81")
    assert (again.status, again.result, library.ran) == ("done", {"book": "A", "due": "June"}, ["A"])
    with pytest.raises(StaleConfirmation):
        do(mentor.approve, LEE, asked.pending.id)
    [record] = mentor.audit()
    assert (record.id, record.decided_by, mentor.threads(LEE), library.model.requests) == (asked.id, LEE, [], [])


def test_a_key_belongs_to_one_person_and_one_call(library):
    run = library.mentor.run
    run(LEE, "tag", A, key="k")
    for name, args in [("tag", {"book": "B"}), ("renew", A), ("tag", {})]:
        with pytest.raises(InvalidInput, match="another call"):
            run(LEE, name, args, key="k")
    for user in (User("lee", tenant="village"), FAY):
        assert run(user, "tag", A, key="k").status == "done"
    with pytest.raises(InvalidInput, match="anonymous"):
        run(None, "tag", A, key="k")
    assert [run(LEE, "tag", A).status for _ in range(2)] == ["done"] * 2 and len(library.ran) == 5


def test_a_key_still_names_its_call_after_an_edit(library):
    asked = library.mentor.run(LEE, "renew", A, key="k")
    assert library.mentor.approve(LEE, asked.pending.id, {"book": "B"}) == "done"
    assert library.mentor.run(LEE, "renew", A, key="k").result["book"] == "B"


def test_roles_validation_and_checks_apply_and_are_audited(library):
    @agent(description="Manages", required_roles=["Managers"])
    class Office:
        @action(read_only=True)
        def budget(self, on: date, extra: Decimal) -> dict:
            """Give the budget."""
            return {"on": on, "sum": extra + 1}

    library.rebuild(agents=[Office])
    library.unlisted = {"Z"}
    run, args = library.mentor.run, {"on": date(2027, 1, 2), "extra": Decimal("0.10")}
    assert run(MAX, "budget", args).result == {"on": "2027-01-02", "sum": "1.10"}
    results = [run(LEE, "budget", args), run(FAY, "renew", A), run(LEE, "renew"), run(LEE, "renew", {"book": "Z"})]
    assert [(result.status, result.reason) for result in results] == [
        ("refused", "roles"),
        ("refused", "roles"),
        ("invalid", "book: Field required"),
        ("refused", "Z is not in the catalogue."),
    ]
    assert [record.id for record in library.mentor.audit()] == [result.id for result in results]
    with pytest.raises(InvalidInput, match="Did you mean 'renew'"):
        run(LEE, "renw", A)


def test_a_second_person_decides_and_cannot_edit(stored_library, do):
    mentor = stored_library.mentor
    first, second = (do(mentor.run, LEE, "waive", {"amount": amount}).pending for amount in (1, 2))
    assert eventually(lambda: stored_library.notices[1:]) == [second] and mentor.approvals(LEE) == []
    with pytest.raises(AccessDenied):
        do(mentor.approve, LEE, first.id)
    with pytest.raises(InvalidInput, match="cannot edit"):
        do(mentor.approve, FAY, first.id, {"amount": 9})
    assert do(mentor.approve, FAY, [first.id], reject=[second.id], reason="No") == ["done"]
    assert stored_library.audit() == [(1, "done"), (2, "rejected")]


def test_it_expires_and_is_erased_like_any_call(stored_library):
    library = stored_library
    late = library.mentor.run(LEE, "renew", A, key="late")
    pass_time(library.database, hours=73)
    with pytest.raises(StaleConfirmation, match="expired"):
        library.mentor.approve(LEE, late.pending.id)
    assert library.mentor.run(LEE, "renew", A, key="late").status == "expired"
    waiting = library.mentor.run(LEE, "renew", {"book": "Private title"})
    library.mentor.erase_user(LEE)
    with pytest.raises(StaleConfirmation):
        library.mentor.approve(LEE, waiting.pending.id)
    assert "Private title" not in everything(library.database) and "lee" not in everything(library.database)


@pytest.mark.parametrize(("approved", "status"), [(True, "pending"), (False, "refused")])
def test_a_team_reviews_it_first(library, do, approved, status):
    @team(description="Reviews purchases")
    class Board:
        clerk, lead = Member("Look it up.", tools=["find"]), Member("Decide.")

    library.rebuild(actions=[action(library.actions[1], reviewed_by="Board")], toolbox=[Board, library.actions[4]])
    library.model.add(call("find", **A), "We have one.", call("give_verdict", approved=approved, reason="Why not"))
    result = do(library.mentor.run, LEE, "add_book", A)
    assert (result.status, library.mentor.audit()[0].verdict.remarks[0].text) == (status, "We have one.")
    assert 'add_book {"book":"A"}' in "".join(message.text for message in library.model.requests[0].messages)
    assert (library.mentor.usage()[0].model_calls, library.mentor.threads(LEE)) == (3, [])
    assert not approved or library.mentor.approve(LEE, result.pending.id) == "done"


@pytest.fixture
def reviewed(stored_library):
    @team(description="Reviews purchases")
    class Board:
        clerk, lead = Member("Look it up.", tools=["find"]), Member("Decide.")

    add_book, find = stored_library.actions[1], stored_library.actions[4]
    stored_library.rebuild(actions=[action(add_book, reviewed_by="Board")], toolbox=[Board, find])
    return stored_library


APPROVED = call("give_verdict", approved=True, reason="Why not")


def test_a_budget_counts_each_review_once_and_no_other_call(reviewed, do):
    actions = [*reviewed.mentor._options["actions"], reviewed.actions[3]]
    with reviewed.mentor.replace(actions=actions, limits=Limits(user_messages_per_minute=1)) as mentor:
        reviewed.model.add("We have one.", APPROVED)
        assert [do(mentor.run, LEE, "add_book", A, key="k").status for _ in range(2)] == ["pending"] * 2
        with pytest.raises(LimitReached):
            do(mentor.run, LEE, "add_book", {"book": "B"})
        assert do(mentor.run, LEE, "tag", A).status == "done"
        assert (reviewed.audit(), do(mentor.usage)[0].model_calls) == ([("A", "pending"), ("A", "done")], 2)


def test_an_operators_finding_reaches_the_listener(library, do):
    heard = []
    library.rebuild(actions=[action(lambda: 1 / 0, name="pay", description="Pay")], on_event=heard.append)
    asked = library.mentor.run(LEE, "pay")
    library.mentor.approve(LEE, asked.pending.id)
    do(library.mentor.resolve, asked.id, "failed", by=MAX)
    eventually(lambda: sum(isinstance(event, Call) for event in heard) == 2)
    assert [(event.outcome, event.user) for event in heard[-2:]] == [("unknown", LEE), ("failed", LEE)]


def test_a_review_that_broke_off_carries_on_with_its_key_or_else_expires(reviewed):
    reviewed.model.add("We have one.", OSError("down"), OSError("down"), APPROVED)
    for key in ("k", None):
        with pytest.raises(ModelError):
            reviewed.mentor.run(LEE, "add_book", A, key=key)
    verdict = reviewed.mentor.run(LEE, "add_book", A, key="k").pending.verdict
    assert [remark.text for remark in verdict.remarks] == ["We have one."]
    assert "We have one." in "".join(message.text for message in reviewed.model.requests[-1].messages)
    pass_time(reviewed.database, hours=25)
    assert reviewed.audit() == [("A", "pending"), ("A", "expired")]


def test_a_worker_whose_review_another_has_carried_on_does_not_refuse_the_call(reviewed):
    def overtaken(request):
        with pytest.raises(ModelError):
            reviewed.mentor.run(LEE, "add_book", A, key="k")
        return call("find", **A)

    reviewed.model.add(overtaken, "We have one.", OSError("down"), APPROVED)
    assert [reviewed.mentor.run(LEE, "add_book", A, key="k").status for _ in range(2)] == ["reviewing", "pending"]


@pytest.mark.slow
def test_workers_that_keep_sending_one_key_share_its_review(reviewed):
    reviewed.model.add(*[lambda request: APPROVED if "give_verdict" in request.tool_names else "We have one."] * 500)

    def send(key):
        while (status := reviewed.mentor.run(LEE, "add_book", A, key=key).status) == "reviewing":
            pass
        return status

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(send, sorted("abcde" * 4))) == ["pending"] * 20


@pytest.mark.slow
def test_workers_that_race_for_one_key_and_one_approval_run_it_once(stored_library):
    library = stored_library
    mentors = [library.build() for _ in range(4)]

    def work(mentor):
        for number in range(10):
            mentor.run(LEE, "tag", {"book": str(number)}, key=f"tag-{number}")
            if pending := mentor.run(LEE, "renew", {"book": str(number)}, key=f"renew-{number}").pending:
                try:
                    mentor.approve(LEE, pending.id)
                except StaleConfirmation:
                    continue

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, mentors))
    assert len(library.ran) == len(set(library.ran)) == 20
    assert [outcome for *_, outcome in library.audit()] == ["done"] * 20
