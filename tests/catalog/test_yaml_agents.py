"""Specialists from YAML at work: under the gate, and in the requests that a provider receives."""

import json

import pytest
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from support.desk import CLOSE, LIST, TO_CASES, outcomes
from support.provider import calling

from mentorgraph import DefinitionError, Mentor, User, action, agent, load_agents
from mentorgraph.demo.cases import ALEX, SAM, CaseSpecialist, CaseStore, build
from mentorgraph.demo.script import scripted_model
from mentorgraph.testing import ScriptedModel, call, route

TO_HELPER = route("Helper", "the user's request")
OVER_HTTP = calling("route_to_specialist", {"specialist": "Helper", "request": "the user's request"})
WEATHER = "tools: [{kind: function, name: get_weather}]\n"
ANSWER = "outputSchema:\n  properties:\n    degrees: {type: integer, required: true}\n"


@action(read_only=True)
def get_weather(location: str) -> str:
    """Get the weather."""
    return f"Sunny in {location}"


@pytest.fixture
def helper(tmp_path):
    """Loads an agent named Helper, whose own lines begin at line 3."""

    def load(rest="", **options):
        (tmp_path / "helper.yaml").write_text(f"name: Helper\ndescription: Helps\n{rest}")
        return load_agents(tmp_path / "helper.yaml", **options)

    return load


def chat_on(model, agents, user=SAM):
    return Mentor(model, agents=agents, toolbox=[get_weather]).chat(user)


def naming(*actions):
    return "tools:\n" + "".join(f"- kind: function\n  name: {name}\n" for name in actions)


def test_a_named_write_is_refused_for_alex_and_pauses_for_sam(desk, helper, do):
    desk.rebuild(agents=[CaseSpecialist, *helper(naming("close_case"))])
    desk.model.add(TO_HELPER, CLOSE, "You may not.", TO_HELPER, CLOSE, "Closed.")
    refused = do(desk.chat(ALEX, "alex").send, "Close C-1")
    assert (outcomes(refused), refused.pending) == ([("close_case", "refused")], None)
    pending = do(desk.chat().send, "Close C-1").pending
    assert (pending.agent, pending.action, desk.closes()) == ("Helper", "close_case", 0)
    assert (outcomes(do(desk.chat().approve, pending.id)), desk.closes()) == ([("close_case", "done")], 1)


def test_a_named_action_keeps_its_check(desk, helper):
    desk.rebuild(agents=[CaseSpecialist, *helper(naming("close_case"))])
    desk.model.add(TO_HELPER, call("close_case", case_number="C-9", resolution="x"), "No such case.")
    assert outcomes(desk.chat().send("Close C-9")) == [("close_case", "refused")]


def test_a_named_action_keeps_its_own_agents_roles(desk, helper):
    @agent(description="Cases", required_roles=["Supervisors"])
    class Guarded(CaseSpecialist):
        pass

    desk.rebuild(agents=[Guarded, *helper(naming("list_cases") + "requiredRoles: [Agents]")])
    desk.model.add(TO_HELPER, LIST, "You may not.")
    assert outcomes(desk.chat(ALEX).send("List them")) == [("list_cases", "refused")]


def test_only_the_named_actions_can_be_called_and_the_coordinators_can_be_named(desk, helper):
    desk.rebuild(agents=[CaseSpecialist, *helper(WEATHER)], actions=[get_weather])
    desk.model.add(TO_HELPER, [call("get_weather", location="Oslo"), CLOSE], "Sunny.")
    reply = desk.chat().send("Weather, and close C-1")
    assert (reply.calls[0].outcome, reply.pending, desk.closes()) == ("done", None, 0)
    assert "you have no tool close_case" in desk.last_seen()


def test_required_roles_hide_the_agent(desk, helper):
    desk.rebuild(agents=[CaseSpecialist, *helper("requiredRoles: Supervisors")])
    desk.model.add(TO_HELPER, "I cannot.", TO_HELPER, "Hello.")
    assert desk.chat(ALEX, "alex").send("Help").agent == "coordinator"
    assert "Helper" not in desk.model.requests[0].messages[0].text
    assert desk.chat(SAM).send("Help").agent == "Helper"


def test_the_two_kinds_of_specialist_hand_off_to_each_other_and_follow_ups_stay(desk, helper):
    @agent(name="CaseSpecialist", description="Cases", handoff_to=["Helper"])
    class Handing(CaseSpecialist):
        pass

    desk.rebuild(agents=[Handing, *helper("handoffTo: CaseSpecialist\nfollowUps: true")])
    desk.model.add(TO_CASES, TO_HELPER, "Helped.", TO_CASES, "Three cases.")
    assert desk.chat().send("Help").agent == "Helper"
    reply = desk.chat().send("How many cases?")
    assert (reply.agent, reply.usage.model_calls) == ("CaseSpecialist", 2)


