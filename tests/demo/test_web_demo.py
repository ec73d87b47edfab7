"""`mentorgraph demo --web`, driven in Chromium."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from support.desk import CLOSE, CLOSE_2, TO_CASES
from support.web import serving

from mentorgraph.cli import main
from mentorgraph.demo.cases import CaseStore
from mentorgraph.demo.script import scripted_model
from mentorgraph.demo.web import create_app
from mentorgraph.testing import ScriptedModel, call, route

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
RESOLUTION = "The customer can sign in again"
HTML = '<img src="x" onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("a browser: put chromium on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-sync", "--no-first-run"])


class Demo:
    def __init__(self, page, store):
        self.page, self.store = page, store
        self.box, self.log = page.locator("#pending .confirmation"), page.locator("#log")

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def press(self, name):
        expect(self.log).to_have_attribute("aria-busy", "false")
        self.button(name).click()

    def say(self, text):
        self.page.get_by_label("Message", exact=True).fill(text)
        self.press("Send")

    def become(self, name):
        self.page.locator("#users").get_by_text(name).click()

    def case(self, number):
        return self.page.get_by_label(f"Case {number}")


@pytest.fixture
def open_demo(browser):
    """Opens the page. Afterwards, it must have raised no error, and asked nothing of another server."""
    with ExitStack() as stack:
        errors, urls = [], []

        def open_demo(model=None, store=None, width=1200):
            store = store or CaseStore()
            url = stack.enter_context(serving(create_app(model or scripted_model(), store)))
            page = stack.enter_context(browser.new_context(viewport={"width": width, "height": 760})).new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: request.url.startswith(url) or urls.append(request.url))
            page.goto(url)
            return Demo(page, store)

        yield open_demo
    assert (errors, urls) == ([], [])


def test_a_confirmation_survives_a_reload_and_approving_it_closes_the_case(open_demo):
    demo = open_demo()
    expect(demo.page.get_by_text("The model is scripted")).to_be_visible()
    demo.press("Close case C-1")
    expect(demo.box).to_contain_text(RESOLUTION)
    expect(demo.log).to_contain_text("coordinator → CaseSpecialist")
    demo.page.reload()
    expect(demo.box).to_contain_text(RESOLUTION)
    expect(demo.log).to_contain_text("Close case C-1")
    assert demo.store.cases["C-1"].status == "Open"
    demo.press("Approve")
    expect(demo.log).to_contain_text("Case C-1 closed.")
    expect(demo.case("C-1")).to_contain_text("Closed")
    expect(demo.box).to_have_count(0)


def test_a_rejection_and_a_refusal_change_nothing(open_demo):
    demo = open_demo()
    demo.press("Close case C-1")
    demo.press("Reject")
    expect(demo.log).to_contain_text("It was declined")
    expect(demo.log.locator(".badge")).to_have_text(["rejected"])
    demo.become("Alex")
    demo.press("Close case C-2")
    expect(demo.log).to_contain_text("you are not allowed")
    expect(demo.log.locator(".badge")).to_have_text(["refused"])
    expect(demo.box).to_have_count(0)
    assert demo.store.cases == CaseStore().cases


def test_a_double_click_approves_once_and_not_the_next_confirmation(open_demo):
    demo = open_demo(ScriptedModel([TO_CASES, [CLOSE, CLOSE_2], "Closed both."]))
    demo.say("Close both")
    expect(demo.box).to_contain_text("C-1")
    expect(demo.log).to_have_attribute("aria-busy", "false")
    demo.button("Approve").dblclick()
    expect(demo.box).to_contain_text("C-2")
    expect(demo.log).to_have_attribute("aria-busy", "false")
    demo.button("Approve").dispatch_event("click", {"detail": 2})  # a second click that came late
    demo.press("Reject")
    expect(demo.log.locator(".badge")).to_have_text(["done", "rejected"])
    expect(demo.page.locator("#problem")).to_be_empty()
    assert [demo.store.cases[number].notes.count("fixed") for number in ("C-1", "C-2")] == [1, 0]


def test_an_edit_can_be_made_by_keyboard_alone(open_demo):
    demo = open_demo()
    keyboard = demo.page.keyboard

    def tab_to(name):
        expect(demo.log).to_have_attribute("aria-busy", "false")
        for _ in range(20):
            keyboard.press("Tab")
            if (
                demo.page.evaluate("document.activeElement.matches('button') && document.activeElement.textContent")
                == name
            ):
                return keyboard.press("Enter")
        pytest.fail(f"Tab never reaches {name}")

    tab_to("Close case C-1: the customer can sign in again")
    expect(demo.box).to_be_focused()
    keyboard.press("Enter")  # decides nothing
    tab_to("Edit")
    expect(demo.button("Save and approve")).to_be_in_viewport()
    keyboard.press("Tab")
    keyboard.type("Reset by phone")
    keyboard.press("Enter")
    expect(demo.case("C-1")).to_contain_text("Reset by phone")
    expect(demo.log.locator(".call")).to_have_text([re.compile("Reset by phone.*done")])
    expect(demo.page.get_by_label("Message", exact=True)).to_be_focused()
    assert RESOLUTION not in demo.store.cases["C-1"].notes


def test_a_team_reviews_a_credit_and_a_second_person_approves_it_on_a_phone(open_demo):
    demo = open_demo(width=360)
    demo.become("Alex")
    demo.press("Give a $20 credit")
    expect(demo.log).to_contain_text("Case C-3 is waiting for customer.")
    expect(demo.box).to_contain_text("CaseReview approved")
    expect(demo.box.get_by_role("button")).to_have_text(["Withdraw"])
    assert demo.page.evaluate("document.documentElement.scrollWidth") == 360
    demo.become("Sam")
    demo.press("Inbox 1")
    expect(demo.page.locator("#inbox")).to_contain_text("Alex asks for approval")
    demo.press("Approve")
    expect(demo.page.get_by_role("status")).to_have_text("give_credit: done")
    demo.become("Alex")
    demo.press("Chat")
    expect(demo.log).to_contain_text("has a credit of $20")
    assert demo.store.cases["C-3"].notes == ["Credit of $20: The parcel is late"]


def test_the_scripted_team_goes_by_the_cases_real_notes(open_demo):
    demo = open_demo()
    demo.press("Review case C-2")
    expect(demo.log).to_contain_text("Not approved: No note shows")
    demo.press("Note on C-2")
    demo.press("Approve")
    expect(demo.log).to_contain_text("Note added")
    demo.press("Review case C-2")
    expect(demo.log).to_contain_text("Approved: The notes show")


def test_html_in_a_message_an_argument_or_a_result_shows_as_text(open_demo):
    credit = call("give_credit", case_number="C-3", dollars=5, reason=HTML)
    verdict = call("give_verdict", approved=True, reason=HTML)
    demo = open_demo(ScriptedModel([route("BillingSpecialist", HTML), credit, HTML, verdict, HTML]))

    def shows_as_text(*selectors):
        for selector in selectors:
            expect(demo.page.locator(selector).last).to_contain_text(HTML)
        expect(demo.page.locator("main img")).to_have_count(0)

    demo.become("Alex")
    demo.say(HTML)
    shows_as_text(".message.user", ".remark", ".call", "#pending dl", "#pending .verdict", "#threads")
    demo.become("Sam")
    shows_as_text("#inbox blockquote", "#inbox dl")
    demo.press("Approve")
    shows_as_text(".case")
    demo.become("Alex")
    shows_as_text(".message.user", ".message.assistant")


def test_a_decision_made_in_another_tab_takes_the_box_away(open_demo):
    demo = open_demo()
    demo.press("Close case C-1")
    expect(demo.box).to_be_visible()
    other = Demo(demo.page.context.new_page(), demo.store)
    other.page.goto(demo.page.url)
    other.page.get_by_label("Conversation").select_option(label="Close case C-1: the customer can sign in again")
    other.press("Approve")
    expect(demo.log).to_contain_text("Case C-1 closed.")
    expect(demo.box).to_have_count(0)


def test_a_failing_model_is_reported_and_the_chat_goes_on(open_demo):
    demo = open_demo(ScriptedModel([RuntimeError("down"), "Back again."]))
    demo.say("Hello")
    expect(demo.page.locator("#problem")).to_contain_text("The model did not answer.")
    demo.say("Hello?")
    expect(demo.log).to_contain_text("Back again.")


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
