"""Whatever a thread went through, it replays with no difference, and records again to the same thing."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from support import airline
from support.replay_shop import (
    BIG_REFUND,
    BOSS,
    CANCEL,
    CLERK,
    LOOK,
    NO,
    REFUND,
    TO_ORDERS,
    TO_POST,
    WAIVE,
    YES,
    Shop,
)

from mentorgraph import EmbeddingRouter, Limits, MentorError, ModelError, ModelRouter, User
from mentorgraph.catalog.arguments import SchemaArguments
from mentorgraph.catalog.entries import AgentDefinition
from mentorgraph.testing import Recording, areplay, call, replay, rerecord, route

pytestmark = pytest.mark.slow

DEMOTED = replace(CLERK, roles=())
BROKEN = AIMessage("", invalid_tool_calls=[{"name": "cancel", "args": "{", "id": "x", "error": None}])


@pytest.fixture
def holds(tmp_path):
    """Checks the round trip through a file, and gives each call's outcome and cause."""

    def check(shop):
        recording, ran, asked = shop.recording(), list(shop.ran), len(shop.model.requests)
        recording.save(tmp_path / "r.json")
        assert Recording.load(tmp_path / "r.json") == recording
        report = replay(tmp_path / "r.json", shop.mentor, strict_prompts=True)
        assert report.ok and report.turns_replayed == len(recording.turns), report
        assert (shop.ran, len(shop.model.requests)) == (ran, asked)
        assert shop.recording() == recording
        calls = (call for turn in recording.turns for call in turn.calls() if call.outcome or call.trail)
        return [(call.outcome, call.cause) for call in calls]

    return check


def test_results_errors_and_mistakes(holds, caplog):
    shop = Shop()
    reads = [LOOK, call("look", order="O-9"), call("look", order="")]
    mistakes = [call("look"), call("fly"), call("refund", amount=-1), call("refund", amount=13)]
    shop.say(TO_ORDERS, reads, mistakes, BROKEN, route("Nobody"), REFUND, "", "Done.")
    caplog.clear()
    assert [cause for _, cause in holds(shop)] == [
        *(None, "action_error", "exception"),
        *("arguments", "no_such_action", "action_error", "undecidable", "arguments", None),
    ]
    assert not caplog.records
    assert rerecord(shop.recording(), shop.mentor) == shop.recording()


def test_edits_rejections_and_repeats(holds):
    shop = Shop()
    shop.approve(shop.say(TO_ORDERS, call("cancel", order="O-2")), "Done.", args={"order": "O-1"})
    shop.reject(shop.say(TO_ORDERS, CANCEL), CANCEL, "Left.")
    assert holds(shop) == [("done", None), ("rejected", "declined"), ("refused", "repeat")]


def test_confirmations_that_were_set_aside_expired_or_are_still_pending(holds):
    shop = Shop()
    shop.say(TO_ORDERS, [CANCEL, LOOK, TO_POST])
    shop.let_expire(shop.say(TO_ORDERS, BIG_REFUND).pending)
    shop.let_expire(shop.say(TO_ORDERS, CANCEL).pending)
    shop.model.add("It expired.")
    shop.mentor.graph.invoke(None, {"configurable": {"thread_id": "t"}}, context={"user": CLERK})
    shop.say(TO_ORDERS, CANCEL)
    assert holds(shop) == [("rejected", "set_aside"), ("expired", None), ("expired", None), (None, None)]


def test_a_user_whose_roles_change_between_runs(holds):
    shop = Shop()
    shop.say(TO_ORDERS, CANCEL, "You may not.", user=DEMOTED)
    shop.approve(shop.say(TO_ORDERS, CANCEL), "No longer.", user=DEMOTED)
    shop.approve(shop.say(TO_ORDERS, CANCEL), "Done.")
    assert holds(shop) == [("refused", "roles"), ("refused", "roles"), ("done", None)]


@pytest.mark.parametrize(("found", "outcome"), [(CLERK, "done"), (DEMOTED, "refused"), (None, "refused")])
def test_a_second_person_approves_for_a_requester_who_may_have_changed(holds, found, outcome):
    shop = Shop(cancel={"approver_roles": ["Finance"]})
    pending = shop.say(TO_ORDERS, CANCEL, "Noted.").pending
    shop.people["kim"] = found
    assert shop.mentor.approve(BOSS, pending.id) == outcome
    assert [outcome for outcome, _ in holds(shop)] == [outcome]
    shop.say("Hello.")
    holds(shop)


def test_an_approver_who_has_been_erased(holds):
    shop = Shop()
    shop.mentor.approve(BOSS, shop.say(TO_ORDERS, BIG_REFUND, "Done.").pending.id)
    shop.mentor.erase_user(BOSS)
    assert holds(shop) == [("done", None)]
    assert BOSS.id not in shop.recording().model_dump_json()


