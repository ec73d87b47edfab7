"""Chromium on pages of one server, whose app each test replaces."""

import json
import shutil
import threading
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from support.web import node_package, serving

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True}


class Stage:
    """One browser and one server, as both are slow to start."""

    def __init__(self, stack):
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        if not path:
            pytest.skip("a browser: put chromium on PATH")
        expect.set_options(timeout=20_000)
        self.run_has_ended = threading.Event()
        self.app, self.url = None, stack.enter_context(serving(self._serve, lifespan="off", interface="asgi3"))
        playwright = stack.enter_context(sync_playwright())
        self._browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-sync"])

    async def _serve(self, scope, receive, send):
        await self.app(scope, receive, send)
        if scope["path"].endswith("/run"):
            self.run_has_ended.set()

    @contextmanager
    def visit(self, app, **options):
        """A window on the app. It must raise no error, break no policy, and ask nothing of another server."""
        self.app, faults = app, []
        with self._browser.new_context(**{"reduced_motion": "reduce", **options}) as context:
            context.on("weberror", lambda error: faults.append(error.error))
            context.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
            context.on("request", lambda request: self.url in request.url or faults.append(request.url))
            yield self.tab(context)
        assert faults == []

    def tab(self, context):
        page = context.new_page()
        page.goto(self.url)
        return Tab(page)


class Tab:
    def __init__(self, page):
        self.page, self.chat, self.inbox = page, page.locator("mentor-chat"), page.locator("mentor-inbox")
        self.log, self.card = self.chat.get_by_role("log"), self.chat.locator(".card")
        self.states, self.alert = self.log.locator(".call .state"), self.chat.locator(".problem")
        self.message = self.chat.get_by_role("textbox", name="Message")

    def button(self, name):
        return self.chat.get_by_role("button", name=name).first

    def press(self, *names):
        for name in names:
            self.button(name).click()

    def say(self, text):
        expect(self.log).to_have_attribute("aria-busy", "false")
        self.message.fill(text)
        self.message.press("Enter")

    def serious_findings(self):
        """What axe-core finds on the page as it stands, in both themes."""
        self.page.evaluate(f"window.axe || (() => {{ {(node_package('axe-core') / 'axe.min.js').read_text()} }})()")
        found = []
        for theme in ("dark", "light"):
            self.page.emulate_media(color_scheme=theme)
            found += self.page.evaluate("axe.run({resultTypes: ['violations']}).then((all) => all.violations)")
        return [json.dumps(one["nodes"][0]) for one in found if one["impact"] in ("serious", "critical")]


@pytest.fixture(scope="module")
def stage():
    """Not for the whole session: while Playwright runs, no other test could start an event loop."""
    with ExitStack() as stack:
        yield Stage(stack)
