"""What must hold for every provider, through its own LangChain class and against a loopback server."""

import asyncio
import base64
import enum
import json
import threading
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Generic, Literal, TypeVar

import jsonschema
import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field
from support.desk import CLOSE, LIST, TO_CASES, outcomes
from support.other_wires import Bedrock, Completions, Gemini, Ollama
from support.wire import Anthropic, Raw, Refusal, Responses, Stops

from mentorgraph import DefinitionError, Limits, Mentor, ModelError, ModelRouter, action, agent, load_agents
from mentorgraph.demo.cases import SAM, CaseStore, build
from mentorgraph.events import Text
from mentorgraph.testing import call, route

T = TypeVar("T")
pytestmark = pytest.mark.slow  # some providers' packages take seconds to import

KINDS = [Completions, Responses, Anthropic, Gemini, Bedrock, Ollama]
TO_HELPER = route("Helper", "Help")


@pytest.fixture(scope="module")
def servers():
    """A server and a model of each kind, as some clients are slow to build."""
    made = {}

    def get(kind):
        if kind not in made:
            made[kind] = kind()
            made[kind].usual = made[kind].model()
        wire = made[kind]
        wire.script.clear()
        wire.requests.clear()
        wire.max_bytes = kind.max_bytes
        return wire

    yield get
    for wire in made.values():
        wire.__exit__()


@pytest.fixture(params=KINDS)
def wire(request, servers):
    return servers(request.param)


def only(*kinds):
    return pytest.mark.parametrize("wire", kinds, indirect=True)


@pytest.fixture(params=["whole", "streamed"])
def send(request):
    return lambda chat, text: chat.send(text) if request.param == "whole" else list(chat.stream(text))[-1]


@pytest.fixture
def helper(tmp_path):
    def load(lines):
        (tmp_path / "helper.yaml").write_text(f"name: Helper\ndescription: Helps\ntools: [purge]\n{lines}")
        return {"agents": load_agents(tmp_path / "helper.yaml"), "toolbox": [purge]}

    return load


@action(requires_confirmation=False)
def purge(older_than_days: int = 0) -> str:
    """Delete old drafts."""
    return "Purged."


def sent(wire):
    return json.dumps(wire.requests[-1])


@only(Completions, Gemini, Bedrock, Ollama)
def test_a_confirmed_write_over_two_turns(wire, send):
    wire.add(TO_CASES, ["Let me look.", LIST], CLOSE, "Closed.", TO_CASES, "Yes.")
    chat = build(wire.usual, CaseStore()).chat(SAM)
    reply = send(chat, "Close C-1")
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (30, 6)
    assert outcomes(chat.approve(reply.pending.id)) == [("close_case", "done")]
    reply = send(chat, "Is it closed?")
    assert (reply.text, reply.stop_reason) == ("Yes.", "answered")


@pytest.mark.parametrize(
    ("wire", "reason"),
    [
        (Completions, "length"),
        (Completions, "error"),
        (Responses, "max_output_tokens"),
        (Anthropic, "max_tokens"),
        (Anthropic, "refusal"),
        (Gemini, "MALFORMED_FUNCTION_CALL"),
        (Gemini, "MAX_TOKENS"),
        (Gemini, "SAFETY"),
        (Bedrock, "malformed_tool_use"),
        (Bedrock, "max_tokens"),
        (Ollama, "length"),
    ],
    indirect=["wire"],
)
def test_a_call_that_did_not_end_well_never_runs(wire, send, reason):
    wire.add(Stops(call("purge"), reason), "Sorry.")
    reply = send(Mentor(wire.usual, actions=[purge]).chat(SAM), "Purge drafts older than 90 days")
    assert outcomes(reply) in ([], [("purge", "invalid")]) and reply.text


@only(Completions)
def test_a_stream_that_breaks_off_runs_only_a_call_whose_arguments_came_whole(wire):
    wire.add(Stops(Raw("purge", ""), None), Stops(call("purge", older_than_days=90), None), Stops("It is do", None))
    *_, reply = Mentor(wire.usual, actions=[purge]).chat(SAM).stream("Purge")
    assert (outcomes(reply), reply.stop_reason) == ([("purge", "invalid"), ("purge", "done")], "truncated")


