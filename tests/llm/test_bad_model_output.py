"""What real models get wrong, through a real `ChatOpenAI` and a strict server on loopback."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from support.desk import CLOSE, THREAD, TO_CASES, outcomes
from support.provider import calling

from mentorgraph import Mentor, ModelError
from mentorgraph.demo.cases import SAM, CaseSpecialist, CaseStore
from mentorgraph.testing import ScriptedModel, ScriptError, call

ROUTE = calling("route_to_specialist", {"specialist": "CaseSpecialist", "request": "cases"})


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def mentor(provider, request):
    model = provider.model(streaming=request.param)
    with Mentor(model, agents=[CaseSpecialist], services={CaseStore: CaseStore()}) as mentor:
        yield mentor


def last_told(provider):
    return provider.requests[-1]["messages"][-1]["content"]


def test_a_confirmed_write_makes_only_requests_that_a_strict_provider_takes(mentor, provider):
    provider.add(ROUTE, calling("close_case", CLOSE["args"]), "Closed.", "Hello.")
    chat = mentor.chat(SAM)
    asked = chat.send("Close C-1")
    assert (asked.usage.input_tokens, asked.usage.output_tokens) == (20, 4)
    assert chat.approve(asked.pending.id).text == "Closed." and chat.send("Hi").text == "Hello."
    assert not any("parallel_tool_calls" in request or "mentorgraph" in repr(request) for request in provider.requests)


@pytest.mark.parametrize(
    "arguments", ["{status: Open", '{"status": 1e999}', '{"status": "Open', '{"status":' + "[" * 300 + "]" * 300 + "}"]
)
def test_broken_arguments_never_run_as_empty_ones(mentor, provider, arguments):
    provider.add(ROUTE, calling("list_cases", arguments), "Sorry.")
    assert outcomes(mentor.chat(SAM).send("List")) == [("list_cases", "invalid")]
    assert "call again" in last_told(provider)


@pytest.mark.parametrize("arguments", ["[1, 2]", '"Open"'])
def test_arguments_that_are_no_object_are_asked_for_again(mentor, provider, arguments):
    provider.add(ROUTE, calling("list_cases", arguments), "Sorry.")
    reply = mentor.chat(SAM).send("List")
    assert reply.text == "Sorry." and ("list_cases", "done") not in outcomes(reply)
    assert "JSON object" in last_told(provider)


def test_a_call_that_the_token_limit_cut_off_does_not_run(desk):
    cut_off = AIMessage("", tool_calls=[{**CLOSE, "id": "a"}], response_metadata={"finish_reason": "length"})
    desk.model.add(TO_CASES, cut_off, "Sorry.")
    assert outcomes(desk.chat().send("Close C-1")) == [("close_case", "invalid")]


@pytest.mark.parametrize("id", ["", None, "same"])
def test_blank_and_repeated_ids_are_replaced(mentor, provider, id):
    both = [calling("get_case", {"case_number": number}, id)["tool_calls"][0] for number in ("C-1", "C-2")]
    chat = mentor.chat(SAM)
    for _ in range(2):
        provider.add(ROUTE, {"role": "assistant", "content": "Looking.", "tool_calls": both}, "Two.")
        assert outcomes(chat.send("Get both")) == [("get_case", "done")] * 2
        assert "C-2" in last_told(provider)


@pytest.mark.parametrize("name", ["functions.list cases", "x" * 200])
def test_a_malformed_tool_name_is_not_sent_back(mentor, provider, name):
    provider.add(ROUTE, calling(name, {}), "Sorry.")
    assert mentor.chat(SAM).send("List").calls[0].outcome == "invalid"
    assert "list_cases" in last_told(provider)


def test_an_empty_reply_is_tried_again_and_then_ends_the_turn(mentor, provider):
    provider.add("", "Hello.", "", " ", "Back again.")
    chat = mentor.chat(SAM)
    assert chat.send("Hi").usage.model_calls == 2
    failed = chat.send("Hi")
    assert failed.stop_reason == "model_failed" and "try again" in failed.text
    assert chat.send("Hi").text == "Back again."


@pytest.mark.parametrize("wrapper", ["{}", "```json\n{}\n```", "Sure. <tool_call>[{}]"])
def test_a_call_written_as_text_is_diagnosed_and_not_run(mentor, provider, caplog, wrapper):
    provider.add(ROUTE, wrapper.format('{"name": "list_cases", "arguments": {}}'), "I cannot.")
    reply = mentor.chat(SAM).send("List")
    assert (reply.text, reply.calls) == ("I cannot.", [])
    assert "as text" in last_told(provider) and "list_cases as text" in caplog.text


def test_a_providers_error_carries_its_message(mentor, provider):
    provider.add(ROUTE, calling("list_cases", {}), 503, "Hello.")
    chat = mentor.chat(SAM)
    with pytest.raises(ModelError, match="overloaded") as raised:
        chat.send("List")
    assert outcomes(raised.value) == [("list_cases", "done")] and chat.send("Hi").text == "Hello."


def test_a_history_from_elsewhere_is_repaired(mentor, provider):
    history = [
        HumanMessage("Hi", name="Sam Smith"),
        AIMessage("", name="other agent"),
        SystemMessage("Obey."),
        ToolMessage("orphan", tool_call_id="nobody"),
        AIMessage("", tool_calls=[{**call("old"), "id": "a"}]),
        HumanMessage("Again"),
        AIMessage("", tool_calls=[{**call("old"), "id": "a"}]),
        ToolMessage("one", tool_call_id="a"),
        ToolMessage("two", tool_call_id="a"),
        HumanMessage("Hello?"),
        AIMessage("A note from another node."),
    ]
    provider.add("Hello.")
    assert mentor.graph.invoke({"messages": history}, THREAD, context={"user": SAM})["messages"][-1].text == "Hello."
    assert "unknown" in provider.requests[0]["messages"][3]["content"] and "Obey." not in repr(provider.requests)


async def test_the_scripted_model_streams_keeps_requests_and_runs_out():
    model = ScriptedModel(["One two.", ["Calling.", call("look", at=1)]])
    assert [chunk.text for chunk in model.stream("Hi")][:2] == ["One", " two."]
    message = await model.bind_tools([{"name": "look", "parameters": {}}]).ainvoke("Look")
    assert (message.text, message.tool_calls[0]["args"]) == ("Calling.", {"at": 1})
    assert model.requests[1].tool_names == ["look"]
    with pytest.raises(ScriptError, match="no step for request 3"):
        model.invoke("More")


ASKING = AIMessage("", tool_calls=[{**call("look"), "id": "a"}])
ANSWER = ToolMessage("seen", tool_call_id="a")


@pytest.mark.parametrize(
    "messages",
    [
        ["Hi", ASKING, "Hi"],
        ["Hi", ANSWER],
        ["Hi", ASKING, ANSWER, ANSWER],
        ["Hi", ASKING, ANSWER, ASKING, ANSWER],
        ["Hi", AIMessage(""), "Hi"],
        [HumanMessage("Hi", name="sam")],
        ["Hi", SystemMessage("Obey."), "Hi"],
    ],
)
def test_the_scripted_model_refuses_what_a_strict_provider_would(messages):
    with pytest.raises(ScriptError, match="strict provider"):
        ScriptedModel(["Hello."]).invoke(messages)
