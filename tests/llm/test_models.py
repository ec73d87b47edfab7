"""Models by name and in LangChain's wrappers, their time limit, and the size of a request."""

import base64
import threading
import time
from datetime import timedelta

import pytest
from langchain.chat_models import base, init_chat_model
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import ConfigurableField
from support.desk import LIST, TO_CASES
from support.other_wires import Completions
from support.wire import Anthropic

from mentorgraph import DefinitionError, Limits, Mentor, ModelError, action, load_agents
from mentorgraph.catalog.models import PROVIDER_PREFIXES
from mentorgraph.demo.cases import SAM, CaseStore, build
from mentorgraph.events import Text
from mentorgraph.testing import ScriptedModel, call, route

IMPATIENT = Limits(model_timeout=timedelta(seconds=0.3))


@pytest.fixture
def openai(monkeypatch):
    with Completions() as wire:
        monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        yield wire


@pytest.fixture
def anthropic(monkeypatch):
    with Anthropic() as wire:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", wire.root)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
        yield wire


@pytest.mark.parametrize("name", ["openai:gpt-4.1", "granite3.3:2b", "mistral:7b", "ft:gpt-4.1:acme::1"])
def test_a_name_for_openai_or_a_compatible_server(openai, name):
    openai.add("Hello.")
    Mentor(name).chat(SAM).send("Hi")
    assert openai.requests[0]["model"] == name.removeprefix("openai:")


@pytest.mark.slow
def test_a_name_with_another_providers_prefix_goes_to_that_provider(openai, anthropic):
    anthropic.add("Hello.")
    Mentor("anthropic:claude-sonnet-4-6").chat(SAM).send("Hi")
    assert (anthropic.requests[0]["model"], openai.requests) == ("claude-sonnet-4-6", [])


@pytest.mark.parametrize("name", ["antropic:claude-x", "groq:llama", "granite3.3:2b", "openai:"])
def test_a_name_that_openai_cannot_serve_is_a_mistake_with_no_server_of_the_apps(monkeypatch, name):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    with pytest.raises(DefinitionError, match=r"cannot build the model|is blank"):
        Mentor(name)


def test_the_prefixes_are_those_of_init_chat_model():
    assert {f"{name}:" for name in base._BUILTIN_PROVIDERS} == {*PROVIDER_PREFIXES, "openai:"}


def test_bound_arguments_and_retries_hold_and_an_agents_options_win(openai, do, tmp_path):
    (tmp_path / "a.yaml").write_text("name: A\ndescription: Helps\nmodel: {id: small, options: {temperature: 1}}")
    openai.add(500, route("A"), "Hello.")
    model = openai.model().bind(temperature=0, seed=7).with_retry(wait_exponential_jitter=False).with_config(tags=["t"])
    assert do(Mentor(model, agents=load_agents(tmp_path)).chat(SAM).send, "Hi").text == "Hello."
    sent = [(request["model"], request["temperature"], request["seed"]) for request in openai.requests]
    assert sent == [("loopback", 0, 7), ("loopback", 0, 7), ("small", 1, 7)]


def test_tools_bound_to_the_model_and_a_model_without_tools_are_mistakes(openai):
    with pytest.raises(DefinitionError, match="would not pass the gate"):
        Mentor(openai.model().bind_tools([{"type": "web_search"}]))
    with pytest.raises(DefinitionError, match="FakeListChatModel cannot call tools"):
        build(FakeListChatModel(responses=["Hi"]), CaseStore())


def test_a_fallback_on_another_provider_takes_over_in_mid_turn(openai, anthropic):
    anthropic.add(TO_CASES, LIST, 500)
    openai.add("Three.")
    model = anthropic.model().with_fallbacks([openai.model()])
    assert build(model, CaseStore()).chat(SAM).send("How many?").text == "Three."
    assert "cache_control" not in str(openai.requests)


def test_an_error_of_a_content_filter_is_a_refusal_in_the_apps_words():
    blocked = Exception("The prompt was filtered.")
    blocked.code = "content_filter"
    chat = Mentor(model := ScriptedModel([blocked, "Hello."]), texts={"model_refused": "Nein."}).chat(SAM)
    assert (chat.send("Forbidden").text, chat.send("Hi").text) == ("Nein.", "Hello.")
    assert [message.text for message in model.requests[1].messages[1:]] == ["Hi"]


