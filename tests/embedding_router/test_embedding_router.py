import json
import re
import subprocess
import sys
import zlib

import pytest
from langchain_core.embeddings import Embeddings

from mentorgraph import DefinitionError, EmbeddingRouter, Mentor, User, action, agent
from mentorgraph.testing import ScriptedModel, call, route

pytest.importorskip("numpy", reason='the extra "routing" is not installed')

CLERK = User("clerk", roles={"Billing"})
PARCELS = [
    f"track parcel delivery {word}"
    for word in ["today", "late", "lost", "abroad", "quickly", "again", "north", "south"]
]
INVOICES = [
    f"refund invoice payment {word}"
    for word in ["twice", "wrong", "early", "partly", "fully", "online", "cash", "card"]
]


class Words(Embeddings):
    """Texts are alike as far as they share words."""

    def __init__(self):
        self.seen, self.failure = [], None

    def embed_documents(self, texts):
        if self.failure:
            raise self.failure
        self.seen += texts
        return [self._vector(text) for text in texts]

    def embed_query(self, text):
        raise AssertionError("requests must be embedded as the examples are")

    def _vector(self, text):
        vector = [0.0] * 1024
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % len(vector)] += 1
        return vector


@agent(description="Tracks a parcel delivery", examples=PARCELS)
class Shipping:
    @action(read_only=True)
    def track(self) -> str:
        """Track the parcel."""
        return "In Leeds"


@agent(description="Gives a refund of an invoice payment", examples=INVOICES, required_roles=["Billing"])
class Billing:
    @action
    def refund(self) -> str:
        """Refund the invoice."""
        return "Refunded"


@pytest.fixture
def words():
    return Words()


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def mentor(model, words):
    with Mentor(model, agents=[Shipping, Billing], router=EmbeddingRouter(words)) as mentor:
        yield mentor


def test_a_clear_request_takes_two_model_calls(mentor, model, do):
    model.add(call("track"), "It is in Leeds.")
    reply = do(mentor.chat(CLERK).send, "Track my parcel delivery")
    assert (reply.agent, reply.text, reply.usage.model_calls) == ("Shipping", "It is in Leeds.", 2)


@pytest.mark.parametrize(
    "text",
    ["Sing a sea shanty", "track parcel delivery and refund invoice payment", "track parcel delivery " * 50],
    ids=["foreign", "two subjects", "long"],
)
def test_a_doubtful_request_goes_to_the_coordinator(mentor, model, text):
    model.add("Let me see.")
    assert mentor.chat(CLERK).send(text).agent == "coordinator"


def test_a_routed_write_is_still_confirmed(mentor, model, do):
    model.add(call("refund"), "Refunded.")
    chat = mentor.chat(CLERK)
    pending = do(chat.send, "Refund my invoice payment").pending
    assert (pending.agent, pending.action) == ("Billing", "refund")
    assert [each.outcome for each in do(chat.approve, pending.id).calls] == ["done"]


def test_a_specialist_that_is_closed_to_the_user_is_never_picked(mentor, model):
    model.add("I cannot do that.")
    assert mentor.chat(User("guest")).send("Refund my invoice payment").agent == "coordinator"
    assert "refund" not in model.requests[0].tool_names


def test_a_wrongly_picked_specialist_hands_back(mentor, model, do):
    model.add(route("coordinator", "a refund"), route("Billing", "a refund"), "Which invoice?")
    reply = do(mentor.chat(CLERK).send, "Track my parcel delivery")
    assert "track" in model.requests[0].tool_names
    assert (reply.agent, reply.text) == ("Billing", "Which invoice?")


def test_a_bare_reply_stays_with_the_conversation_even_if_a_specialist_has_examples_like_it(words):
    voting = [
        "Counts a vote",
        *(f"yes that one {word}" for word in ["wins", "counts", "leads", "passes", "stands", "rules"]),
    ]
    pick = EmbeddingRouter(words).fit({"Voting": voting, "Shipping": PARCELS})
    assert pick("yes, that one", False) == "Voting"
    assert pick("yes, that one", True) is None
    assert pick("track my parcel delivery", True) == "Shipping"


def test_specialists_with_the_same_examples_get_no_request(words, caplog):
    pick = EmbeddingRouter(words).fit({"Post": PARCELS, "Courier": PARCELS})
    assert pick(PARCELS[0], False) is None
    assert "cannot tell the specialists apart" in caplog.text


