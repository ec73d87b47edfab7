"""What a notebook shows, read through IPython's own formatter."""

import base64
import socket
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from IPython.core.formatters import DisplayFormatter
from support.desk import CLOSE, LIST, TO_CASES, Desk
from support.stock import RESTOCK_ALL, STOCK

from mentorgraph import AccessDenied, Member, Mentor, ModelRouter, User, action, agent, team
from mentorgraph.demo.cases import ALEX, SAM, CaseStore, build
from mentorgraph.demo.script import scripted_model
from mentorgraph.display import chat_html, graph_svg
from mentorgraph.testing import Recording, ScriptedModel, call, replay

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = '"><script>alert(1)</script><a href=x onclick=y>'


class Page(HTMLParser):
    """An object's HTML: its text, and its tags with their attributes."""

    def __init__(self, subject):
        super().__init__()
        self.pieces, self.tags = [], []
        self.feed(DisplayFormatter().format(subject)[0]["text/html"])
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_data(self, data):
        self.pieces.append(data)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def has_in_order(self, *texts):
        place = 0
        for text in texts:
            assert text in self.text[place:], self.text
            place = self.text.index(text, place) + len(text)
        return True


@pytest.fixture
def demo():
    with build(scripted_model(), CaseStore()) as mentor:
        yield mentor


def dozen(handoffs, **options):
    names = [f"Specialist{'X' * 4 * i}" for i in range(12)]
    marks = (agent(description="Helps", handoff_to=[n for n in names[:handoffs] if n != name]) for name in names)
    return Mentor(
        ScriptedModel(), agents=[mark(type(n, (), {})) for mark, n in zip(marks, names, strict=True)], **options
    )


@pytest.fixture(params=["demo", "empty", "dozen", "tangled"])
def any_mentor(request, demo):
    builders = {"empty": lambda: Mentor(ScriptedModel()), "tangled": lambda: dozen(12)}
    builders |= {"demo": lambda: demo, "dozen": lambda: dozen(0, router=ModelRouter())}
    with builders[request.param]() as mentor:
        yield mentor


def test_the_picture_has_the_nodes_and_edges_of_the_compiled_graph(any_mentor):
    real, picture = any_mentor.graph.get_graph(), ElementTree.fromstring(graph_svg(any_mentor.graph))
    labels = [text.text for text in picture.iter(f"{SVG}text")]
    assert set(real.nodes) - {"__start__", "__end__"} <= set(labels)
    edges = {tuple(group.get("data-edge").split()): len(group) for group in picture.iter(f"{SVG}g")}
    assert set(edges) == {(edge.source, edge.target) for edge in real.edges}
    for source, target in (edge for edge, shapes in edges.items() if not shapes):
        below = " ".join(labels[labels.index(source) :])
        assert f"hands to {target}" in below or f", {target}" in below


def test_no_boxes_overlap_or_leave_the_picture(any_mentor):
    picture = ElementTree.fromstring(graph_svg(any_mentor.graph))
    solid = [box for box in picture.iter(f"{SVG}rect") if not box.get("fill-opacity")]
    *rows, gate = [[int(box.get(key)) for key in ("x", "y", "width", "height")] for box in solid]
    for (x, y, width, height), following in zip(rows, [*rows[1:], [0, int(picture.get("height"))]], strict=True):
        assert y + height < following[1] and x + width < gate[0]
    assert gate[0] + gate[2] < int(picture.get("width")) < 900


def test_a_mentor_shows_its_picture_and_who_can_do_what_with_no_network(demo, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: pytest.fail("It looked up a host."))
    page = Page(demo)
    [source] = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    bundle = DisplayFormatter().format(demo.graph)[0]
    assert bundle.keys() == {"text/plain", "image/svg+xml"}
    assert base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")).decode() == bundle["image/svg+xml"]
    assert "CaseSpecialist close_case Supervisors the requester" in page.text


def test_the_picture_in_the_docs_is_the_demos(demo):
    saved = Path(__file__).parents[2] / "docs" / "images" / "graph.svg"
    assert saved.read_text(encoding="utf-8").strip() == graph_svg(demo.graph), "docs/jupyter.md says how to redraw it"


def test_a_reply_shows_its_calls_and_what_waits(desk):
    desk.model.add(TO_CASES, LIST, CLOSE, "Closed.")
    reply = desk.chat().send("Close C-1")
    assert Page(reply).has_in_order("done list_cases()", "close_case waits for confirmation", 'resolution "fixed"')
    assert Page(desk.chat().approve(reply.pending.id)).has_in_order("done close_case(", "CaseSpecialist Closed.")