@only(Completions)
def test_a_server_that_never_gives_a_finish_reason_can_be_declared(wire):
    wire.add(Stops("Hello.", None))
    assert list(Mentor(wire.model(require_finish_signal=False)).chat(SAM).stream("Hi"))[-1].stop_reason == "answered"


def test_text_that_ran_out_of_tokens_is_marked(wire, send):
    reason = {Responses: "max_output_tokens", Anthropic: "max_tokens", Bedrock: "max_tokens", Gemini: "MAX_TOKENS"}
    wire.add(Stops("The first of them is", reason.get(type(wire), "length")))
    reply = send(chat := Mentor(wire.usual).chat(SAM), "List them")
    assert (reply.text, reply.stop_reason) == ("The first of them is", "truncated")
    assert reply.notices == ["This answer was cut off before its end."]
    assert reply.notices[0] in reply._repr_html_() and reply.notices[0] in chat._repr_html_()


@only(Gemini)
def test_words_before_a_malformed_call_are_not_the_answer(wire):
    wire.add(Stops("I will purge them.", "MALFORMED_FUNCTION_CALL"), call("purge", older_than_days=90), "Purged.")
    assert outcomes(Mentor(wire.usual, actions=[purge]).chat(SAM).send("Purge")) == [("purge", "done")]


@pytest.mark.parametrize(
    ("wire", "refusal"),
    [
        (Anthropic, Stops([], "refusal")),
        (Anthropic, Refusal("No.")),
        (Gemini, Stops([], "PROHIBITED_CONTENT")),
        (Bedrock, Stops("Blocked.", "guardrail_intervened")),
        (Completions, Stops([], "content_filter")),
    ],
    indirect=["wire"],
)
def test_a_refused_turn_is_left_out_but_not_that_a_write_ran(wire, refusal):
    wire.add("Hello.", call("purge"), refusal, "Goodbye.")
    chat = Mentor(wire.usual, actions=[purge]).chat(SAM)
    chat.send("Harmless")
    assert chat.send("Forbidden").text
    assert chat.send("Thanks").text == "Goodbye."
    assert "Harmless" in sent(wire) and "Forbidden" not in sent(wire) and "purge: done" in sent(wire)


def test_an_overflow_shrinks_the_history_and_tries_again(wire):
    wire.max_bytes = 3_000
    chat = Mentor(wire.usual).chat(SAM)
    for number in range(5):
        wire.add("I see.")
        assert chat.send(f"Note {number}: {'word ' * 150}").text == "I see."
    assert "Note 0" not in sent(wire)
    with pytest.raises(ModelError, match="too large"):
        chat.send("word " * 1000)
    wire.add("Hello.")
    assert chat.send("Hi").text == "Hello."


@pytest.mark.parametrize(
    ("wire", "options", "window"),
    [
        (Completions, {"profile": {"max_input_tokens": 2000}}, 2000),
        (Ollama, {}, 4096),
        (Ollama, {"num_ctx": 2000}, 2000),
    ],
    indirect=["wire"],
)
def test_a_known_window_is_never_filled(wire, options, window):
    chat = Mentor(wire.model(**options)).chat(SAM)
    for number in range(12):
        wire.add("I see.")
        chat.send(f"Note {number}: {'word ' * 400}")
    assert max(len(json.dumps(request)) for request in wire.requests) < window * 4 and "Note 10" in sent(wire)


@pytest.mark.parametrize(
    ("wire", "thought"),
    [
        (Completions, "<think>Is 1 < 2?\nIt is.</think>\n\n"),
        (Completions, ""),
        (Ollama, "<think>Hm.</think> <think>Yes.</think>"),
        (Bedrock, "\n<thinking>Hm.</thinking>"),
    ],
    indirect=["wire"],
)
def test_think_tags_reach_no_reply_no_stream_and_no_later_request(wire, thought):
    wire.add(*[f"{thought}It is <b>so</b>, and no <think> hides it."] * 3)
    mentor = Mentor(wire.usual)
    chat, answer = mentor.chat(SAM), "It is <b>so</b>, and no <think> hides it."
    assert chat.send("Is it?").text == answer
    pieces = [event.text for event in chat.stream("Is it?") if isinstance(event, Text)]
    assert "".join(pieces) == answer and "</think" not in sent(wire)
    config = {"configurable": {"thread_id": "raw"}}
    chunks = mentor.graph.stream({"messages": ["Is it?"]}, config, context={"user": SAM}, stream_mode="messages")
    pieces = [chunk.text for chunk, _ in chunks if chunk.text]
    assert "".join(pieces) == answer and len(pieces) > 1


