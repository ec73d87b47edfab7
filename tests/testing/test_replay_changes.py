"""What differs in every run, what is harmless, what is private, and what was only renamed."""

import re
import uuid
from datetime import UTC, datetime

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from support.replay_shop import BIG_REFUND, BOSS, CANCEL, CLERK, LOOK, TO_ORDERS, WAIVE, YES, Shop, cancelled
from typing_extensions import TypedDict

from mentorgraph import CallContext, Confirm, InvalidInput, User, action
from mentorgraph.testing import Recording, RecordingError, call, replay, rerecord


def redact(text):
    return re.sub(r"[\w.]+@[\w.]+", "someone@example.com", text)


def with_action(function, **options):
    return Shop(actions=[action(name="act", description="Act", **options)(function)])


def kinds(differences):
    return [difference.kind for difference in differences]


@pytest.mark.slow
@pytest.mark.parametrize("hide", [redact, lambda text: text.replace("jo@", "jojo@").replace("ojo@x", "@x")])
def test_real_results_and_previews_are_redacted_before_they_are_compared_or_shown(hide):
    owner = {"mail": "jo@x.org", "cases": 1}
    shop = with_action(lambda: owner, check=lambda: Confirm(f"For {owner['mail']}", before=dict(owner, cases=0)))
    shop.approve(shop.say(call("act"), text="I am jo@x.org"), "Yes.")
    recording = rerecord(shop.recording(), shop.mentor, real_actions=True, redact=hide)
    assert "jo@x.org" not in recording.model_dump_json().replace("jojo", "")
    assert replay(recording, shop.mentor, real_actions=True, redact=hide).ok
    owner["cases"] = 2
    changed, without = (replay(recording, shop.mentor, real_actions=True, redact=given) for given in (hide, None))
    assert '"cases":2' in str(changed) and "give the replay the same redact" in str(without)
    assert "jo@x.org" not in f"{changed}{without}"


@pytest.mark.slow
def test_people_whose_ids_are_addresses_stay_different(tmp_path):
    kim, lee = User("kim@x.org", {"Clerks"}), User("lee@x.org", {"Finance"})
    shop = Shop(find_user=lambda id, tenant: kim)
    shop.mentor.approve(lee, shop.say(TO_ORDERS, BIG_REFUND, "Done.", user=kim).pending.id)
    recording = shop.recording(redact=redact)
    [decided] = recording.turns[0].steps[1].calls[0].decisions
    assert (recording.turns[0].user.id, decided.by.id) == ("someone@example.com", "person2.someone@example.com")
    assert replay(recording, shop.mentor).ok and rerecord(recording, shop.mentor, redact=redact) == recording


def test_a_calls_id_has_a_fixed_name_and_later_calls_get_todays():
    issued = []

    def act(context: CallContext, receipt: str = ""):
        issued.append(f"ref{context.id}")
        return {"receipt": issued[-1], "known": receipt in issued}

    shop = with_action(act, read_only=True)
    shop.say(call("act"), lambda _: call("act", receipt=issued[0]), lambda _: f"It is {issued[0]}.")
    recording = shop.recording()
    assert recording.turns[0].steps[1].calls[0].result == {"receipt": "ref<id of call 1.2>", "known": True}
    assert rerecord(recording, shop.mentor, real_actions=True) == recording


@pytest.mark.slow
def test_fields_and_patterns_can_be_masked():
    rows = {"total": 1}
    shop = with_action(
        lambda: {"rows": [{"id": uuid.uuid4(), **rows}], "note": f"At {datetime.now(UTC):%S.%f}!"}, read_only=True
    )
    shop.say(call("act"), "Yes.")

    def passes(*mask):
        return replay(shop.recording(), shop.mentor, real_actions=True, mask=mask).ok

    time = re.compile(r"\d+\.\d+")
    assert [passes(), passes("id"), passes("id", time), passes("rows.id", "note")] == [False, False, True, True]
    rows["total"] = 2
    assert not passes("id", time)
    with pytest.raises(InvalidInput, match="mask must be"):
        passes(5)


@pytest.mark.slow
def test_a_write_that_is_opened_to_visitors_fails():
    def signed_in(user: User): ...
    def anyone(user: User | None): ...

    shop = with_action(signed_in)
    shop.approve(shop.say(call("act")), "Yes.")
    [difference] = replay(shop.recording(), with_action(anyone).mentor).differences
    assert difference.summary == "needs_user changed"


