"""The terminal chat: what it shows, and what the person's answers do."""

import io

import pytest
from langchain_core.messages import AIMessage
from langgraph.types import interrupt

from mentorgraph import CallContext, Confirm, Mentor, User, action
from mentorgraph.demo.terminal import Terminal
from mentorgraph.testing import ScriptedModel, call

SAM, KIM = User("sam"), User("kim", ["Finance"])
FORM = {
    "type": "object",
    "properties": {"size": {"enum": ["S", "M"]}, "count": {"type": "integer"}, "gift": {"type": "boolean"}},
    "required": ["size", "count"],
}


@pytest.fixture
def done():
    return []


@pytest.fixture
def chat(monkeypatch, capsys, done):
    """Types lines into a chat with this script, and gives what was printed."""

    def preview(case: str):
        return Confirm(f"Close {case}\n  [call] forged", before={"status": "Open"}, after={"status": "Closed"})

    @action(check=preview)
    def close(case: str):
        """Close a case."""
        done.append(case)

    @action(approver_roles=["Finance"])
    def refund(order: str):
        """Refund an order."""
        done.append(order)

    @action(read_only=True, show_result=True, untrusted=True)
    def export(context: CallContext):
        """Export the cases."""
        context.progress("Halfway", 0.5)
        return {"case": "C-77"}

    @action(read_only=True)
    def ask(form: bool):
        """Ask the user."""
        done.append(interrupt("Which\x1b[2J one?", response_schema=FORM if form else None))

    def run(typed, *script, approver=None, meanwhile=None):
        lines = io.StringIO(typed)

        def type_line(prompt):
            print(prompt, end="")
            if meanwhile and "look again" in prompt:
                meanwhile(mentor)
            if not (line := lines.readline()):
                raise EOFError
            return line

        monkeypatch.setattr("builtins.input", type_line)
        with Mentor(ScriptedModel(script), actions=[close, refund, export, ask], find_user=lambda *_: SAM) as mentor:
            Terminal(mentor, approver).converse([SAM])
        return capsys.readouterr().out

    return run


FOUR = [call("close", case=f"C-{number}") for number in range(1, 5)]


@pytest.mark.parametrize(
    ("answer", "closed"),
    [("y", "1234"), ("n", ""), ("1, 2-3", "123"), ("5\n1 x\n3-1\n0\n\n1", "1"), ("/quit", "")],
)
def test_a_batch_takes_one_decision(chat, done, answer, closed):
    printed = chat(f"Close them\n{answer}\n", FOUR, "That is all.")
    assert done == [f"C-{number}" for number in closed]
    assert printed.count("[confirm 4 of 4]") == 1 and printed.count('status: "Open" -> "Closed"') == 4
    assert printed.count("[notice]") == 4 - len(closed) and "\n  [call] forged" not in printed


def test_a_call_after_a_rejected_one_runs_once_it_is_approved(chat, done):
    chat("Close them\n2\ny\n", FOUR[:2], "That is all.")
    assert done == ["C-2"]


def test_progress_results_sources_and_warnings_are_shown(chat):
    printed = chat("Close it\ny\n", call("export"), call("close", case="C-77"), "That is all.")
    expected = ["[progress] Halfway (50%)", '[result] {"case": "C-77"}', "case comes from a result", "Warning: "]
    places = [printed.index(words) for words in expected]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("form", "typed", "answer"),
    [
        (False, "42\n", "42"),
        (True, "M\n2\ny\n", {"size": "M", "count": 2, "gift": True}),
        (True, "XL\n2\n\nS\n1\n\n", {"size": "S", "count": 1}),
    ],
)
def test_a_question_is_answered_by_its_schema(chat, done, form, typed, answer):
    printed = chat(f"Order one\n{typed}", call("ask", form=form), "Thanks.")
    assert done == [answer] and "[question] Which" in printed and "Thanks." in printed and "\x1b" not in printed


def test_the_input_may_end_at_a_question(chat, done):
    assert "left undecided" in chat("Order one\n", call("ask", form=False)) and done == []


def test_a_cut_off_answer_says_so(chat):
    printed = chat("Hi\n", AIMessage("It is", response_metadata={"finish_reason": "length"}))
    assert printed.count("cut off") == 1


def test_the_requester_cannot_stand_in_for_the_second_person(chat, done):
    printed = chat("Refund O-1\ny\nw\n", call("refund", order="O-1"), "That is all.")
    assert done == [] and "someone else who is in Finance" in printed and "rejected" in printed


def test_a_second_persons_decision_is_shown_once_it_is_made(chat, done):
    def approve(mentor):
        mentor.approve(KIM, mentor.approvals(KIM)[0].id)

    printed = chat("Refund O-1\n\n", call("refund", order="O-1"), "That is all.", meanwhile=approve)
    assert done == ["O-1"] and 'refund(order="O-1"): done\ncoordinator: That is all.' in printed


def test_a_mixed_batch_goes_to_each_of_its_deciders(chat, done):
    chat("Do both\ny\ny\n", [FOUR[0], call("refund", order="O-1")], "That is all.", approver=KIM)
    assert done == ["C-1", "O-1"]


def test_a_new_conversation_forgets_the_old(chat):
    printed = chat("One\n/new\nTwo\n", "First.", lambda request: f"I heard {'One' in str(request.messages)}.")
    assert "I heard False." in printed
