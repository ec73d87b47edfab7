"""What the library does when a model guesses, strays from the request, or drops a part of it."""

from typing import ClassVar, Literal

import pytest
from support.desk import outcomes
from support.wire import Anthropic, Responses

from mentorgraph import ActionError, Limits, Mentor, User, action, agent
from mentorgraph.testing import Recording, ScriptedModel, call, replay, route

SAM = User("sam")
TO_ORDERS = route("Orders")


class LikeARealModel(ScriptedModel):
    is_script: ClassVar[bool] = False


@agent(description="Looks after orders")
class Orders:
    @action(read_only=True)
    def find_order(self, customer: str):
        """Find a customer's order."""
        return {"id": "O-7", "prices": [19.5, 30]}

    @action(read_only=True)
    def get_order(self, order_id: str):
        """Get an order."""

    @action
    def refund(self, order_id: str, euros: float):
        """Refund an amount."""
        if euros > 100:
            raise ActionError("The till is shut.")

    @action
    def reroute(self, order_id: str, city: str, day: str = "", speed: Literal[2, 5] = 2):
        """Send an order elsewhere."""

    @action
    def cancel_order(self, order_id: str):
        """Cancel an order."""


@agent(description="Looks after accounts")
class Accounts:
    @action
    def set_email(self, email: str):
        """Change the e-mail address."""

    @action
    def lock_account(self, account_id: str):
        """Lock an account."""


@pytest.fixture
def shop():
    built = []

    def build(*steps, kind=LikeARealModel, **options):
        model = kind(steps)
        built.append(Mentor(model, agents=[Orders, Accounts], **options))
        return model, built[-1].chat(SAM, "t")

    build.built = built
    yield build
    for mentor in built:
        mentor.close()


def last_seen(model):
    return model.requests[-1].messages[-1].text


@pytest.mark.parametrize(
    ("text", "handoff", "guess", "told"),
    [
        (
            "Refund O-7",
            TO_ORDERS,
            call("refund", order_id="O-7", euros=50),
            "with a guess. Ask the user",
        ),
        ("Refund O-7", route("Orders", "Refund 50 on O-7"), call("refund", order_id="O-7", euros=50), "given euros"),
        ("Refund O-750", TO_ORDERS, call("refund", order_id="O-750", euros=50), "given euros"),
        ("Cancel Jo's order", TO_ORDERS, call("cancel_order", order_id="O-1"), "call find_order to look"),
        ("Cancel Jo Li's order", TO_ORDERS, call("cancel_order", order_id="jo li"), "given order_id"),
        ("O-7 must go to another city", TO_ORDERS, call("reroute", order_id="O-7", city="Oslo"), "given city"),
        ("Change my address", route("Accounts"), call("set_email", email="sam@example.com"), "given email"),
        ("Change my address", route("Accounts", "Change it to a@b.org"), call("set_email", email="a@b.org"), "email"),
        ("Text the buyer of O-7", TO_ORDERS, call("cancel_order", order_id="O-7"), "did not ask for cancel_order"),
    ],
)
def test_a_write_that_was_made_up_goes_back_to_the_agent(shop, do, text, handoff, guess, told):
    model, chat = shop(handoff, guess, "Which one?")
    reply = do(chat.send, text)
    assert (reply.text, reply.pending, reply.calls, reply.usage.model_calls) == ("Which one?", None, [], 3)
    assert told in last_seen(model) and not any(getattr(message, "tool_calls", ()) for message in chat.history()[2:])


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("Refund 50 on order 7", [call("refund", order_id="O-007", euros=50.0)]),
        ("Refund twenty euros on o7", [call("refund", order_id="O-7", euros=20)]),
        ("Rembourse vingt euros sur O-7", [call("refund", order_id="O-7", euros=20)]),
        ("Refund Jo's order", [call("find_order", customer="Jo"), call("refund", order_id="O-7", euros=49.5)]),
        ("Refund Jo's shirt", [call("find_order", customer="Jo"), call("refund", order_id="O-7", euros=1950)]),
        ("Send O-7 to Norway's capital", [call("reroute", order_id="O-7", city="Oslo", day="2027-01-08", speed=5)]),
        ("Send O-7 to another city: oslo", [call("reroute", order_id="O-7", city="Oslo")]),
        ("Give me a refund of 5 on O-7", [call("refund", order_id="O-7", euros=5)]),
        ("Annule ma commande", [call("cancel_order", order_id="O-1")]),
        ("Cancel order 555 123 4567", [call("cancel_order", order_id="15551234567")]),
        ("Cancel order seven", [call("cancel_order", order_id="O-7")]),
        ("Scrap O-7", [call("cancel_order", order_id="O-7")]),
    ],
)
def test_a_value_that_was_worked_out_or_reworded_costs_no_call(shop, text, steps):
    _, chat = shop(TO_ORDERS, *steps)
    assert chat.send(text).pending.action == steps[-1]["name"]