def test_a_second_person_declines_and_the_requester_withdraws(holds):
    shop = Shop()
    shop.mentor.reject(BOSS, shop.say(TO_ORDERS, BIG_REFUND, "Declined.").pending.id, "Too much")
    shop.reject(shop.say(TO_ORDERS, BIG_REFUND), "Withdrawn.")
    assert holds(shop) == [("rejected", "declined"), ("rejected", "withdrawn")]


def test_an_unknown_outcome_that_an_operator_resolves(holds):
    shop, lost = Shop(), call("cancel", order="")
    unknown = shop.approve(shop.say(TO_ORDERS, lost), lost, "Please check.").calls[0]
    assert holds(shop) == [("unknown", "exception"), ("refused", "repeat")]
    shop.mentor.resolve(unknown.id, "done", by=BOSS)
    shop.say("It went through.")
    holds(shop)
    assert rerecord(shop.recording(), shop.mentor) == shop.recording()


@pytest.mark.parametrize("steps", [[], [TO_ORDERS], [TO_ORDERS, REFUND], [TO_ORDERS, WAIVE, "Fine."]])
def test_turns_that_end_in_a_model_error(holds, steps):
    shop = Shop()
    for _ in range(2):
        with pytest.raises(ModelError):
            shop.say(*steps, ConnectionError())
        shop.say("Hello.")
    with pytest.raises(ModelError):
        shop.say(*steps, ConnectionError())
    holds(shop)


def test_a_turn_that_a_crash_lost_and_the_ledger_restored(holds):
    saver = InMemorySaver()
    shop = Shop(checkpointer=saver, database=":memory:")
    shop.say("Hello.")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(saver, "put", lambda *args: 1 / 0)
        patch.setattr(saver, "put_writes", lambda *args: 1 / 0)
        shop.say(TO_ORDERS, REFUND, call("refund", amount=21), "Done.", text="Refund twice")
    shop.say("Both went through.")
    assert holds(shop) == [("done", None), ("done", None)]
    assert [turn.text for turn in shop.recording().turns] == ["Please", "Refund twice", "Please"]


def test_limits_and_unusable_replies(holds):
    shop = Shop(limits=Limits(model_calls=3))
    stops = [shop.say(TO_ORDERS, "", LOOK).stop_reason, shop.say(TO_ORDERS, "", "").stop_reason]
    assert stops == ["limit", "model_failed"]
    holds(shop)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, [[TO_ORDERS, TO_POST], LOOK, "Three.", "Soon.", "Three, soon."]),
        ({"replies": "coordinator"}, [TO_ORDERS, LOOK, "Three.", "There are three."]),
        ({"router": ModelRouter()}, [route(None, "stock"), TO_ORDERS, LOOK, "Three."]),
        ({"router": ModelRouter()}, [route(None, "pizza"), "no idea", "I cannot."]),
    ],
)
def test_each_way_of_routing(holds, options, steps):
    shop = Shop(**options)
    assert shop.say(*steps).text == steps[-1]
    holds(shop)


def test_follow_ups_hold_through_a_long_thread(holds):
    shop = Shop(orders={"follow_ups": True})
    shop.say(TO_ORDERS, "Yes?")
    for _ in range(20):
        shop.say(LOOK, "Three.")
    assert len(holds(shop)) == 20
    assert rerecord(shop.recording(), shop.mentor) == shop.recording()


def test_a_local_routers_choice_comes_from_the_recording(holds):
    asked = []

    class ToPost(EmbeddingRouter):
        def fit(self, specialists):
            return lambda request, has_history: asked.append(request) or "Post"

    shop = Shop(router=ToPost())
    assert shop.say("On its way.").agent == "Post"
    holds(shop)
    assert asked == ["Please"]
    assert replay(shop.recording(), Shop().mentor).differences[0].actual == "coordinator"


def test_an_output_schema_holds_until_it_changes(holds):
    def counter(kind):
        output = SchemaArguments({"properties": {"count": {"type": kind}}})
        return Shop(agents=[AgentDefinition(name="Orders", description="Counts", source="test", output=output)])

    shop = counter("integer")
    assert shop.say(TO_ORDERS, "three", '```json\n{"count": 3}\n```').data == {"count": 3}
    holds(shop)
    [difference] = replay(shop.recording(), counter("string").mentor).differences
    assert (difference.kind, difference.actual) == ("reply", "Orders gives no usable answer")


def test_an_anonymous_visitor(holds):
    shop = Shop()
    shop.say(TO_ORDERS, [LOOK, CANCEL], "Sign in.", user=None)
    assert holds(shop) == [("done", None), ("refused", "roles")]