@pytest.mark.parametrize(
    ("first", "second"),
    [*((Responses, kind) for kind in KINDS), (Anthropic, Ollama), (Bedrock, Bedrock), (Bedrock, Completions)],
)
def test_reasoning_and_long_ids_do_not_reach_an_agent_on_another_model(servers, first, second):
    one, other = servers(first), servers(second)

    @agent(description="Looks", model=one.usual, handoff_to=["Helper"])
    class Looker:
        @action(read_only=True)
        def look(self) -> str:
            """Look."""
            return "Seen."

    @agent(description="Helps", model=other.usual)
    class Helper:
        pass

    one.add(route("Looker", "Look"), ["Looking.", Raw("look", "{}", "a" * 46)], TO_HELPER)
    other.add("Helped.")
    assert Mentor(one.usual, agents=[Looker, Helper]).chat(SAM).send("Look and help").text == "Helped."
    assert "Seen." in sent(other)
    assert first is second is Responses or not any(word in sent(other) for word in ("signature", "sealed-"))


@only(Bedrock)
def test_an_agent_gets_its_own_reasoning_back_on_bedrock(wire, send):
    wire.add(TO_CASES, LIST, LIST, "Three.")
    send(build(wire.usual, CaseStore()).chat(SAM), "How many?")
    assert wire.reasoning_sent() == 2


@only(Responses)
def test_previous_response_ids_are_not_used_so_that_each_agent_gets_its_prompt(wire):
    wire.add(TO_CASES, LIST, "Three.")
    build(wire.model(use_previous_response_id=True), CaseStore()).chat(SAM).send("How many?")
    assert "You are CaseSpecialist" in sent(wire) and "previous_response_id" not in sent(wire)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Card(BaseModel):
    kind: Literal["card"]
    last_four: str


class Bank(BaseModel):
    kind: Literal["bank"]
    iban: str


class Folder(BaseModel, Generic[T]):
    label: T
    children: list["Folder[T]"] = []


@action(read_only=True)
def odd(
    point: tuple[float, float],
    pair: tuple[str, int],
    level: Level,
    price: Decimal,
    payment: Annotated[Card | Bank, Field(discriminator="kind")],
    counts: dict[str, int],
    city: Annotated[str, Field(pattern=r"^\p{L}+$")],
) -> str:
    """Take odd types."""
    return "Taken."


ODD = {
    **{"point": [1.5, 2], "pair": ["a", 1], "level": 2, "price": "9.90", "payment": {"kind": "bank", "iban": "X"}},
    **{"counts": {"a": 1}, "city": "Köln"},
}


def test_odd_types_are_offered_with_their_shape(wire):
    wire.add(call("odd", **ODD), "Taken.")
    assert outcomes(Mentor(wire.usual, actions=[odd]).chat(SAM).send("Go")) == [("odd", "done")]
    schema = wire.schemas()["odd"]
    jsonschema.validate(ODD, schema)
    of = schema["properties"]
    assert of["point"]["items"] == {"type": "number"} and of["pair"]["items"] and of["level"]["enum"] == [1, 2]
    assert "number" in str(of["price"]) and "pattern" not in of["city"] and r"\p{L}" in of["city"]["description"]
    assert all(name in str(schema) for name in ("last_four", "iban"))


def test_a_recursive_model_is_offered_with_its_loop(wire):
    @action(read_only=True)
    def plant(tree: Folder[str]) -> str:
        """Take a tree."""
        return "Taken."

    tree = {"label": "a", "children": [{"label": "b"}]}
    wire.add(call("plant", tree=tree), "Taken.")
    assert outcomes(Mentor(wire.usual, actions=[plant]).chat(SAM).send("Go")) == [("plant", "done")]
    jsonschema.validate({"tree": tree}, schema := wire.schemas()["plant"])
    assert all(word in str(schema) for word in ("label", "children", "$ref", "$defs"))


