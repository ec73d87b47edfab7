"""The widget, pressed from Python."""

import ipywidgets
import pytest
from support.desk import CLOSE, CLOSE_2, TO_CASES

from mentorgraph import InvalidInput
from mentorgraph.demo.cases import ALEX, SAM, CaseStore, build
from mentorgraph.demo.script import scripted_model
from mentorgraph.notebook import ChatWidget


def find(widget, kind):
    inner = (found for child in getattr(widget, "children", ()) for found in find(child, kind))
    return [widget] if isinstance(widget, kind) else list(inner)


def buttons(widget):
    return {button.description: button for button in find(widget, ipywidgets.Button)}


def shown(widget):
    return "".join(html.value for html in find(widget, ipywidgets.HTML))


def say(widget, text):
    find(widget, ipywidgets.Text)[-1].value = text
    buttons(widget)["Send"].click()


def switch(widget, label):
    find(widget, ipywidgets.Dropdown)[0].label = label


@pytest.fixture
def widget(desk):
    """With the closing of C-1 pending."""
    widget = ChatWidget(desk.mentor, [SAM, ALEX, None])
    desk.model.add(TO_CASES, CLOSE)
    say(widget, "Close C-1")
    return widget


def test_a_double_click_runs_one_call_and_does_not_approve_the_next(desk, widget):
    desk.model.add(CLOSE_2)
    approve = buttons(widget)["Approve"]
    approve.click()
    approve.click()
    assert (desk.closes("C-1"), desk.closes("C-2"), widget.chat.pending.args["case_number"]) == (1, 0, "C-2")


def test_a_bad_edit_is_explained_and_kept_until_it_is_right(desk, widget):
    buttons(widget)["Edit"].click()
    [editor] = find(widget, ipywidgets.Textarea)
    for editor.value, problem in [("{", "not valid JSON"), ("null", "JSON object"), ("{}", "does not fit close_case")]:
        buttons(widget)["Approve as edited"].click()
        assert problem in shown(widget) and find(widget, ipywidgets.Textarea) == [editor]
    desk.model.add("Closed.")
    editor.value = '{"case_number": "C-2", "resolution": "fixed"}'
    buttons(widget)["Approve as edited"].click()
    assert (desk.closes("C-1"), desk.closes("C-2")) == (0, 1)
    assert "Closed." in shown(widget) and "does not fit" not in shown(widget) and buttons(widget).keys() == {"Send"}


def test_a_cancelled_edit_does_not_run(desk, widget):
    desk.model.add("Closed.")
    buttons(widget)["Edit"].click()
    find(widget, ipywidgets.Textarea)[0].value = '{"case_number": "C-2", "resolution": "fixed"}'
    buttons(widget)["Cancel the edit"].click()
    buttons(widget)["Approve"].click()
    assert (desk.closes("C-1"), desk.closes("C-2")) == (1, 0)


def test_a_rejection_carries_its_reason(desk, widget):
    desk.model.add("I left it.")
    find(widget, ipywidgets.Text)[0].value = "Too soon"
    buttons(widget)["Reject"].click()
    assert "Too soon" in desk.last_seen() and desk.closes() == 0


def test_each_user_has_a_thread_of_their_own(widget):
    for label in ("Alex (Agents)", "A visitor"):
        switch(widget, label)
        assert "No messages yet." in shown(widget) and "Approve" not in buttons(widget)
    switch(widget, "Sam (Supervisors)")
    assert "Close C-1" in shown(widget) and "Approve" in buttons(widget)


def test_a_models_failure_is_shown_beside_the_write_that_ran(desk, widget):
    desk.model.add(RuntimeError("<b>overloaded</b>"))
    buttons(widget)["Approve"].click()
    assert "&lt;b&gt;overloaded" in shown(widget) and "Case C-1 closed." in shown(widget)


def test_the_answer_appears_as_it_arrives(desk):
    widget, seen = ChatWidget(desk.mentor, SAM, ["Hello"]), []
    find(widget, ipywidgets.HTML)[1].observe(lambda change: seen.append(change.new), "value")
    desk.model.add("One two")
    buttons(widget)["Hello"].click()
    assert any("One" in html and "two" not in html for html in seen) and shown(widget).count("One two") == 1


@pytest.mark.parametrize(
    ("label", "button", "outcome"),
    [
        ("Sam (Supervisors)", "Approve", "done"),
        ("Sam (Supervisors)", "Reject", "rejected"),
        ("Alex (Agents)", "Withdraw", "rejected"),
    ],
)
def test_a_second_person_decides_after_the_switch(label, button, outcome):
    with build(scripted_model(), CaseStore()) as mentor:
        widget = ChatWidget(mentor, [ALEX, SAM])
        say(widget, "Give a $20 credit on C-3 for the late parcel")
        assert buttons(widget).keys() == {"Withdraw", "Send"}
        switch(widget, label)
        buttons(widget)[button].click()
        assert [record.outcome for record in mentor.audit()] == [outcome]
        assert buttons(widget).keys() == {"Send"}


@pytest.mark.parametrize("users", [[], "sam"])
def test_it_needs_real_users(desk, users):
    with pytest.raises(InvalidInput, match="User"):
        ChatWidget(desk.mentor, users)
