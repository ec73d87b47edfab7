"""A replay records and checks batches, previews, questions, warnings, switches and limits."""

import asyncio
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage
from langgraph.types import interrupt
from support.library import FAY, LEE, MAX, Library, ids, renew, waive
from support.refunds import eventually
from support.replay_shop import Shop

from mentorgraph import Confirm, Limits, action
from mentorgraph.testing import Recording, call, fork, replay, rerecord

THREE = [renew("A"), renew("B"), renew("C")]
FIND = call("find", book="A")


def library_with(*actions, **options):
    library = Library()
    library.rebuild(actions=[*library.actions, *actions], **options)
    return library


@pytest.fixture
def recorded(tmp_path):
    """The thread's recording, once it has gone through a file, replayed, and recorded again to the same."""

    def record(library):
        Recording.from_thread(library.mentor, "t").save(tmp_path / "r.json")
        recording, ran = Recording.load(tmp_path / "r.json"), list(library.ran)
        report = replay(recording, library.mentor, strict_prompts=True)
        assert (report.ok, report.notes, library.ran) == (True, [], ran), report
        assert rerecord(recording, library.mentor) == recording
        return recording

    return record


def calls(recording):
    return [call for turn in recording.turns for call in turn.calls()]


def summaries(report):
    return [difference.summary for difference in report.differences]


