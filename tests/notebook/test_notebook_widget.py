"""The widget, pressed from Python."""

import re
from datetime import UTC, datetime

import ipywidgets
import pytest
from support.desk import CLOSE, CLOSE_2, TO_CASES
from support.stock import RESTOCK_ALL, STOCK

from mentorgraph import AccessDenied, InvalidInput, action
from mentorgraph.demo.cases import ALEX, SAM, CaseStore, build
from mentorgraph.demo.script import scripted_model
from mentorgraph.notebook import ChatWidget
from mentorgraph.testing import call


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
    desk.model.add("One. Two")
    buttons(widget)["Hello"].click()
    assert any("One" in html and "Two" not in html for html in seen) and shown(widget).count("One. Two") == 1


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


def choose(widget, *choices):
    for toggles, choice in zip(find(widget, ipywidgets.ToggleButtons), choices, strict=True):
        toggles.value = choice


def audited(mentor):
    return [(record.args["count"], record.outcome, record.reason) for record in mentor.audit()]


def test_one_click_approves_some_edits_some_and_rejects_the_rest(desk):
    widget, seen = ChatWidget(desk.rebuild(agents=[], actions=STOCK), SAM), []
    find(widget, ipywidgets.HTML)[1].observe(lambda change: seen.append(change.new), "value")
    desk.model.add(RESTOCK_ALL, "Restocked.")
    say(widget, "Restock")
    assert buttons(widget).keys() == {"Approve 3", "Reject all", "Send"} and shown(widget).count("3 of 3") == 1
    choose(widget, "Approve", "Edit", "Reject")
    find(widget, ipywidgets.Textarea)[1].value = '{"sku": "S-2", "count": 7}'
    find(widget, ipywidgets.Text)[0].value = "Enough"
    buttons(widget)["Approve 2, reject 1"].click()
    assert audited(desk.mentor) == [(5, "done", None), (7, "done", None), (5, "rejected", "Enough")]
    assert any('<progress value="0.5"' in html and "Counting" in html for html in seen)
    assert "was rejected, and did not run" in shown(widget) and "<progress" not in shown(widget)


def test_an_approver_decides_a_batch_of_which_the_requester_withdrew_a_part(desk):
    needing_sam = [action(STOCK[0], approver_roles=["Supervisors"])]
    widget = ChatWidget(desk.rebuild(agents=[], actions=needing_sam, find_user=lambda *_: ALEX), [ALEX, SAM])
    desk.model.add(RESTOCK_ALL, "One is restocked.")
    say(widget, "Restock")
    assert buttons(widget)["Waiting"].disabled
    choose(widget, "Wait", "Wait", "Withdraw")
    buttons(widget)["Withdraw 1"].click()
    switch(widget, "Sam (Supervisors)")
    choose(widget, "Approve", "Reject")
    buttons(widget)["Approve 1, reject 1"].click()
    assert [outcome for _, outcome, _ in audited(desk.mentor)] == ["done", "rejected", "rejected"]


def test_a_question_is_a_form_that_stays_until_its_answer_fits(desk):
    widget = ChatWidget(desk.rebuild(agents=[], actions=STOCK), SAM)
    desk.model.add(call("find_shelf"), "There.")
    say(widget, "Where?")
    fields = {one.description: one for kind in (ipywidgets.Text, ipywidgets.Dropdown) for one in find(widget, kind)}
    assert "Which shelf?" in shown(widget) and fields["Side"].value is None
    fields["Side"].value, fields["Is cold"].value = "right", "No"
    for fields["Row"].value, problem in [("", "row"), ("three", "not valid JSON"), ("1.5", "does not fit")]:
        buttons(widget)["Answer"].click()
        assert problem in shown(widget) and widget.chat.question
    fields["Row"].value = "3"
    buttons(widget)["Answer"].click()
    assert widget.chat.transcript()[1].result == {"side": "right", "row": 3, "is_cold": False, "note": None}


def test_it_opens_a_stored_thread_as_its_owner_and_starts_afresh(desk):
    desk.pause("Closed.", "Hello.")
    with pytest.raises(AccessDenied):
        ChatWidget(desk.mentor, ALEX, thread_id="t")
    widget = ChatWidget(desk.mentor, [ALEX, SAM], thread_id="t")
    buttons(widget)["Approve"].click()
    assert desk.closes() == 1

    threads = find(widget, ipywidgets.Dropdown)[1]
    threads.label = "New chat"
    assert "No messages yet." in shown(widget)
    say(widget, "Hi")
    assert (threads.label, len(desk.mentor.threads(SAM))) == ("1. Hi", 2)
    threads.label = "2. Close C-1"
    assert "Closed." in shown(widget) and "Hello." not in shown(widget) and widget.chat.thread_id == "t"


@pytest.mark.slow
def test_a_long_thread_opens_at_its_end(desk):
    for number in range(21):
        desk.model.add("Yes.")
        desk.chat().send(f"Message {number}.")
    widget = ChatWidget(desk.mentor, SAM, thread_id="t")
    assert "Message 1." in shown(widget) and "Message 0." not in shown(widget)
    buttons(widget)["Show earlier"].click()
    assert "Message 0." in shown(widget) and "Show earlier" not in buttons(widget)


def test_an_agents_markdown_is_rendered_but_runs_nothing_fetches_nothing_and_hides_no_address(desk):
    widget = ChatWidget(desk.mentor, SAM)
    desk.model.add(
        "**Bold** <img src=x onerror=y> ![a](https://x.example/i) [b](javascript:alert(1)) [c](/api/kernels) &#x202e; "
        '[https://bank.example](https://x.example/"onclick=y)\n\n|h|\n|-|\n|1|\n\n```"><script>\ncode\n```'
    )
    say(widget, "*mine*")
    html = shown(widget)
    assert "<strong>Bold</strong>" in html and "<td>1</td>" in html and "*mine*" in html
    assert "<img" not in html and "<script" not in html and "\u202e" not in html
    links = re.findall(r'<a href="([^"]*)"[^>]*>([^<]*)</a>', html)
    assert links == [(address, address) for address in ("https://x.example/i", "https://x.example/%22onclick=y")]


@pytest.mark.parametrize("users", [[], "sam"])
def test_it_needs_real_users(desk, users):
    with pytest.raises(InvalidInput, match="User"):
        ChatWidget(desk.mentor, users)


def uploaded(name, content):
    return {"name": name, "content": memoryview(content), "type": "", "size": 1, "last_modified": datetime.now(UTC)}


def test_a_message_takes_the_attached_files_and_the_context_of_that_moment(desk):
    pages = iter(["C-1", "C-2"])
    widget = ChatWidget(desk.mentor, SAM, context=lambda: {"case": next(pages)})
    [upload] = find(widget, ipywidgets.FileUpload)
    upload.value = [uploaded("a.zip", b"PK\xff")]
    say(widget, "Look")
    assert "is not a PNG" in shown(widget) and find(widget, ipywidgets.Text)[-1].value == "Look"
    upload.value = [uploaded("a.csv", b"sku,count")]
    desk.model.add("Seen.")
    say(widget, "")
    assert "sku,count" in desk.last_seen() and "C-2" in desk.last_seen()
    assert "Attached: a.csv" in shown(widget) and not upload.value