def test_unknown_names_are_all_reported_with_their_lines_and_the_nearest_name(desk, helper):
    with pytest.raises(DefinitionError) as raised:
        desk.build(agents=[CaseSpecialist, *helper(naming("close_cse", "os.getcwd") + "handoffTo: CaseSpecialst")])
    first, second, third = str(raised.value).splitlines()
    assert "helper.yaml:5: " in first and "Did you mean 'close_case'?" in first
    assert "helper.yaml:7: the app has no action 'os.getcwd'" in second
    assert "helper.yaml:8" in third and "Did you mean 'CaseSpecialist'?" in third


def test_a_binding_finds_the_action_whose_own_schema_and_description_stay(helper):
    tool = "{kind: function, name: Sky, description: Other, bindings: {get_weather: x}, parameters: {city: string}}"
    model = ScriptedModel([TO_HELPER, "Hello."])
    chat_on(model, helper(f"tools: [{tool}]\nmodel: {{options: {{chatToolMode: Sky}}}}")).send("Hi")
    offered = model.requests[1].tools[0]["function"]
    assert (offered["description"], list(offered["parameters"]["properties"])) == ("Get the weather.", ["location"])
    assert model.requests[1].options["tool_choice"] == "get_weather"


def test_instructions_keep_their_braces_and_additional_ones_follow(helper):
    model = ScriptedModel([TO_HELPER, "Hello."])
    chat_on(model, helper("instructions: Say {user} and {{name}}.\nadditionalInstructions: Be brief.")).send("Hi")
    assert model.requests[1].messages[0].text == "Say {user} and {{name}}.\n\nBe brief."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "sent"),
    [
        ("temperature: 0", {"temperature": 0}),
        ("topP: 0.95", {"top_p": 0.95}),
        ("topK: 40", {"top_k": 40}),
        ("maxOutputTokens: 200", {"max_completion_tokens": 200}),
        ("frequencyPenalty: -0.5", {"frequency_penalty": -0.5}),
        ("presencePenalty: 0.5", {"presence_penalty": 0.5}),
        ("seed: 0", {"seed": 0}),
        ('stopSequences: [END, "\\n\\n"]', {"stop": ["END", "\n\n"]}),
        ("allowMultipleToolCalls: false", {"parallel_tool_calls": False}),
        ("chatToolMode: auto", {"tool_choice": "auto"}),
        ("chatToolMode: none", {"tool_choice": "none"}),
        ("responseFormat: text", {}),
    ],
)
def test_an_option_reaches_its_own_agents_request_and_changes_nothing_else(provider, helper, option, sent):
    provider.add(OVER_HTTP, "Hello.")
    model = provider.model(temperature=1, max_tokens=50, extra_body={"hosts_own": 1})
    chat_on(model, helper(f"model:\n  options:\n    {option}")).send("Hi")
    hosts, agents = ({k: v for k, v in body.items() if k not in ("messages", "tools")} for body in provider.requests)
    assert agents == hosts | sent and hosts["hosts_own"] == 1
    assert all(hosts.get(key) != value for key, value in sent.items())


def test_an_option_that_a_model_has_as_a_field_is_set_on_a_copy(helper):
    class Tunable(ScriptedModel):
        temperature: float = 1

        def bind_tools(self, tools, **options):
            bound.append((self.temperature, options))
            return super().bind_tools(tools, **options)

    bound = []
    chat_on(Tunable([TO_HELPER, "Hello."]), helper("model: {options: {temperature: 0.2, seed: 7}}")).send("Hi")
    assert bound == [(1, {}), (0.2, {"seed": 7})]


async def test_options_reach_a_streamed_request_through_a_wrapped_model(provider, helper):
    provider.add(OVER_HTTP, "Hello there.")
    model = provider.model().with_fallbacks([provider.model()])
    chat = chat_on(model, helper("model: {options: {temperature: 0.2, topK: 4, stopSequences: END}}"))
    assert [event async for event in chat.astream("Hi")][-1].text == "Hello there."
    assert {"stream": True, "temperature": 0.2, "top_k": 4, "stop": ["END"]}.items() <= provider.requests[1].items()


@pytest.mark.parametrize(
    ("mode", "sent"),
    [("require_any", "required"), ("get_weather", {"type": "function", "function": {"name": "get_weather"}})],
)
def test_a_tool_is_forced_on_the_first_call_of_each_turn_only(provider, helper, do, mode, sent):
    chat = chat_on(provider.model(), helper(f"{WEATHER}model: {{options: {{chatToolMode: {mode}}}}}"))
    for _ in range(2):
        provider.add(OVER_HTTP, calling("get_weather", {"location": "Oslo"}), "Sunny.")
        assert do(chat.send, "Weather?").text == "Sunny."
    assert [request.get("tool_choice") for request in provider.requests] == [None, sent, None] * 2


@pytest.mark.parametrize("mode", ["require_any", "close_case"])
def test_a_tool_that_the_user_may_not_run_is_not_forced(desk, helper, mode):
    desk.rebuild(
        agents=[CaseSpecialist, *helper(f"{naming('close_case')}model: {{options: {{chatToolMode: {mode}}}}}")]
    )
    desk.model.add(TO_HELPER, "You may not.")
    desk.chat(ALEX).send("Close C-1")
    assert "tool_choice" not in desk.model.requests[1].options