def test_reviews_are_recorded_in_the_order_in_which_they_happened(holds):
    shop = Shop()
    asked = shop.say(TO_ORDERS, WAIVE, LOOK, "It is small.", YES)
    shop.approve(shop.approve(asked, "Larger.", "Hm.", "Still fine.", YES, args={"fee": 6}), "Waived.")
    shop.say(TO_ORDERS, WAIVE, "Again?", call("give_verdict"), NO, "Refused.")
    shop.say(TO_ORDERS, WAIVE, "", "", "No verdict.")
    shop.say(route("Panel", "Judge"), "Looks fine.", YES)
    assert holds(shop) == [("done", None), ("done", None), ("refused", "review"), ("refused", "review")]
    steps = shop.recording().turns[0].steps
    assert [step.agent for step in steps[1:7]] == ["Orders", "Panel", *["Panel.first"] * 2, "Panel.lead", "Panel"]
    assert steps[4].text == "It is small." and steps[1].calls[0].reviews == ["Panel", "Panel"]
    assert rerecord(shop.recording(), shop.mentor) == shop.recording()


def test_a_thread_of_a_parent_graph_with_the_hosts_own_messages(holds):
    saver = InMemorySaver()
    shop = Shop(checkpointer=saver, database=":memory:")
    parent = StateGraph(MessagesState)
    parent.add_sequence([("mentor", shop.mentor.compile()), ("sign", lambda _: {"messages": [("ai", "Bye.")]})])
    graph = parent.add_edge(START, "mentor").compile(saver)
    options = {"config": {"configurable": {"thread_id": "t"}}, "context": {"user": CLERK}}
    shop.model.add(TO_ORDERS, CANCEL, "Done.", "Hello.")
    message = {"role": "user", "content": [{"type": "text", "text": "Cancel"}]}
    [pause] = graph.invoke({"messages": [message]}, **options)["__interrupt__"]
    graph.invoke(Command(resume={pause.id: {"type": "approve"}}), **options)
    graph.invoke({"messages": [("user", "Hi")]}, **options)
    assert holds(shop) == [("done", None)]
    assert [step.text for step in shop.recording().turns[1].steps] == ["Hello.", "Bye."]


async def test_a_stored_thread_is_read_and_replayed_from_another_process(database):
    writer, reader = Shop(database=database), Shop(database=database)
    with writer.mentor, reader.mentor:
        writer.approve(writer.say(TO_ORDERS, CANCEL), BIG_REFUND)
        audit = reader.mentor.audit()
        report = await areplay(await Recording.afrom_thread(reader.mentor, "t"), reader.mentor)
        assert report.ok, report
        assert reader.mentor.audit() == audit and len(reader.mentor.threads(CLERK)) == 1


def wander(seed):
    """A random model and a random user."""
    chance = random.Random(seed)
    options = chance.choice([{}, {"replies": "coordinator"}, {"router": ModelRouter()}])
    shop = Shop(orders={"follow_ups": chance.random() < 0.5}, limits=Limits(model_calls=12), **options)
    calls = [LOOK, CANCEL, call("cancel", order=""), call("cancel", order="O-2"), REFUND, BIG_REFUND, WAIVE, TO_POST]

    def step(request):
        shop.model.add(step)
        if chance.random() < 0.1:
            return chance.choice(["", ConnectionError(), BROKEN, route("coordinator", "back")])
        if "give_verdict" in request.tool_names:
            return chance.choice([YES, YES, NO, "Hm.", [LOOK, YES]])
        if "look" not in request.tool_names:
            return chance.choice([TO_ORDERS, TO_ORDERS, TO_ORDERS, [TO_ORDERS, route("Panel", "judge")], "Hello."])
        if "refund" not in request.tool_names:
            return chance.choice([LOOK, "Fine.", "Fine."])
        return "Done." if chance.random() < 0.35 else chance.choices(calls, k=chance.choice([1, 1, 2]))

    shop.model.add(step)
    for _ in range(14):
        user = shop.people["kim"] = chance.choice([CLERK, CLERK, CLERK, DEMOTED, User("kim", {"Clerks", "Other"})])
        chat, dice = shop.mentor.chat(user, "t"), chance.random()
        pending = chat.pending
        with suppress(MentorError):
            if not pending or dice < 0.1:
                chat.send("Please")
            elif dice < 0.2:
                shop.let_expire(pending)
            elif dice < 0.35:
                chat.reject(pending.id)
            elif pending.approver_roles:
                shop.mentor.approve(BOSS, pending.id)
            else:
                chat.approve(pending.id, None if dice < 0.8 else {"fee": 7} if "fee" in pending.args else LOOK["args"])
    return shop


@pytest.mark.parametrize("seed", range(13))
def test_random_conversations(holds, seed):
    holds(wander(seed))


def test_the_airline_conversations_replay_with_no_difference(provider, public_data, tmp_path):
    conversations = airline.conversations(public_data)
    assert len(conversations) == 25
    for conversation in conversations:
        desk = airline.Airline(provider, conversation)
        with desk.mentor:
            texts, _ = desk.play()
            Recording.from_thread(desk.mentor, "t").save(tmp_path / "r.json")
            report = replay(tmp_path / "r.json", desk.mentor, strict_prompts=True)
        assert report.ok and report.turns_replayed == len(texts), report
        calls = (call for turn in Recording.load(tmp_path / "r.json").turns for call in turn.calls() if call.outcome)
        assert [(call.name, call.args) for call in calls] == airline.recorded_calls(conversation) == desk.ran