def test_a_lone_specialist_gets_only_its_own_requests(words):
    pick = EmbeddingRouter(words).fit({"Shipping": PARCELS})
    assert [pick(text, False) for text in ("track my parcel delivery", INVOICES[0])] == ["Shipping", None]


@pytest.mark.parametrize("specialists", [{}, {"Shipping": ["Tracks parcels"], "Billing": ["Refunds invoices"]}])
def test_without_examples_nothing_is_routed_and_the_log_says_why(words, caplog, specialists):
    assert EmbeddingRouter(words).fit(specialists)("Tracks parcels", False) is None
    assert "has no examples" in caplog.text
    assert not words.seen


def test_each_text_is_embedded_once_however_often_the_app_is_built(mentor, words):
    mentor.replace(instructions="Be brief.").close()
    mentor.replace(agents=[Shipping]).close()
    assert set(PARCELS + INVOICES) < set(words.seen)
    assert len(words.seen) == len(set(words.seen))


def test_the_coordinator_routes_when_embedding_fails_for_a_request(mentor, model, words, do, caplog):
    words.failure = ConnectionError("the service is down")
    model.add(route("Shipping", "track it"), "Which parcel?")
    assert do(mentor.chat(CLERK).send, "Track my parcel delivery").agent == "Shipping"
    assert "the service is down" in caplog.text


def test_the_coordinator_routes_when_embedding_fails_at_build_time_and_the_next_build_tries_again(model, words, caplog):
    words.failure = ConnectionError("the service is down")
    model.add("The coordinator here.", "Shipping here.")
    with Mentor(model, agents=[Shipping, Billing], router=EmbeddingRouter(words)) as mentor:
        assert "the service is down" in caplog.text
        words.failure = None
        assert mentor.chat(CLERK).send("Track my parcel delivery").agent == "coordinator"
        with mentor.replace() as rebuilt:
            assert rebuilt.chat(CLERK).send("Track my parcel delivery").agent == "Shipping"


@pytest.mark.parametrize("value", [0.0, float("nan")])
def test_a_meaningless_vector_routes_nothing(mentor, model, words, caplog, value):
    words.embed_documents = lambda texts: [[value] * 1024]
    model.add("Let me see.")
    assert mentor.chat(CLERK).send("Track my parcel delivery").agent == "coordinator"
    assert "zero or not finite" in caplog.text


def test_too_many_examples_are_refused_before_any_is_embedded(words):
    with pytest.raises(DefinitionError, match="up to 5,000"):
        EmbeddingRouter(words).fit({"Shipping": [f"parcel {number}" for number in range(5001)]})
    assert not words.seen


def test_a_model_name_is_refused():
    with pytest.raises(DefinitionError, match="LangChain Embeddings"):
        EmbeddingRouter("all-MiniLM-L6-v2")


def test_only_the_default_model_needs_fastembed(monkeypatch, words):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    with pytest.raises(DefinitionError, match='extra "routing"'):
        EmbeddingRouter()
    assert EmbeddingRouter(words).fit({"Shipping": PARCELS})("track my parcel delivery", False) == "Shipping"


@pytest.mark.slow
def test_importing_the_router_and_mentor_loads_no_slow_package():
    blocked = "numpy=None, fastembed=None, jsonschema=None"
    code = f"import sys; sys.modules.update({blocked}); from mentorgraph import EmbeddingRouter, Mentor"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_the_default_model_routes_many_public_requests_and_rarely_wrongly(public_data):
    pytest.importorskip("fastembed", reason='the extra "routing" is not installed')
    from mentorgraph.embedding_router import local_model

    try:
        local_model.embed(["Is the model here?"])
    except (OSError, ValueError) as error:
        pytest.skip(f"the embedding model cannot be downloaded: {error}")
    data = json.loads((public_data / "clinc150.json").read_text(encoding="utf-8"))
    domains = sorted({each["domain"] for each in data["examples"]})
    examples = {name: [each["text"] for each in data["examples"] if each["domain"] == name][::5] for name in domains}
    pick = EmbeddingRouter().fit({name: [name.replace("_", " "), *examples[name]] for name in domains})
    picks = [(each["domain"], pick(each["text"], False)) for each in data["requests"][::4]]
    right = sum(domain == picked for domain, picked in picks if picked)
    # Looser than the benchmark's means, as this is one draw of examples.
    assert right >= 0.4 * sum(domain is not None for domain, _ in picks)
    assert right >= 0.96 * sum(picked is not None for _, picked in picks)
    assert [pick(text, True) for text in ("yes, that one", "no, the last one", "ok do it")] == [None] * 3
