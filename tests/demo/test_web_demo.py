"""`mentorgraph demo --web`, driven in Chromium."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect
from support.browser import PHONE
from support.browser import stage as stage
from support.desk import CLOSE, TO_CASES

from mentorgraph.cli import main
from mentorgraph.demo.cases import SAM, CaseStore
from mentorgraph.demo.script import scripted_model
from mentorgraph.demo.web import chat_app, create_app

pytestmark = pytest.mark.slow

SMALL_TARGETS = """(all) => all.filter((one) => {
    const { width, height } = one.getBoundingClientRect();
    return width && Math.min(width, height) < 44;
}).map((one) => one.outerHTML)"""


@pytest.fixture
def store():
    return CaseStore()


@pytest.fixture
def visit(stage, store):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(stage.visit(create_app(scripted_model(), store), **options))


def become(tab, name):
    tab.page.locator("#users").get_by_text(name).click()


def ask(tab, words):
    expect(tab.log).to_have_attribute("aria-busy", "false")
    tab.page.locator("#prompts").get_by_role("button", name=words).click()


def test_one_confirmation_closes_all_the_cases_and_shows_each_before_and_after(visit, store):
    tab = visit()
    tab.press("Close all")
    expect(tab.card.locator("del")).to_have_text(["Before Open", "Before Open", "Before Waiting for customer"])
    tab.page.reload()
    expect(tab.card.locator("ins")).to_have_text(["After Closed"] * 3)
    assert tab.serious_findings() == [] and store.cases == CaseStore().cases
    tab.button("Approve all 3").dispatch_event("click", {"detail": 2})  # the late half of a double click
    expect(tab.button("Approve all 3")).to_be_enabled()
    assert store.cases == CaseStore().cases
    tab.button("Approve all 3").dblclick()
    expect(tab.page.locator("#cases .status")).to_have_text(["Closed"] * 3)
    expect(tab.log).to_contain_text("I closed C-1, C-2, C-3.")
    ask(tab, "Close case C-1")
    expect(tab.log).to_contain_text("already closed")
    expect(tab.states).to_have_text([*["Done"] * 4, "Refused"])


def test_an_edit_by_keyboard_alone_keeps_its_errors_and_survives_a_reload(visit, store):
    tab = visit()
    keyboard = tab.page.keyboard

    def tab_to(name):
        expect(tab.button(name)).to_be_enabled()
        for _ in range(30):
            keyboard.press("Tab")
            if tab.button(name).evaluate("(button) => button.matches(':focus')"):
                return keyboard.press("Enter")
        pytest.fail(f"Tab never reaches {name}")

    tab_to("Close case C-1")
    expect(tab.card).to_be_focused()
    keyboard.press("Enter")  # decides nothing
    tab_to("Edit")
    for key in ("End", "9", "Enter"):
        keyboard.press(key)
    expect(tab.card.get_by_role("alert")).to_have_text("There is no case C-19.")
    for key in ("Tab", "Tab", "End", "Backspace", "Tab", "Space", "Enter"):
        keyboard.press(key)
    expect(tab.card.get_by_label("Resolution")).to_be_focused()
    expect(tab.card.locator(".error")).to_have_text("Fill this in.")
    keyboard.type("Reset by phone\n")
    expect(tab.page.get_by_label("Case C-1")).to_contain_text("Reset by phone")
    expect(tab.message).to_be_focused()
    tab.page.reload()
    expect(tab.log.locator("summary")).to_have_text(re.compile(r"Reset by phone\s+Edited\s+Done"))


def test_on_a_phone_a_second_person_rejects_a_credit_and_the_requester_learns_who_and_why(visit, store):
    tab = visit(**PHONE)
    become(tab, "Alex")
    tab.press("Give a $20 credit")
    expect(tab.card.get_by_role("button")).to_have_text(["Withdraw"])
    tab.message.fill("A draft of Alex's")
    become(tab, "Sam")
    expect(tab.message).to_have_value("")
    tab.press("Close all")
    expect(tab.card.get_by_role("heading")).to_be_in_viewport()
    assert tab.page.locator("button, summary, label.tick, #users label").evaluate_all(SMALL_TARGETS) == []
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 390
    tab.page.get_by_role("button", name="Inbox 1").click()
    tab.inbox.get_by_role("button", name="Reject").click()
    tab.inbox.get_by_label("Reason").fill("It came today")
    assert tab.serious_findings() == []
    tab.inbox.get_by_role("button", name="Reject").click()
    expect(tab.inbox.get_by_role("status")).to_have_text("Give credit: Rejected")
    become(tab, "Alex")
    tab.page.get_by_role("button", name="Chat").click()
    expect(tab.log).to_contain_text("Rejected by Sam · Reason: It came today")
    expect(tab.log).to_contain_text("Case review approved")
    tab.page.set_viewport_size({"width": 800, "height": 390})
    expect(tab.log.locator(".notice")).to_be_in_viewport()
    assert tab.chat.locator(".scroller").bounding_box()["height"] > 220 and store.cases == CaseStore().cases


def test_the_scripted_team_goes_by_the_cases_real_notes_and_conversations_can_be_told_apart(visit):
    tab = visit()
    ask(tab, "Review case C-2")
    expect(tab.log).to_contain_text("Not approved: No note shows")
    ask(tab, "Note on C-2")
    tab.press("Approve")
    expect(tab.log).to_contain_text("Note added")
    ask(tab, "Close case C-1")
    expect(tab.card).to_be_visible()
    tab.press("New conversation")
    ask(tab, "Review case C-2")
    expect(tab.log).to_contain_text("Approved: The notes show")
    tab.press("Conversations, 1 waiting")
    expect(tab.chat.locator(".threads li")).to_have_text([re.compile(r"closure \(2\)"), re.compile("Waiting")])


def test_the_same_page_serves_any_app(stage, desk):
    desk.model.add(TO_CASES, CLOSE, "All right.")
    with stage.visit(chat_app(desk.mentor, {"you": SAM}, title="my_app")) as tab:
        tab.say("Close C-1")
        tab.press("Approve")
        expect(tab.states).to_have_text(["Done"])
        expect(tab.page.get_by_role("heading", name="Support cases")).to_be_hidden()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_the_command_serves_on_loopback_under_its_own_names_only():
    command = [sys.executable, "-c", "import sys, mentorgraph.cli as cli; sys.exit(cli.main())"]
    environment = {name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"}
    options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "demo", "--web", "--port", "0"], **options) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            page = httpx.get(url, timeout=30)
            assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
            assert httpx.get(f"{url}/api/setup").json()["model"] is None
            assert httpx.get(f"{url}/api/cases", headers={"Host": "rebound.example"}).status_code == 400
        finally:
            server.terminate() if sys.exc_info()[0] else server.send_signal(signal.SIGINT)
        assert server.communicate()[1] == ""


def test_a_port_that_cannot_be_used_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["demo", "--web", "--port", str(taken.getsockname()[1])]) == 1
    assert "Choose another with --port" in capsys.readouterr().err
    assert main(["demo", "--web", "--port", "70000"]) == main(["demo", "--port", "8000"]) == 1