@pytest.mark.slow
def test_a_new_read_or_optional_argument_is_only_noted():
    def before(book: str): ...
    def optional(book: str, note: str | None = None): ...
    def required(book: str, note: str): ...

    def shop_with(function, **other):
        extra = [action(name="other", description="Other", **other)(lambda: None)] if other else []
        return Shop(actions=[action(name="act", description="Act")(function), *extra])

    shop, closed = shop_with(before), shop_with(before, read_only=True, required_roles=["Admins"])
    for one in (shop, closed):
        one.reject(one.say(call("act", book="A")), "Left.")
    report = replay(shop.recording(), shop_with(optional, read_only=True).mentor)
    assert report.ok and kinds(report.notes).count("addition") == 2, report
    assert "arguments" in kinds(replay(shop.recording(), shop_with(required).mentor).differences)
    assert kinds(replay(shop.recording(), shop_with(before, read_only=False).mentor).differences) == ["tools"]
    assert kinds(replay(closed.recording(), shop_with(before, read_only=True).mentor).differences) == ["tools"]


def test_a_changed_prompt_is_shown_as_a_diff():
    shop = Shop(orders={"instructions": "Be kind.\nBe brief."})
    shop.say(TO_ORDERS, "Yes.")
    report = replay(shop.recording(), Shop(orders={"instructions": "Be kind.\nBe <b>."}).mentor)
    assert str(report.notes[0]).splitlines()[1:] == ["  -Be brief.", "  +Be <b>."]
    assert "+Be &lt;b&gt;." in report._repr_html_()


@pytest.mark.slow
@pytest.mark.parametrize("before", [[], ["Finance"]])
@pytest.mark.parametrize("after", [[], ["Finance"], ["Legal"]])
def test_recording_again_accepts_other_approvers(before, after):
    shop, today = Shop(cancel={"approver_roles": before}), Shop(cancel={"approver_roles": after})
    for decide in (shop.mentor.approve, shop.mentor.reject):
        decide(BOSS if before else CLERK, shop.say(TO_ORDERS, CANCEL, "Noted.").pending.id)
    fresh = rerecord(shop.recording(), today.mentor)
    asked = [after] if after else []
    cancels = [turn.steps[1].calls[0] for turn in fresh.turns]
    assert [(one.outcome, one.asks[0].asked) for one in cancels] == [("done", asked), ("rejected", asked)]
    assert replay(fresh, today.mentor).ok


@pytest.mark.slow
def test_renames_of_actions_agents_and_arguments_can_be_given():
    today = Shop(cancel={"name": "void"}, orders={"name": "Sales"})
    fresh = rerecord(cancelled(), today.mentor, renames={"cancel": "void", "Orders": "Sales"})
    assert replay(fresh, today.mentor).ok and fresh.turns[1].steps[1].calls[0].name == "void"

    def old(book: str): ...
    def new(title: str): ...

    shop = with_action(old)
    shop.approve(shop.say(call("act", book="A")), "Yes.", args={"book": "B"})
    assert replay(shop.recording(), with_action(new).mentor, renames={"act.book": "title"}).ok


class Ticket(TypedDict):
    text: str


@pytest.mark.slow
@pytest.mark.parametrize("kept", ["a node", "every message", "the reply", "nothing"])
def test_a_parent_graphs_thread_is_recorded_whatever_its_state_keeps(kept):
    shop = Shop(database=":memory:")
    inner = shop.mentor.compile()
    nodes = {
        "a node": inner,
        "every message": lambda state: inner.invoke(state),
        "the reply": lambda state: {"messages": inner.invoke(state)["messages"][-1:]},
        "nothing": lambda state: {"text": inner.invoke({"messages": [("user", state["text"])]})["messages"][-1].text},
    }
    builder = StateGraph(Ticket if kept == "nothing" else MessagesState).add_node("mentor", nodes[kept])
    parent = builder.add_edge(START, "mentor").compile(InMemorySaver())

    def run(input, *steps):
        shop.model.add(*steps)
        if isinstance(input, str):
            input = {"text": input} if kept == "nothing" else {"messages": [("user", input)]}
        state = parent.invoke(input, {"configurable": {"thread_id": "t"}}, context={"user": CLERK})
        recording = shop.recording(checkpointer=parent.checkpointer)
        report = replay(recording, shop.mentor)
        assert report.ok, report
        return state, [[(c.name, c.outcome) for c in turn.calls() if not c.to] for turn in recording.turns]

    state, turns = run("Cancel", TO_ORDERS, LOOK, CANCEL)
    assert turns == [[("look", "done"), ("cancel", None)]]
    run(Command(resume={state["__interrupt__"][0].id: {"type": "approve"}}), "Cancelled.")
    run("Waive", TO_ORDERS, LOOK, WAIVE, "Fine.", YES)
    _, turns = run("How many?", TO_ORDERS, LOOK, "Three.")
    assert [turns[0], turns[2]] == [[("look", "done"), ("cancel", "done")], [("look", "done")]]
    with pytest.raises(RecordingError, match="give that graph's checkpointer"):
        Recording.from_thread(shop.mentor, "t")