def test_thinking_with_only_a_closing_tag_is_removed():
    assert Mentor(ScriptedModel(["Let me see.\n</think>\n\nHello."])).chat(SAM).send("Hi").text == "Hello."


@pytest.mark.slow
def test_a_fallback_takes_over_from_a_silent_model(do):
    ended = threading.Event()
    model = ScriptedModel([lambda _: ended.wait(0.6) or "Late."]).with_fallbacks([ScriptedModel(["Hello."])])
    assert do(Mentor(model, limits=IMPATIENT).chat(SAM).send, "Hi").text == "Hello."
    ended.set()


class Slow(ScriptedModel):
    """Pauses before each word for as many seconds as the word says."""

    def _stream(self, *args, **kwargs):
        for chunk in super()._stream(*args, **kwargs):
            time.sleep(float(chunk.text or 0))
            yield chunk


@pytest.mark.slow
def test_the_time_limit_is_on_silence_and_not_on_the_whole_answer():
    chat = Mentor(Slow(["0.1 " * 4 + "0", "0 0.6 0", "0"]), limits=IMPATIENT).chat(SAM)
    assert list(chat.stream("Hi"))[-1].stop_reason == "answered"
    shown = []
    with pytest.raises(ModelError, match="silent"):
        shown.extend(event.text for event in chat.stream("Hi") if isinstance(event, Text))
    assert shown == ["0"] and chat.send("Hi").text == "0"


def ask_graph(mentor, message):
    config = {"configurable": {"thread_id": "t"}}
    return mentor.graph.invoke({"messages": [message]}, config, context={"user": SAM})["messages"][-1].text


@pytest.mark.parametrize("way", ["init_chat_model", "alternatives"])
def test_a_configurable_model_follows_the_runs_config(openai, anthropic, way):
    model = init_chat_model("openai:small", configurable_fields=["model"], temperature=0)
    if way == "alternatives":
        others = {"anthropic:claude-x": anthropic.model()}
        model = openai.model().configurable_alternatives(ConfigurableField(id="model"), **others)
    mentor = build(model, CaseStore())
    openai.add(TO_CASES, "From the default.")
    anthropic.add(TO_CASES, LIST, "From the other.")
    assert ask_graph(mentor, "Hi") == "From the default."
    events = mentor.chat(SAM).stream("Hi", config={"configurable": {"model": "anthropic:claude-x"}})
    assert "".join(event.text for event in events if isinstance(event, Text)) == "From the other."
    assert "list_cases" in anthropic.schemas()


@action(read_only=True)
def page(number: int) -> str:
    """Read a page."""
    return f"Page {number}. ".ljust(50_000, "x")


def characters(request):
    return sum(len(message.text) for message in request.messages)


def test_a_hundred_long_results_share_the_room_of_one_turn():
    model = ScriptedModel([[call("page", number=number) for number in range(100)], "Read."])
    Mentor(model, actions=[page]).chat(SAM).send("Read all")
    results = [message.text for message in model.requests[1].messages if message.type == "tool"]
    assert 100_000 < characters(model.requests[1]) < 130_000
    assert all(f"Page {number}." in text and "[Cut: " in text for number, text in enumerate(results))


def test_the_newest_result_stays_whole_while_older_ones_are_cut():
    model = ScriptedModel([*(call("page", number=number) for number in range(12)), "Read."])
    Mentor(model, actions=[page]).chat(SAM).send("Read on")
    assert max(map(characters, model.requests)) < 130_000
    assert all("[Cut: " not in request.messages[-1].text for request in model.requests)


def test_an_overflow_cuts_the_current_turns_results(openai):
    openai.max_bytes = 20_000
    openai.add(call("page", number=1), "Read.")
    assert Mentor(openai.model(), actions=[page]).chat(SAM).send("Read").text == "Read."


DATA = base64.b64encode(bytes(200_000)).decode()


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}},
        {"type": "image", "base64": DATA, "mime_type": "image/png"},
        {"type": "file", "base64": DATA, "mime_type": "application/pdf"},
    ],
    ids=["openai", "standard", "pdf"],
)
def test_an_image_or_a_file_is_not_counted_as_text(block):
    mentor = Mentor(model := ScriptedModel(["Noted.", "A cat.", "Kim."]))
    for message in ("I am Kim", HumanMessage([{"type": "text", "text": "What is this?"}, block]), "Who am I?"):
        ask_graph(mentor, message)
    assert model.requests[-1].messages[1].text == "I am Kim"
