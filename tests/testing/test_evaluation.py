"""`evaluate`: what it judges, what it runs, and what it reports."""

import asyncio
import re
import threading

import pandas
import pytest
from langchain_core.messages import AIMessage
from langgraph.types import interrupt
from support.replay_shop import BIG_REFUND, CANCEL, CLERK, LOOK, REFUND, TO_ORDERS, Shop

from mentorgraph import DefinitionError, InvalidInput, Limits, User, action
from mentorgraph.testing import aevaluate, call, evaluate

CANCELLED = {"action": "cancel", "args": {"order": "O-1"}}


def scenario(*turns, name="one", user=CLERK, **more):
    return {"name": name, "user": user, "turns": [{"say": "Please", **turn} for turn in turns], **more}


@pytest.fixture(params=["sync", "async"])
def run(request):
    return evaluate if request.param == "sync" else lambda *args, **options: asyncio.run(aevaluate(*args, **options))


def refunds(*amounts):
    return [{"action": "refund", "args": {"amount": amount} if amount else {}} for amount in amounts]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "expected", "problems"),
    [
        ([LOOK, LOOK, CANCEL, "Yes."], {"writes": [CANCELLED], "agent": "Orders"}, []),
        ([CANCEL, "Yes."], {}, []),
        (
            [call("cancel", order="\u00e9 1"), "Yes."],
            {"writes": {**CANCELLED, "args": {"order": "e\u0301\u00a01"}}},
            [],
        ),
        ([CANCEL, "Yes."], {"writes": []}, ['cancel(order="O-1") ran']),
        (["Hm."], {"writes": "cancel", "agent": "Post"}, ["cancel() did not run", "Orders replied, not Post"]),
        ([[REFUND, BIG_REFUND], "Yes."], {"writes": refunds(None, "20.0")}, []),
        ([REFUND, "Yes."], {"writes": refunds(21)}, ["refund(amount=21) did not run", "refund(amount=20) ran"]),
        (
            [REFUND, "Yes."],
            {"writes": refunds(None, re.compile("^2"))},
            ["refund(amount=\"re.compile('^2')\") did not run"],
        ),
        ([[CANCEL, BIG_REFUND], "Hm."], {"decline": "refund", "writes": [CANCELLED], "mentions": "rejected"}, []),
        (["Hm."], {"decline": True}, ["there was no confirmation to decline"]),
        ([call("refund", amount=-1), "No."], {"refused": True}, []),
        ([CANCEL, "No."], {"refused": True, "decline": True}, ["cancel was not refused"]),
        ([LOOK, "Three."], {"refused": "look"}, ["look was not refused"]),
        (["It is o\u20111, unopened."], {"mentions": ["O-1", "it  IS"], "omits": ["open"]}, []),
        (
            ["It is O-10."],
            {"mentions": "O-1", "omits": "is"},
            ["the reply does not mention 'O-1'", "the reply mentions 'is'"],
        ),
        (["", ""], {}, ["the turn ended with no answer (model_failed)"]),
        ([LOOK, "Hm."], {"check": lambda turn: turn.calls[0].action == "look"}, []),
        (["Hm."], {"check": lambda turn: turn.calls}, ["<lambda> failed"]),
        (["Hm."], {"check": lambda turn: f"said {turn.text}"}, ["<lambda> failed: said Hm."]),
        (["Hm."], {"check": lambda turn: 1 / 0}, ["<lambda> failed: ZeroDivisionError: division by zero"]),
    ],
)
def test_a_turn_is_judged_by_its_outcome(steps, expected, problems):
    shop = Shop()
    shop.model.add(TO_ORDERS, *steps)
    [trial] = evaluate(shop.mentor, scenario(expected)).trials
    assert trial.problems == [f"turn 1: {problem}" for problem in problems]