@pytest.mark.slow
@pytest.mark.parametrize("real_actions", [False, True])
@pytest.mark.parametrize("name", ["edit", "several_writes", "set_aside_and_long_result", "role_lost_in_a_batch"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_recording_of_each_release_passes_unchanged(request, version, name, real_actions):
    file, shop = (
        Path(request.path.parents[1], "fixtures", f"recordings-{version}", f"{name}.json"),
        Shop(limits=Limits(result_chars=14)),
    )
    report = replay(file, shop.mentor, real_actions=real_actions)
    assert report.ok and report.turns_replayed == 2, report
    assert replay(rerecord(file, shop.mentor), shop.mentor, strict_prompts=True).ok


@pytest.mark.slow
def test_a_batch_keeps_its_rounds_approvers_and_notices(recorded):
    library = library_with()
    library.unlisted = {"N"}
    a, b, c, d = ids(library.say([*THREE[:2], waive(5), waive(500), renew("N")], "Seen to.").pending)
    library.mentor.approve(MAX, d)
    library.chat.approve([a], {a: {"book": "E"}}, reject=[b])
    library.mentor.approve(FAY, c)
    library.mentor.approve(MAX, library.chat.pending.id)
    library.say([*THREE, renew("N")])
    library.say("Very well.")
    recording = recorded(library)
    assert [[made.round for made in call.decisions] for call in calls(recording)[:5]] == [[2], [2], [3], [1, 4], []]
    assert "renew was rejected, and did not run." in recording.turns[0].steps[-1].notices
    assert replay(recording, library.mentor, real_actions=True).ok
    reworded = library.build(texts={"declined": "{action} blieb liegen."})
    assert summaries(replay(recording, reworded)) == ["a notice changed"]
    assert "renew blieb liegen." in rerecord(recording, reworded).turns[0].steps[-1].notices


def test_a_later_call_of_a_batch_gets_no_approval_for_other_arguments():
    library = library_with()
    library.chat.approve(ids(library.say(THREE, "Done.").pending))
    library.ran.clear()
    library.model.add([*THREE[:2], renew("Z")])
    report = replay(Recording.from_thread(library.mentor, "t"), library.mentor, real_model=True, real_actions=True)
    assert (summaries(report), library.ran) == (["renew is called with other arguments"], [])


@pytest.mark.slow
def test_a_changed_text_or_preview_is_a_difference_and_nothing_runs(recorded):
    shown = {"description": "900 EUR", "after": {"paid": 900}}
    pay = action(name="pay", description="Pay", check=lambda: Confirm(**shown))(lambda: library.ran.append("paid"))
    library = library_with(pay, check=lambda: Confirm(before={"paid": 0}, approver_roles=["Finance"]))
    library.mentor.approve(FAY, library.say(call("pay"), "Paid.").pending.id)
    recording = recorded(library)
    for change, words in [({"description": "9.0 EUR"}, "actual:   9.0 EUR"), ({"after": {"paid": 9}}, '{"paid": 9}')]:
        shown.update(change)
        report = replay(recording, library.mentor, real_actions=True)
        assert summaries(report) == ["the confirmation of pay shows something else"] and words in str(report)
    assert library.ran == ["paid"]
    assert summaries(replay(recording, library_with(pay).mentor))[-1] == "check changed"


@pytest.mark.slow
def test_questions_are_answered_as_they_were_and_compared(recorded):
    asks = ["Which branch?", "Which shelf?"]

    @action(read_only=True, show_result=True)
    def locate() -> list:
        """Locate a book."""
        return [interrupt(text, response_schema={"type": "string"}) for text in asks]

    library = library_with(locate)
    second = library.chat.answer(library.say([FIND, call("locate")], "Found.").question.id, "North").question
    library.chat.answer(second.id, "Top")
    library.say([call("locate"), renew("A")])
    library.say(call("locate"))
    recording = recorded(library)
    assert [(one.question, one.answer) for one in calls(recording)[1].questions] == [(None, "North"), (asks[1], "Top")]
    assert replay(recording, library.mentor, real_actions=True).ok
    chat = fork(recording, library.mentor)
    assert chat.question.value == "Which branch?"
    assert [event.result for event in chat.transcript() if getattr(event, "result", None)] == [["North", "Top"]]
    for today, summary in [
        (["Which branch?", "Which floor?"], "locate asks something else"),
        (["Which branch?"], "locate lost a question"),
        (["Which branch?", "Which shelf?", "Sure?"], "locate gained a question"),
    ]:
        asks[:] = today
        assert summaries(replay(recording, library.mentor, real_actions=True)) == [summary]


@pytest.mark.slow
def test_warnings_hold_however_long_ago_the_untrusted_result_was_read(recorded):
    def with_mail(untrusted):
        return library_with(action(name="mail", description="Mail", read_only=True, untrusted=untrusted)(lambda: "Hi"))

    library = with_mail(True)
    library.say(call("mail"), "You have mail.")
    for _ in range(6):
        library.say("Yes.")
    again = library.chat.approve(ids(library.say([renew("A"), renew("B"), renew("A"), renew("A")], "Yes.").pending))
    library.chat.approve(again.pending.id)
    library.chat.approve(library.say(call("tag", book="A"), "Yes.").pending.id)
    recording = recorded(library)
    *_, repeated, not_again, tag = calls(recording)
    assert (repeated.repeats, not_again.cause, "mail" in tag.cautions[0]) == (True, "already_done", True)
    assert summaries(replay(recording, with_mail(False).mentor)) == [
        "the confirmation of renew shows something else",
        "untrusted changed",
    ]


@pytest.mark.slow
def test_an_action_that_is_switched_off_and_on_in_mid_turn(recorded):
    off = {"tag"}
    library = library_with(enabled=lambda action, user: action not in off)
    a, b, _ = ids(library.say(FIND, THREE, "Partly.").pending)
    library.chat.approve(a)
    off.symmetric_difference_update({"tag", "renew"})
    library.chat.approve(b)
    off.clear()
    library.chat.approve(library.say(renew("D"), "Yes.").pending.id)
    recording = recorded(library)
    assert [call.cause for call in calls(recording)] == [None, None, "switched_off", "switched_off", None]
    assert [step.off for step in recording.turns[0].steps] == [["tag"], ["tag"], ["renew"]]
    assert replay(recording, library.mentor, real_actions=True).ok
    off.add("renew")
    library.ran.clear()
    assert not replay(recording, library.mentor, real_actions=True).ok and library.ran == []


@pytest.mark.slow
def test_timeouts_replay_with_no_wait_even_if_the_write_ended_later(recorded):
    release, brief = threading.Event(), {"timeout": timedelta(seconds=0.05), "description": "Slow"}

    async def hang():
        await asyncio.sleep(60)

    library = library_with(
        action(name="slow_read", read_only=True, **brief)(hang),
        action(name="late", requires_confirmation=False, **brief)(lambda: release.wait(10)),
    )
    library.model.add([call("slow_read"), call("late")], call("late"), "Please check.")
    asyncio.run(library.chat.asend("Go"))
    assert [call.cause for call in calls(recorded(library))] == ["timeout", "timeout", "repeat"]
    release.set()
    eventually(lambda: ("done",) in library.audit())
    library.say("Hello.")
    recording = Recording.from_thread(library.mentor, "t")
    assert (calls(recording)[1].outcome, calls(recording)[1].resolved) == ("unknown", "done")
    assert replay(recording, library.mentor).ok


@pytest.mark.slow
def test_calls_arguments_results_and_answers_past_their_limits(recorded):
    text = ["x" * 500]
    report = action(name="report", description="Report", read_only=True)(lambda: text[0])
    limits = {"calls": 3, "argument_chars": 40, "result_chars": 100}
    library = library_with(report, limits=Limits(**limits))
    assert library.say([call("find", book="B" * 50), call("report"), FIND, FIND]).stop_reason == "limit"
    library.say(AIMessage("It is on the", response_metadata={"finish_reason": "length"}))
    recording = recorded(library)
    oversized, cut, _, last = calls(recording)
    assert (oversized.oversized, cut.result, cut.cut, last.over_limit) == (True, "x" * 100, 400, True)
    assert replay(recording, library.mentor, real_actions=True).ok
    more = library_with(report, limits=Limits(**{**limits, "calls": 4}))
    assert summaries(replay(recording, more.mentor)) == ["find ends in another way"]
    text[0] += "y"
    assert summaries(replay(recording, library.mentor, real_actions=True)) == ["the result of report changed"]


@pytest.mark.slow
def test_a_batch_that_expired_or_still_waits(recorded):
    library = library_with()
    library.say(THREE)
    library.mentor._database.run("UPDATE mentorgraph_calls SET expires_at = 1")
    library.model.add("Too late.")
    library.mentor.graph.invoke(None, {"configurable": {"thread_id": "t"}}, context={"user": LEE})
    library.say([call("add_book", book="N"), renew("B")])
    recording = recorded(library)
    library.fee = 20
    assert not replay(recording, library.mentor, real_actions=True).ok
