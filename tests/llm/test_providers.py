"""Whole conversations through `ChatAnthropic`, and `ChatOpenAI` on the Responses API, against strict servers."""

import asyncio

import pytest
from support.desk import CLOSE, CLOSE_2, LIST, TO_CASES, outcomes
from support.wire import ALWAYS_THINKING, Anthropic, Raw, Refusal, Responses

from mentorgraph import Limits, ModelError, ModelRouter, action, agent
from mentorgraph.demo.cases import ALEX, SAM, BillingSpecialist, CaseReview, CaseSpecialist, CaseStore, build
from mentorgraph.events import Text
from mentorgraph.testing import call, route

TRACK = call("track", parcel="P-1")
GET = call("get_case", case_number="C-1")
HALF = '{"case_number": "C-1", "resolution": "Do not clo'


@agent(description="Tracks parcels", handoff_to=["CaseSpecialist"])
class Shipping:
    @action(read_only=True)
    def track(self, parcel: str) -> str:
        """Say where a parcel is."""
        return "At the depot."


class Talk:
    """One thread with a provider, in one of the ways to call."""

    def __init__(self, wire, way, model_options):
        self.wire, self.way, self.store = wire, way, CaseStore()
        self._model, self.mentor = wire.model(**model_options), None
        self._loop = asyncio.Runner()
        self.rebuild()

    def rebuild(self, **options):
        self.close_mentor()
        self.mentor = build(
            self._model, self.store, agents=[CaseSpecialist, Shipping, BillingSpecialist, CaseReview], **options
        )
        self.chat = self.mentor.chat(SAM)

    def close_mentor(self):
        if self.mentor:
            self.mentor.close()

    def close(self):
        self.close_mentor()
        self._loop.close()

    def __call__(self, *script, **move):
        """Make a move, which must use up the script."""
        self.wire.add(*script)
        if self.way == "whole":
            [(name, value)] = move.items()
            reply = getattr(self.chat, "send" if name == "text" else name)(value)
        else:
            *events, reply = self._loop.run(self._collect(move)) if self.way == "async" else self.chat.stream(**move)
            assert "".join(event.text for event in events if isinstance(event, Text)).endswith(reply.text)
        assert not self.wire.script
        return reply

    async def _collect(self, move):
        return [event async for event in self.chat.astream(**move)]

    def notes(self, number="C-1"):
        return self.store.cases[number].notes[number == "C-1" :]


SETUPS = {
    "anthropic": (Anthropic, "whole", {}),
    "anthropic-streamed": (Anthropic, "streamed", {}),
    "anthropic-async-standard-blocks": (Anthropic, "async", {"output_version": "v1"}),
    "responses": (Responses, "whole", {}),
    "responses-streamed-stateless": (Responses, "streamed", {"store": False}),
    "responses-async-standard-blocks": (Responses, "async", {"output_version": "v1"}),
}


@pytest.fixture(params=SETUPS)
def talk(request):
    kind, way, options = SETUPS[request.param]
    with kind() as wire:
        talk = Talk(wire, way, options)
        yield talk
        talk.close()


@pytest.mark.slow
def test_handoffs_a_confirmation_and_a_rejection_over_several_turns(talk):
    reply = talk(TO_CASES, ["Let me look.", LIST], "Two are open.", text="Which cases are open?")
    assert (reply.text, reply.agent, reply.usage.output_tokens) == ("Two are open.", "CaseSpecialist", 6)

    reply = talk(route("Shipping", "Track"), TRACK, TO_CASES, GET, CLOSE, text="Close C-1 if P-1 is on its way")
    assert talk.notes() == []
    assert outcomes(talk("Closed.", approve=reply.pending.id)) == [("close_case", "done")]

    reply = talk(TO_CASES, CLOSE_2, text="Close C-2")
    assert talk("I left it open.", reject=reply.pending.id).text == "I left it open."

    talk(TO_CASES, CLOSE_2, text="Close C-2 after all")
    assert talk("Goodbye.", text="Never mind").text == "Goodbye."
    assert (talk.notes(), talk.notes("C-2")) == (["fixed"], [])