def test_a_chat_shows_what_really_ran_and_only_to_its_owner(desk):
    assert Page(desk.chat()).text == "No messages yet."
    desk.chat().approve(desk.pause("Closed.").id, {"case_number": "C-2", "resolution": "edited"})
    desk.pause()
    ran = 'done close_case(case_number="C-2", resolution="edited")'
    assert Page(desk.chat()).has_in_order("Sam Close C-1", "coordinator → CaseSpecialist", ran, "Closed.", "waits for")
    with pytest.raises(AccessDenied):
        chat_html(desk.chat(ALEX))


@pytest.mark.parametrize(
    ("user", "request_", "ending"),
    [
        (SAM, "Review case C-2 for closure", "not approved No note shows"),
        (ALEX, "Give a $20 credit on C-3 for the late parcel", "approved The credit is within"),
    ],
)
def test_a_teams_discussion_is_shown_once(demo, user, request_, ending):
    chat = demo.chat(user)
    reply = chat.send(request_)
    for page in map(Page, filter(None, [reply, reply.pending, chat])):
        assert page.has_in_order("CaseReview", "analyst : Case C-", ending)
        assert page.text.count(ending) == 1 and "give_verdict" not in page.text


def test_a_batch_shows_each_calls_preview_and_sources_and_then_who_decided(desk):
    desk.rebuild(agents=[], actions=STOCK)
    desk.model.add(RESTOCK_ALL, "Restocked.")
    chat = desk.chat()
    reply = chat.send("Restock S-1 and S-2")
    for page in map(Page, [reply, reply.pending, chat, chat.transcript()]):
        first = "1 of 3: restock", 'sku "S-1" from the user', "Before After count 0 5"
        assert page.has_in_order(*first, "3 of 3: restock", 'sku "S-3" from no known source')
    one, two, three = (asked.id for asked in reply.pending.batch)
    reply = chat.approve([one, two], {two: {"sku": "S-2", "count": 7}}, reject=three, reason="Enough")
    for page in map(Page, [reply, chat]):
        edited = "count=7)", 'Approved by Sam, who edited it from (sku="S-2", count=5).', "sku S-2 count 7"
        assert page.has_in_order(*edited, "Rejected by Sam: Enough", "Restocked.", *reply.notices)


def test_a_repeat_a_question_and_a_call_that_was_set_aside_are_shown_as_such(desk):
    desk.rebuild(agents=[], actions=STOCK)
    first, second, _ = RESTOCK_ALL
    desk.model.add(first, second, first, call("find_shelf"))
    chat = desk.chat()
    again = chat.approve(chat.approve(chat.send("Restock").pending.id).pending.id)
    assert Page(again).has_in_order("already done once", "warning The same change has already been made")
    asking = chat.send("Where is it?")
    for page in map(Page, [asking, chat]):
        assert page.has_in_order("set aside restock(", "find_shelf waits for an answer Which shelf?")


def test_a_report_shows_each_difference(desk):
    desk.chat().approve(desk.pause("Closed.").id)
    recording = Recording.from_thread(desk.mentor, "t")
    assert Page(replay(recording, desk.mentor)).text.startswith("ok The replay matches")
    report = replay(recording, desk.mentor, users=[User("sam")])
    first = report.differences[0]
    assert Page(report).has_in_order("failed", first.summary, "expected", first.expected, "actual", first.actual)


def test_text_from_users_models_and_results_stays_text():
    @team(description=HOSTILE)
    class Review:
        first = Member("Speak.")
        lead = Member("Decide.")

    @action(required_roles=[HOSTILE], description=HOSTILE, reviewed_by="Review")
    def write(values: dict[str, str]) -> str:
        return HOSTILE

    user = User("u", [HOSTILE], name=HOSTILE)
    with Desk(agents=[], toolbox=[Review], actions=[write]) as desk:
        verdict = call("give_verdict", approved=True, reason=HOSTILE)
        desk.model.add(call("write", values={HOSTILE: "\u202egnirts"}), HOSTILE, verdict, HOSTILE)
        chat = desk.chat(user)
        asking = chat.send(HOSTILE)
        done = chat.approve(asking.pending.id)
        report = replay(Recording.from_thread(desk.mentor, "t"), desk.mentor, users=[User("u")])
        for page in map(Page, [desk.mentor, asking, asking.pending, done, chat, report]):
            assert "<script>alert(1)</script>" in page.text and "\u202e" not in page.text
            assert not {"script", "a"} & {tag for tag, _ in page.tags}
            assert {name for _, attributes in page.tags for name in attributes} <= {"style", "class", "src", "alt"}


@pytest.mark.slow
def test_displays_need_no_extra_and_the_widget_names_its_own():
    code = """
import sys
sys.modules.update(ipywidgets=None, IPython=None)
from mentorgraph import Mentor
from mentorgraph.testing import ScriptedModel
print(Mentor(ScriptedModel())._repr_html_()[:4])
import mentorgraph.notebook
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stdout == "<div\n" and 'needs the extra "notebook"' in ran.stderr