def test_values_from_the_app_the_screen_and_earlier_turns_are_no_guesses(shop):
    steps = [call("cancel_order", order_id=f"O-{number}") for number in (11, 22, 33)]
    _, chat = shop("Hello.", TO_ORDERS, steps, prompt_context=lambda user: "Their last order is O-11.")
    chat.send("Hi, this is about O-22")
    assert len(chat.send("Cancel them", context={"order": "O-33"}).pending.batch) == 3


GUESS = call("refund", order_id="O-7", euros=50)


def test_a_model_that_insists_reaches_the_gate_and_the_turn_replays(shop):
    model, chat = shop(TO_ORDERS, [call("cancel_order", order_id="O-7"), GUESS], "", GUESS, "It is refunded.")
    assert outcomes(chat.approve(chat.send("Cancel and refund O-7").pending.id)) == [("refund", "done")]
    assert "another call of this message" in model.requests[2].messages[-2].text
    assert replay(Recording.from_thread(shop.built[0], "t"), shop.built[0]).differences == []


def test_a_question_about_a_write_does_not_make_it_again(shop):
    other = call("refund", order_id="O-8", euros=50)
    model, chat = shop(TO_ORDERS, GUESS, "It is refunded.", TO_ORDERS, GUESS, "50 euros.", TO_ORDERS, other)
    chat.approve(chat.send("Refund 50 on O-7").pending.id)
    assert chat.send("How much did we refund?").text == "50 euros." and "done earlier" in last_seen(model)
    assert chat.send("What about O-8?").pending.args == other["args"]


def test_after_a_second_guess_the_library_asks_the_user(shop):
    _, chat = shop(TO_ORDERS, GUESS, call("refund", order_id="O-7", euros=70))
    *events, reply = chat.stream("Refund O-7")
    assert reply.text == events[-1].text == "Nothing was changed. For refund, please tell me: euros."
    assert replay(Recording.from_thread(shop.built[0], "t"), shop.built[0]).differences == []


def test_a_script_a_recording_and_the_last_model_call_are_taken_at_their_word(shop):
    assert shop(TO_ORDERS, GUESS, limits=Limits(model_calls=2))[1].send("Refund O-7").pending.args["euros"] == 50
    shop()
    _, chat = shop(TO_ORDERS, GUESS, "It is refunded.", kind=ScriptedModel)
    assert chat.approve(chat.send("Refund O-7").pending.id).text == "It is refunded."
    assert replay(Recording.from_thread(shop.built[2], "t"), shop.built[1]).differences == []


@pytest.mark.parametrize("wire", [Anthropic, Responses])
@pytest.mark.slow
def test_strict_providers_take_a_call_that_is_put_back_in_a_stream(wire):
    with wire() as server, Mentor(server.model(), agents=[Orders, Accounts]) as mentor:
        server.add(TO_ORDERS, ["One moment. ", GUESS], "How much?")
        *events, reply = mentor.chat(SAM).stream("Refund O-7")
    assert reply.text == "".join(getattr(event, "text", "") for event in events) == "One moment. How much?"


def test_after_a_failure_the_agent_is_told_not_to_guess_and_may_give_the_reason(shop):
    model, chat = shop(TO_ORDERS, call("refund", order_id="O-7", euros=900), "The till is locked.")
    assert chat.approve(chat.send("Refund 900 on O-7").pending.id).text == "The till is locked."
    assert last_seen(model).startswith("Failed: The till is shut.") and "Do not retry" in last_seen(model)


@pytest.mark.parametrize(
    ("task", "options", "is_passed_on"),
    [
        ("List the orders", {}, False),
        ("Cancel O-7", {}, False),
        ("Cancel and refund O-7 and O-8", {}, False),
        ("Cancel the orders O-7 and O-8", {}, True),
        ("Cancel O-7 under rule 12", {"instructions": "Always cite rule 12."}, True),
    ],
)
def test_a_wording_that_strays_from_the_request_is_not_passed_on(shop, task, options, is_passed_on):
    model, chat = shop(route("Orders", task), "Are you sure?", **options)
    chat.send("Cancel O-7 and O-8")
    assert last_seen(model) == (f"(Your task: {task})" if is_passed_on else "Cancel O-7 and O-8")


def test_the_part_that_the_coordinator_dropped_comes_back_to_it(shop):
    first = route("Orders", "Cancel O-7"), call("cancel_order", order_id="O-7"), "O-7 is cancelled."
    second = route("Accounts", "Lock A-1"), call("lock_account", account_id="A-1"), "Both are done."
    model, chat = shop(*first, *second)
    asked = chat.approve(chat.send("Cancel O-7, and lock A-1").pending.id)
    assert model.requests[3].messages[-1].text.endswith("hand over to Accounts for lock_account.)")
    assert chat.approve(asked.pending.id).text == "Both are done."


def test_a_specialists_name_used_as_a_tool_is_a_handoff(shop):
    _, chat = shop(call("Orders", order="O-7"), call("cancel_order", order_id="O-7"))
    reply = chat.send("Cancel O-7")
    assert (reply.pending.action, reply.usage.model_calls) == ("cancel_order", 2)
