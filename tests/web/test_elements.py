"""<mentor-chat> and <mentor-inbox> in Chromium, on a plain page with a strict Content-Security-Policy."""

import threading
from contextlib import ExitStack
from typing import Annotated, Literal

import pytest
from fastapi import Cookie, FastAPI, Response
from langgraph.types import interrupt
from playwright.sync_api import expect
from pydantic import BaseModel
from support.browser import stage as stage
from support.desk import CLOSE, CLOSE_2, TO_CASES
from support.web import TOKENS

from mentorgraph import CallContext, Limits, action
from mentorgraph.demo.cases import ALEX, SAM
from mentorgraph.testing import call
from mentorgraph.web import create_router

pytestmark = pytest.mark.slow

POLICY = "default-src 'none'; script-src 'self'; connect-src 'self'; require-trusted-types-for 'script'"
PAGE = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Shop</title>
<script type="module" src="/chat/widget.js"></script><main><h1>Shop</h1>{}</main>"""
HTML = '<img src="/x" onerror="document.title=1"><b>bold</b>'
LONG = 1790000000000000123
PATIENCE = 30


@pytest.fixture
def visit(stage, desk):
    def current_user(session: Annotated[str, Cookie()] = ""):
        return TOKENS.get(session)

    def visit(body="<mentor-chat></mentor-chat>", **options):
        app = FastAPI()
        app.include_router(create_router(desk.mentor, current_user=current_user, **options), prefix="/chat")
        headers = {"Content-Security-Policy": POLICY, "Set-Cookie": "session=sam"}
        app.get("/{path}")(lambda: Response(PAGE.format(body), headers=headers, media_type="text/html"))
        app.get("/")(lambda: Response(PAGE.format(body), headers=headers, media_type="text/html"))
        return stack.enter_context(stage.visit(app))

    with ExitStack() as stack:
        yield visit


def test_markdown_has_tables_and_neither_it_nor_any_value_can_run_or_load_anything(desk, visit):
    text = f"| A | B |\n|---|---|\n| **1** | 2 |\n\n{HTML} ![chart](/y) [bad](javascript:void(0)) [good](/cases)"
    desk.model.add(text, TO_CASES, call("add_note", case_number="C-1", text=f"{HTML}\u202e"), "Noted.")
    tab = visit()
    tab.say(HTML)
    expect(tab.log.get_by_role("cell")).to_have_text(["1", "2"])
    expect(tab.log.locator(".assistant")).to_contain_text(f"{HTML} chart")
    expect(tab.log.locator("a[href]")).to_have_text(["good"])
    tab.say("Add a note")
    expect(tab.card).to_contain_text(f"{HTML}⟨U+202E⟩")
    tab.press("Approve", "Conversations")
    expect(tab.chat.locator(".threads")).to_contain_text(HTML)
    expect(tab.chat.locator("img")).to_have_count(0)


def test_a_description_that_only_repeats_the_actions_name_is_shown_once(desk, visit):
    desk.rebuild(actions=[action(lambda: None, name="update_order", description="Update Order")])
    desk.model.add(call("update_order"))
    tab = visit()
    tab.say("Update it")
    expect(tab.card.get_by_text("update order")).to_have_text(["Update Order"])


class Line(BaseModel):
    sku: str
    count: int = 1


def test_a_form_follows_the_schema_keeps_its_errors_and_changes_only_what_was_changed(desk, visit):
    ran = []

    @action
    def order(
        post_id: int, speed: Literal["slow", "fast"], lines: list[Line], to: str, note: str | None = None
    ) -> None:
        """Order."""
        ran.append((post_id, speed, [line.model_dump(exclude_unset=True) for line in lines], to, note))

    desk.rebuild(actions=[order])
    desk.model.add(call("order", post_id=LONG, speed="slow", lines=[{"sku": "a"}], to="kim@example.com"), "All right.")
    tab = visit()
    tab.say(f"Order for post {LONG}")
    expect(tab.card.locator("dd", has_text="kim@example.com")).to_contain_text("Source unknown")
    tab.press("Edit", "Add")
    expect(tab.card.get_by_label("Post id")).to_have_value(str(LONG))
    tab.card.get_by_label("Speed").select_option("fast")
    tab.card.get_by_label("Count").last.fill("1.5")
    tab.press("Save and approve")
    expect(tab.card.locator(".error")).to_have_text(["Fill this in.", "Enter a whole number."])
    assert tab.serious_findings() == []
    tab.card.get_by_label("Sku").last.fill("b")
    tab.card.get_by_label("Count").last.fill(str(LONG + 1))
    tab.press("Save and approve")
    expect(tab.states).to_have_text(["Done"])
    assert ran == [(LONG, "fast", [{"sku": "a"}, {"sku": "b", "count": LONG + 1}], "kim@example.com", None)]


def test_a_question_is_a_form_and_progress_and_the_result_are_shown(desk, visit):
    may_finish = threading.Event()
    schema = {"type": "object", "properties": {"year": {"type": "integer", "minimum": 2000}}, "required": ["year"]}

    @action(read_only=True, show_result=True)
    def export(context: CallContext) -> list[dict]:
        """Export."""
        answer = interrupt("Which year?", response_schema=schema)
        context.progress("Halfway", 0.5)
        may_finish.wait(PATIENCE)
        return [{**answer, "total_cost": 5}]

    desk.rebuild(actions=[export])
    desk.model.add(call("export"), "Here it is.")
    tab = visit()
    tab.say("Export")
    tab.card.get_by_label("Year").fill("1999")
    tab.press("Send answer")
    expect(tab.card.get_by_role("alert")).to_contain_text("2000")
    tab.card.get_by_label("Year").fill("2024")
    tab.press("Send answer")
    expect(tab.log.locator(".call")).to_contain_text("Halfway")
    may_finish.set()
    expect(tab.log).to_contain_text("Here it is.")
    tab.page.reload()
    expect(tab.log.locator("th, td")).to_have_text(["Year", "Total cost", "2024", "5"])


def test_a_new_message_warns_that_it_sets_a_confirmation_aside(desk, visit):
    desk.pause("Hi.")
    tab = visit()
    expect(tab.card).to_be_visible()
    tab.message.fill("Hello")
    expect(tab.chat.locator("#warning")).to_contain_text("set aside")
    tab.press("Send")
    expect(tab.states).to_have_text(["Set aside"])
    expect(tab.log.locator(".notice")).to_contain_text("Close case (Case number: C-1, Resolution: fixed) was set aside")


def test_a_second_tab_follows_the_thread_and_the_loser_of_a_race_is_told(stage, desk, visit):
    desk.model.add(TO_CASES, CLOSE, "One.", TO_CASES, CLOSE_2, "Two.")
    first = visit()
    first.say("Close C-1")
    expect(first.card).to_be_visible()
    second = stage.tab(first.page.context)
    second.press("Approve")
    expect(first.states).to_have_text(["Done"])
    expect(first.card).to_have_count(0)

    second.say("Close C-2")
    expect(first.card).to_contain_text("C-2")

    def get_there_first(route):
        chat = desk.chat(SAM, desk.mentor.threads(SAM)[0].id)
        racer = threading.Thread(target=lambda: chat.approve(chat.pending.id))
        racer.start()
        racer.join()
        route.continue_()

    first.page.route("**/run", get_there_first)
    first.press("Approve")
    expect(first.chat.locator(".status")).to_have_text("Already approved.")
    expect(first.alert).to_be_empty()
    assert (desk.closes("C-1"), desk.closes("C-2")) == (1, 1)


def test_a_slow_answer_can_be_stopped_and_a_failed_one_tried_again(stage, desk, visit):
    is_asked, may_answer = threading.Event(), threading.Event()
    desk.model.add(lambda request: is_asked.set() or (may_answer.wait(PATIENCE) and "Too late."))
    desk.model.add(RuntimeError("down"), "Back again.")
    tab = visit()
    tab.say("Hello")
    expect(tab.button("Stop")).to_be_visible()
    assert is_asked.wait(PATIENCE)
    stage.run_has_ended.clear()
    tab.press("Stop")
    expect(tab.alert).to_contain_text("no answer yet")
    assert stage.run_has_ended.wait(PATIENCE / 2), "Stop ends the run on the server too"
    may_answer.set()
    tab.press("Try again")
    expect(tab.alert).to_contain_text("The assistant did not answer.")
    tab.press("Try again")
    expect(tab.log.locator(".user, .assistant")).to_have_text(["You: Hello", "Assistant: Back again."])
    expect(tab.alert).to_be_empty()


def test_the_thread_is_read_again_after_a_stream_is_cut_or_the_server_was_away(desk, visit):
    desk.model.add("First answer.", "Second answer.")
    tab = visit()
    tab.page.route("**/run", lambda route: route.fulfill(body=route.fetch().text()[:200]), times=1)
    tab.say("One")
    expect(tab.log).to_contain_text("First answer.")
    expect(tab.alert).to_be_empty()
    tab.page.context.set_offline(True)
    tab.say("Two")
    expect(tab.alert).to_contain_text("connection was lost")
    tab.page.context.set_offline(False)
    tab.press("Try again")
    expect(tab.log.locator(".user")).to_have_text(["You: One", "You: Two"])
    expect(tab.log).to_contain_text("Second answer.")
    expect(tab.alert).to_be_empty()


def test_a_long_thread_opens_at_its_end_in_a_corner_and_in_other_words(desk, visit):
    desk.rebuild(limits=Limits(user_messages_per_minute=21))
    desk.model.add(*(f"Answer {number}" for number in range(21)))
    for number in range(21):
        desk.chat().send(f"Question {number}")
    tab = visit("""<mentor-chat corner thread="t" texts='{"openChat": "Hilfe"}'></mentor-chat>""")
    tab.press("Hilfe")
    expect(tab.log.get_by_text("Answer 20")).to_be_in_viewport()
    expect(tab.log.locator(".user")).to_have_count(20)
    tab.press("Show earlier")
    tab.say("One too many")
    expect(tab.alert).to_contain_text("reached your limit")
    expect(tab.message).to_have_value("One too many")
    expect(tab.log.locator(".user")).to_have_count(21)
    tab.message.press("Escape")
    expect(tab.button("Hilfe")).to_be_focused()


def test_the_inbox_decides_a_batch_and_tells_the_page(desk, visit):
    paid = []

    @action(approver_roles=["Supervisors"])
    def refund(amount: int) -> None:
        """Refund."""
        paid.append(amount)

    desk.rebuild(actions=[refund], find_user=lambda id, tenant: TOKENS[id])
    desk.model.add([call("refund", amount=amount) for amount in (1, 2, 3)], "All right.")
    desk.chat(ALEX).send(f"Refund them {HTML}")
    tab = visit("<mentor-inbox></mentor-inbox>")
    tab.page.evaluate("window.writes = []; addEventListener('mentor-write', ({detail}) => writes.push(detail.args))")
    expect(tab.inbox.locator("h3, blockquote")).to_have_text(["Alex asks for approval", f"Refund them {HTML}"])
    tab.inbox.get_by_role("checkbox").last.uncheck()
    tab.inbox.get_by_label("Reason").fill("Too much")
    tab.inbox.get_by_role("button", name="Approve 2, reject 1").click()
    expect(tab.inbox.get_by_role("status")).to_have_text("Refund: Done (2) · Refund: Rejected")
    assert (paid, tab.page.evaluate("writes")) == ([1, 2], [{"amount": 1}, {"amount": 2}])
    assert desk.mentor.audit()[-1].reason == "Too much"


def test_files_context_and_the_pages_own_tools(desk, visit):
    desk.model.add(call("highlight", row=2), call("go_to", page="/orders"), "There you are.")
    tab = visit(page_tools=["highlight", "go_to"])
    tab.chat.evaluate("""(chat) => Object.assign(chat, {
        context: () => ({ case: "C-7" }),
        tools: [
          { name: "highlight", description: "Mark a row", handler: ({ row }) => `Row ${row} is marked` },
          { name: "go_to", description: "Open", handler: ({ page }) => new Promise(() => location.assign(page)) },
        ],
    })""")
    tab.chat.locator("[type=file]").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"x,42"})
    tab.say("Show me")
    expect(tab.log).to_contain_text("There you are.")
    seen = repr(desk.model.requests[-1].messages)
    assert all(words in seen for words in ("C-7", "x,42", "Row 2 is marked", "The page is now /orders"))
    with tab.page.expect_download() as download:
        tab.press("a.csv")
    assert download.value.path().read_bytes() == b"x,42"