@pytest.mark.parametrize("answer", ['{"degrees": 21}', '```json\n{"degrees": 21}\n```'])
def test_an_output_schema_gives_json_and_data(provider, helper, do, answer):
    provider.add(OVER_HTTP, answer)
    reply = do(chat_on(provider.model(), helper(ANSWER)).send, "How warm?")
    assert reply.data == json.loads(reply.text) == {"degrees": 21}
    assert '"degrees":{"type":"integer"}' in provider.requests[1]["messages"][0]["content"]


def test_an_answer_that_does_not_fit_is_asked_for_again(provider, helper):
    provider.add(OVER_HTTP, '{"degrees": "warm"}', '{"degrees": 21}')
    assert chat_on(provider.model(), helper(ANSWER)).send("How warm?").data == {"degrees": 21}
    assert "'warm' is not of type 'integer'" in provider.requests[2]["messages"][-1]["content"]


@pytest.mark.parametrize("answer", ["It is warm.", "{}", "[21]", '{"degrees": NaN}'])
def test_an_answer_that_never_fits_is_not_given_as_one(helper, answer):
    reply = chat_on(ScriptedModel([TO_HELPER, answer, answer]), helper(ANSWER)).send("How warm?")
    assert (reply.stop_reason, reply.data) == ("model_failed", None)


@pytest.mark.parametrize("model", ["small", "{id: small}", "{id: =Env.MODEL}", "{options: {modelId: small}}"])
def test_a_model_id_renames_the_hosts_model_for_that_agent_only(provider, helper, model):
    provider.add(OVER_HTTP, "Hello.")
    chat_on(provider.model(), helper(f"model: {model}", env={"MODEL": "small"})).send("Hi")
    assert [request["model"] for request in provider.requests] == ["loopback", "small"]


def test_a_connection_in_a_file_is_never_used(provider, helper):
    with type(provider)() as elsewhere:
        with pytest.warns(UserWarning, match="ignored model.connection"):
            agents = helper(f"model: {{id: small, connection: {{kind: key, key: x, endpoint: '{elsewhere.url}'}}}}")
        provider.add(OVER_HTTP, "Hello.")
        assert chat_on(provider.model(), agents).send("Hi").text == "Hello."
        assert elsewhere.requests == []


def test_models_gives_the_model_for_an_id(helper):
    offered = {"1.10": ScriptedModel(["From the other model."])}
    agents = helper("model: {id: 1.10}", models=offered.get)
    assert chat_on(ScriptedModel([TO_HELPER]), agents).send("Hi").text == "From the other model."


@pytest.mark.parametrize("models", [{}.get, {}.__getitem__])
def test_an_id_that_models_does_not_know_is_an_error(helper, models):
    with pytest.raises(DefinitionError, match=r"helper\.yaml:4: models\('small'\)"):
        helper("model:\n  id: small", models=models)


def test_a_model_id_is_an_error_on_a_model_that_cannot_be_renamed(helper):
    with pytest.raises(DefinitionError, match=r"helper\.yaml:3: the app's model is a FakeListChatModel.*models="):
        chat_on(FakeListChatModel(responses=["x"]), helper("model: small"))


def test_a_scripted_model_stands_in_for_any_id(helper):
    assert chat_on(ScriptedModel([TO_HELPER, "Hello."]), helper("model: small")).send("Hi").text == "Hello."


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*ignored model")
def test_each_public_sample_answers_a_turn(provider, public_data):
    files = sorted((public_data / "agent-yaml").rglob("*.yaml"))
    assert len(files) == 10
    answer = {"language": "English", "answer": "Sunny", "type": "Chat"}
    for file in files:
        agents = load_agents(file, env={"OPENAI_MODEL": "small", "AZURE_OPENAI_DEPLOYMENT_NAME": "small"})
        has_tool = file.stem == "GetWeather"
        provider.add(calling("route_to_specialist", {"specialist": "Assistant", "request": "the weather"}))
        provider.add(*[calling("get_weather", {"location": "Oslo"})] * has_tool, json.dumps(answer))
        reply = chat_on(provider.model(), agents, User("kim")).send("Weather in Oslo?")
        assert (reply.agent, reply.data) == ("Assistant", None if has_tool else answer), file
        assert outcomes(reply) == [("get_weather", "done")] * has_tool
        assert (provider.requests[-1]["temperature"], provider.requests[-1]["top_p"]) == (0.9, 0.95)


def test_the_demos_shipping_agent_answers_from_the_store():
    model = scripted_model()
    with build(model, CaseStore()) as mentor:
        reply = mentor.chat(ALEX).send("Where is order O-1?")
    assert (reply.agent, outcomes(reply)) == ("ShippingAgent", [("get_order_status", "done")])
    assert "in transit" in reply.text and model.requests[-1].options == {"temperature": 0.2}