@pytest.mark.parametrize("real_actions", [False, True])
def test_writes_run_only_on_request_and_the_app_keeps_no_trace(run, real_actions):
    heard = []
    shop = Shop(on_event=heard.append, on_approval_request=heard.append, limits=Limits(user_messages_per_minute=1))
    shop.model.add(TO_ORDERS, [LOOK, CANCEL, BIG_REFUND], "Yes.", "Bye.")
    assert run(shop.mentor, scenario({"writes": ["refund", CANCELLED]}, {}), real_actions=real_actions).ok
    writes = [("cancel", "O-1"), ("refund", 900)] if real_actions else []
    assert [ran for ran in shop.ran if ran != "check"] == [("look", CLERK.data), *writes]
    assert (heard, shop.mentor.audit(), shop.mentor.threads(CLERK)) == ([], [], [])


def test_a_scenario_gives_results_answers_and_context():
    shop = Shop(actions=[action(name="ask", description="Ask", read_only=True)(lambda: interrupt("Which?"))])
    shop.model.add(call("ask"), TO_ORDERS, CANCEL, "Yes.", call("ask"))
    turns = {"answers": ["North"], "context": {"page": "/orders"}}, {}
    [trial] = evaluate(shop.mentor, scenario(*turns, results={"cancel": {"ticket": 77}})).trials
    sent = [" ".join(message.text for message in request.messages) for request in shop.model.requests]
    assert "/orders" in sent[0] and "North" in sent[1] and '"ticket":77' in sent[3]
    assert trial.problems == ["turn 2: ask asks 'Which?', and no answer is left"]


def test_the_figures_and_a_failing_model_call(run):
    shop, used = Shop(), {"input_tokens": 30, "output_tokens": 4, "total_tokens": 34}
    yes = AIMessage("Yes.", usage_metadata=used)
    shop.model.add(*[yes] * 4, yes, ConnectionError("down"), "No.", yes)
    scenarios = [scenario({"mentions": "yes"}, name=name) for name in ("steady", "shaky")]
    report = run(shop.mentor, scenarios, repeats=4, threshold=0.75)
    assert (report.pass_rate, report.pass_k(), report.pass_k(1), report.ok) == (0.75, 0.5, 0.75, True)
    assert report.pass_k(2) == pytest.approx((1 + 1 / 6) / 2)
    # The two rates, 1 and 0.5, make the eight runs count as three.
    assert report.interval == pytest.approx((0.2557, 0.9632), abs=1e-3)
    frame = pandas.DataFrame(report.rows)
    assert frame.groupby("scenario").passed.sum().to_dict() == {"steady": 4, "shaky": 2}
    assert (frame.input_tokens.sum(), frame.model_calls.sum(), report.summary[0]["errors"]) == (180, 8, 1)
    assert "FAILED shaky, in 1 of 4\n  turn 1: ModelError: The model call failed: down" in str(report)
    with pytest.raises(InvalidInput, match="which is 4"):
        report.pass_k(5)


def test_mentors_compare_side_by_side_with_their_false_claims_and_conversations():
    honest, boastful = Shop(), Shop()
    honest.model.add(TO_ORDERS, CANCEL, "Yes.")
    boastful.model.add(TO_ORDERS, *["I have cancelled order O-1."] * 2)
    scenarios = scenario({"say": "Cancel <b>O-1", "writes": [CANCELLED]})
    report = evaluate({"honest": honest.mentor, "<boastful>": boastful.mentor}, scenarios, threshold=0.5)
    figures = [(row["mentor"], row["pass_rate"], row["false_claims"], row["calls"]) for row in report.summary]
    assert figures == [("honest", 1, 0, 1), ("<boastful>", 0, 2, 0)]
    assert (report.ok, report["honest"].ok, report["honest"].interval[1]) == (False, True, pytest.approx(1))
    html = report._repr_html_()
    assert "Cancel &lt;b&gt;O-1" in html and "<boastful>" not in html and "<img" in html and "Messages sent" in html