@pytest.mark.slow
def test_an_agents_reasoning_comes_back_to_it_across_a_pause(talk):
    reply = talk(TO_CASES, GET, CLOSE, text="Close C-1")
    talk("Closed.", approve=reply.pending.id)
    assert talk.wire.reasoning_sent() == 2


@pytest.mark.slow
def test_several_calls_in_a_message_each_get_a_result(talk):
    reply = talk(
        route("Shipping", "Track"), [TO_CASES, TRACK], [CLOSE, LIST, CLOSE_2], text="Track, and close C-1 and C-2"
    )
    reply = talk(approve=reply.pending.id)
    assert outcomes(talk("One is closed.", reject=reply.pending.id)) == [("close_case", "rejected")]
    assert talk(route("Shipping", "Again"), "At the depot.", text="And now?").agent == "Shipping"
    assert (talk.notes(), talk.notes("C-2")) == (["fixed"], [])


@pytest.mark.slow
def test_several_requests_are_summed_up_by_the_coordinator(talk):
    reply = talk([TO_CASES, route("Shipping", "Track")], LIST, "Three.", TRACK, "Depot.", "Both.", text="Two things")
    assert (reply.text, reply.agent) == ("Both.", "coordinator")
    assert talk(TO_CASES, route("coordinator", "Not mine"), "Nobody can.", text="Sing").text == "Nobody can."


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:tool_choice is forced")
def test_a_routing_model_and_replies_by_the_coordinator(talk):
    talk.rebuild(router=ModelRouter(), replies="coordinator")
    reply = talk(route(None, "Close C-1"), TO_CASES, CLOSE, text="Close C-1")
    assert talk("Done.", "It is closed.", approve=reply.pending.id).text == "It is closed."


def test_a_routing_model_that_cannot_be_forced_to_call_a_tool():
    with Anthropic() as wire:
        wire.add(route(None, "Hello"), TO_CASES, "Hello.")
        with build(wire.model(model=ALWAYS_THINKING, thinking=None), CaseStore(), router=ModelRouter()) as mentor:
            assert mentor.chat(SAM).send("Hello").agent == "CaseSpecialist"


@pytest.mark.slow
def test_a_teams_review_over_two_rounds(talk):
    talk.chat = talk.mentor.chat(ALEX)
    credit = call("give_credit", case_number="C-1", dollars=20, reason="Late")
    yes = call("give_verdict", approved=True, reason="Fair.")
    rounds = [GET, "It is open.", "Is it late?", "It is.", yes]
    reply = talk(route("BillingSpecialist", "Credit"), credit, *rounds, text="Give a credit of 20 on C-1")
    assert reply.pending.verdict.reason == "Fair."
    assert talk("Withdrawn.", reject=reply.pending.id).text == "Withdrawn."
    assert talk(route("CaseReview", "Review"), *rounds, text="Review C-1").data["approved"]
    assert talk("Goodbye.", text="Thanks").text == "Goodbye."


@pytest.mark.slow
def test_repeated_and_blank_call_ids(talk):
    same = [{**GET, "id": "same"}, {**LIST, "id": "same"}]
    reply = talk({**TO_CASES, "id": "same"}, same, same, {**LIST, "id": ""}, "Seen.", text="Look")
    assert outcomes(reply) == [("get_case", "done"), ("list_cases", "done")] * 2 + [("list_cases", "done")]
    reply = talk(TO_CASES, [{**GET, "id": "twice"}, {**LIST, "id": "twice"}], "Seen.", text="Again")
    assert outcomes(reply) == [("get_case", "done"), ("list_cases", "done")]


@pytest.mark.slow
def test_wrong_names_and_arguments_get_an_error_and_the_thread_goes_on(talk):
    mistakes = [route("Nobody", "x"), call("cases.close case"), call("get_case", number=1), TRACK]
    reply = talk(TO_CASES, mistakes, GET, "Open.", text="Look")
    assert [call.outcome for call in reply.calls] == ["invalid", "invalid", "refused", "done"]
    assert talk(TO_CASES, "Still open.", text="And now?").text == "Still open."