def by_schema(schema):
    return action(
        StructuredTool(name="find", description="Find.", args_schema=schema, func=lambda **_: "Found."), read_only=True
    )


def test_a_union_at_the_top_is_offered_as_one_object_and_still_enforced(wire):
    ways = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "email")]
    wire.add(call("find"), call("find", id="7"), "Found.")
    reply = Mentor(wire.usual, actions=[by_schema({"type": "object", "oneOf": ways})]).chat(SAM).send("Find")
    assert outcomes(reply) == [("find", "invalid"), ("find", "done")]
    assert wire.schemas()["find"]["properties"] == {"id": {"type": "string"}, "email": {"type": "string"}}


@only(Anthropic, Bedrock)
def test_an_arguments_name_that_the_provider_refuses_is_a_mistake(wire):
    with pytest.raises(DefinitionError, match=r"refuses the argument 'ids\[\]' of find"):
        Mentor(wire.usual, actions=[by_schema({"type": "object", "properties": {"ids[]": {"type": "string"}}})])


@only(Completions)
def test_more_tools_than_the_provider_takes_are_a_mistake(wire):
    schema = {"type": "object", "properties": {}}
    tools = [
        StructuredTool(name=f"t{i}", description="Do.", args_schema=schema, func=lambda **_: "Found.")
        for i in range(129)
    ]
    Mentor(wire.usual, actions=tools[:128])
    with pytest.raises(DefinitionError, match="128 tools at most, and this agent has 129"):
        Mentor(wire.usual, actions=tools)


def test_options_are_mapped_to_each_providers_own(wire, helper):
    wire.add(TO_HELPER, "Hello.")
    Mentor(wire.usual, **helper("model: {options: {maxOutputTokens: 77, allowMultipleToolCalls: true}}")).chat(
        SAM
    ).send("Hi")
    names = {Completions: "max_completion_tokens", Responses: "max_output_tokens", Anthropic: "max_tokens"}
    names |= {Gemini: "maxOutputTokens", Bedrock: "maxTokens", Ollama: "num_predict"}
    assert f'"{names[type(wire)]}": 77' in sent(wire) and ": 77" not in json.dumps(wire.requests[0])


def test_tool_mode_none_lets_no_tool_be_called(wire, helper):
    wire.add(TO_HELPER, "Hello.")
    Mentor(wire.usual, **helper("model: {options: {chatToolMode: none}}")).chat(SAM).send("Hi")
    assert "Delete old drafts" not in sent(wire) or '"none"' in sent(wire).lower()


@pytest.mark.parametrize(
    ("wire", "option"),
    [
        (Gemini, "allowMultipleToolCalls: false"),
        (Bedrock, "topK: 3"),
        (Anthropic, "seed: 1"),
        (Responses, "presencePenalty: 1"),
        (Ollama, "chatToolMode: require_any"),
        (Anthropic, "chatToolMode: purge"),
    ],
    indirect=["wire"],
)
def test_an_option_that_a_model_or_its_fallback_cannot_honour_is_a_mistake(wire, servers, helper, option):
    for model in (wire.usual, servers(Completions).usual.with_fallbacks([wire.usual])):
        with pytest.raises(DefinitionError, match=rf"helper.yaml:1: .*{option.split(':')[0]}"):
            Mentor(model, **helper(f"model: {{options: {{{option}}}}}"))


@only(Gemini, Bedrock, Ollama)
def test_a_routing_model(wire):
    wire.add(route(None, "Hello"), TO_CASES, "Hello.")
    assert build(wire.usual, CaseStore(), router=ModelRouter()).chat(SAM).send("Hello").agent == "CaseSpecialist"


@only(Bedrock)
def test_a_routing_model_on_bedrock_that_takes_no_tool_choice(wire):
    wire.add(route(None, "Hello"), TO_CASES, "Hello.")
    model = wire.model(model="meta.llama3-1-8b-instruct-v1:0")
    assert build(model, CaseStore(), router=ModelRouter()).chat(SAM).send("Hello").agent == "CaseSpecialist"