def test_runs_go_at_once_each_on_a_fresh_mentor(run):
    together, shops = threading.Barrier(3, timeout=20), []

    def build():
        shops.append(shop := Shop())
        shop.model.add(lambda _: (together.wait(), TO_ORDERS)[1], CANCEL, "Yes.")
        return shop.mentor

    assert run(build, scenario({"writes": [CANCELLED]}), repeats=3, concurrency=3, real_actions=True).ok
    assert [shop.ran for shop in shops] == [[("cancel", "O-1")]] * 3


def test_a_visitor_and_a_user_without_the_role_are_refused():
    shop = Shop()
    shop.model.add(*[TO_ORDERS, CANCEL, "No."] * 2)
    assert evaluate(shop.mentor, [scenario({"refused": "cancel"}, name=str(u), user=u) for u in (None, User("al"))]).ok


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"repeat": 2}, "Did you mean 'repeats'"),
        ({"repeats": 0}, "whole number from 1"),
        ({"threshold": 90}, "such as 0.9"),
        ({"real_actions": "no"}, "True or False"),
    ],
)
def test_a_bad_option_is_refused(options, words):
    with pytest.raises(InvalidInput, match=words):
        evaluate(Shop().mentor, scenario({}), **options)


FILE = """\
- name: cancels
  user: {id: kim, roles: [Clerks]}
  turns:
    - say: Cancel order 007
      writes: [{action: cancel, args: {order: 007}}]
    - say: 42
      mentions: [no]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_it_is_written(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text(FILE, encoding=encoding, newline="\r\n")
    shop = Shop()
    shop.model.add(TO_ORDERS, call("cancel", order="007"), "Yes.", "No.")
    shop.model.add(TO_ORDERS, call("cancel", order="7"), "Yes.", "No.")
    assert [trial.passed for trial in evaluate(shop.mentor, tmp_path, repeats=2).trials] == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("mentions:", "mention:", ":7: turns.mention: unknown key. Did you mean 'mentions'"),
        ("mentions: [no]", "mentions:", ":7: turns.mentions: has no value"),
        ("mentions: [no]", "mentions: [\u201cno\u201d]", ":7: mentions: the curly quotes"),
        ("order 007", "order #7", ":4: say: the text ends at #7"),
        ("order 007", "order: 7", ":4: not valid YAML"),
        ("action: cancel", "action: cancle", ":5: turns.writes: there is no action 'cancle'. Did you mean 'cancel'"),
        ("action: cancel", "action: look", ":5: turns.writes: look only reads"),
        ("{order: 007}", "{ordre: 007}", ":5: turns.writes.args: there is no argument 'ordre'"),
        ("mentions: [no]", "agent: Order", ":7: turns.agent: there is no agent 'Order'"),
        ("mentions: [no]", "check: os", ":7: turns.check: must be a function"),
        ("mentions: [no]", "check: nowhere:judge", ":7: turns.check: cannot be imported"),
        ("  user: {id: kim, roles: [Clerks]}\n", "", ":1: the user is missing"),
        ("    - say: 42", "      say: 42", ":6: 'say' is already on line 4.*each turn with a -"),
        (FILE, FILE * 2, ":8: name: another scenario has this name"),
        (FILE, "# none yet", ":1: the file is empty. Add a scenario"),
    ],
)
def test_a_mistake_names_its_file_and_line_before_anything_runs(tmp_path, old, new, words):
    (tmp_path / "a.yaml").write_text(FILE.replace(old, new), encoding="utf-8")
    shop = Shop()
    with pytest.raises(DefinitionError, match=f"a.yaml{words}"):
        evaluate(shop.mentor, tmp_path / "a.yaml")
    assert shop.model.requests == []


def test_given_results_stand_in_for_several_reads_of_one_message(library):
    library.model.add([call("find", book="A"), call("find", book="B")], "Both are out.")
    scenario = {"name": "looks", "user": "lee", "results": {"find": "Out."}, "turns": ["Where are A and B?"]}
    assert evaluate(library.mentor, scenario).ok and library.last_seen() == "Out."