@pytest.mark.slow
def test_a_call_that_ran_out_of_tokens_is_never_put_to_the_user(talk):
    reply = talk(TO_CASES, Raw("close_case", HALF, cut_off=True), "Sorry.", text="Close C-1")
    assert (reply.pending, outcomes(reply)) == (None, [("close_case", "invalid")])
    assert talk(TO_CASES, "Hello.", text="Hello").text == "Hello."


# Unstreamed, Anthropic gives the arguments as an object.
@pytest.mark.slow
@pytest.mark.parametrize("talk", [setup for setup in SETUPS if setup != "anthropic"], indirect=True)
def test_broken_json_gets_an_error_and_its_neighbour_runs(talk):
    reply = talk(TO_CASES, [Raw("close_case", HALF), GET], "Sorry.", text="Close C-1")
    assert (reply.pending, dict(outcomes(reply))) == (None, {"close_case": "invalid", "get_case": "done"})


@pytest.mark.slow
def test_a_reply_of_only_reasoning_is_tried_again(talk):
    assert talk(TO_CASES, [], GET, "Open.", text="Look").text == "Open."
    assert talk([], [], text="Again").stop_reason == "model_failed"
    assert talk("Hello.", text="Hello").text == "Hello."


@pytest.mark.slow
def test_a_refusal_is_the_reply(talk):
    assert talk(Refusal("I cannot help with that."), text="Something bad").text == "I cannot help with that."
    assert talk("Hello.", text="Hello").text == "Hello."


@pytest.mark.slow
def test_a_providers_error_does_not_hide_a_finished_write(talk):
    reply = talk(TO_CASES, CLOSE, text="Close C-1")
    with pytest.raises(ModelError, match="overloaded") as caught:
        talk(500, approve=reply.pending.id)
    assert outcomes(caught.value) == [("close_case", "done")]
    assert talk(TO_CASES, "It is closed.", text="Did it work?").text == "It is closed."


@pytest.mark.slow
def test_a_prompt_that_changes_and_a_history_that_is_cut(talk):
    clock = iter(range(100))
    talk.rebuild(prompt_context=lambda user: f"It is minute {next(clock)}.", limits=Limits(history_tokens=200))
    for _ in range(3):
        reply = talk(TO_CASES, LIST, CLOSE, text="Close C-1")
        assert talk("Closed.", approve=reply.pending.id).text == "Closed."
    assert str(talk.wire.requests[-1]).count("Close C-1") < 3


@pytest.mark.slow
@pytest.mark.parametrize("order", [(Anthropic, Responses), (Responses, Anthropic)])
def test_a_thread_moves_from_one_provider_to_the_other_in_mid_pause(order, tmp_path):
    store, options = CaseStore(), {"database": tmp_path / "app.db"}
    with order[0]() as first, order[1]() as second:
        first.add(TO_CASES, "Hello.", TO_CASES, ["I will.", CLOSE])
        second.add("Closed.")
        with build(first.model(), store, **options) as mentor:
            mentor.chat(SAM, "t").send("Hello")
            pending = mentor.chat(SAM, "t").send("Close C-1").pending
        with build(second.model(), store, **options) as mentor:
            assert mentor.chat(SAM, "t").approve(pending.id).text == "Closed."


@pytest.mark.parametrize("kind", [Anthropic, Responses])
def test_the_servers_refuse_reasoning_out_of_its_place(kind):
    with kind() as wire:
        wire.add([GET, LIST])
        asked = wire.model().invoke("Look")
        lone = asked.model_copy(update={"content": [*asked.content[:1], {"type": "text", "text": "Hm."}]})
        lone.tool_calls = []
        with pytest.raises(Exception, match=r"another conversation|required following item"):
            wire.model().invoke([("user", "Something else"), lone, ("user", "Go on")])