RATING = "outputSchema: {properties: {urgency: {type: integer, required: true}, reason: string}}"


@pytest.mark.parametrize(
    ("wire", "options", "field"),
    [
        (Completions, {"model": "gpt-4.1"}, "response_format"),
        (Responses, {"profile": {"structured_output": True}}, "text"),
        (Anthropic, {"model": "claude-sonnet-4-6"}, "output_config"),
        (Bedrock, {}, "outputConfig"),
    ],
    indirect=["wire"],
)
def test_an_output_schema_goes_beside_the_tools_where_the_provider_allows(wire, send, helper, options, field):
    wire.add(TO_HELPER, call("purge"), '{"urgency": 3}')
    assert send(Mentor(wire.model(**options) if options else wire.usual, **helper(RATING)).chat(SAM), "Rate").data == {
        "urgency": 3
    }
    assert "urgency" in str(wire.requests[1][field]) and "purge" in wire.schemas() and field not in wire.requests[0]


@pytest.mark.parametrize(
    ("wire", "field"),
    [(Completions, "response_format"), (Gemini, "generationConfig"), (Ollama, "format")],
    indirect=["wire"],
)
def test_an_output_schema_holds_the_second_try_where_it_would_rule_out_tools(wire, helper, field):
    wire.add(TO_HELPER, "Very urgent.", '<think>Hm.</think>{"urgency": 3}')
    assert Mentor(wire.usual, **helper(RATING)).chat(SAM).send("Rate").data == {"urgency": 3}
    _, first, second = wire.requests
    assert first["tools"] and "urgency" not in str(first.get(field))
    assert not second.get("tools") and "urgency" in str(second[field])


@only(Anthropic)
def test_anthropics_cache_is_used_unless_the_app_turns_it_off(wire):
    wire.add("Hello.", "Hello.")
    Mentor(wire.usual).chat(SAM).send("Hi")
    assert wire.requests[0]["cache_control"] == wire.requests[0]["system"][0]["cache_control"] == {"type": "ephemeral"}
    Mentor(wire.usual.bind(cache_control=None)).chat(SAM).send("Hi")
    assert "cache_control" not in sent(wire)


@only(Completions)
@pytest.mark.parametrize("streaming", [False, True])
def test_a_silent_provider_is_an_error_and_frees_the_thread(wire, do, streaming):
    wire.add(silence := threading.Event())
    model = wire.model(streaming=True) if streaming else wire.model()
    chat = Mentor(model, limits=Limits(model_timeout=timedelta(seconds=0.2))).chat(SAM)
    with pytest.raises(ModelError, match=r"silent for 0\.2 s"):
        do(chat.send, "Hi")
    assert chat.history()[0].text == "Hi"
    silence.set()


@only(Gemini, Ollama)
def test_an_async_stream(wire):
    async def talk():
        return [event async for event in build(wire.model(), CaseStore()).chat(SAM).astream("How many?")]

    wire.add(TO_CASES, LIST, "<think>Hm.</think>There are three.")
    assert "".join(event.text for event in asyncio.run(talk()) if isinstance(event, Text)) == "There are three."


def test_files_context_and_a_pages_tool_go_out_in_the_providers_own_form(wire):
    png, pdf = b"\x89PNG\r\n\x1a\n.", b"%PDF-1.7."
    wire.script.append("Seen.")
    with Mentor(wire.usual) as mentor:
        files = [("a.png", png), ("Q3 report.v2.pdf", pdf), ("Q3 report.v2.pdf", pdf), ("c.csv", b"sku,count")]
        reply = mentor.chat(SAM).send("Look", files=files, context={"case": "C-77"}, tools=[{"name": "go_home"}])
    sent = json.dumps(wire.requests[-1])
    assert reply.text == "Seen." and all(part in sent for part in ("sku,count", "C-77", "go_home"))
    assert base64.b64encode(png).decode() in sent
    assert ("cannot read" if isinstance(wire, Ollama) else base64.b64encode(pdf).decode()) in sent
    assert not isinstance(wire, Bedrock) or all(f'"name": "document {number}"' in sent for number in (1, 2))
