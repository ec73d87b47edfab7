"""The tutorial's widget, clicked in JupyterLab in Chromium."""

import os
import secrets
import shutil
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support.subservers import free_port, running

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "gpu quic background-networking component-update sync"
NOTEBOOKS = Path(__file__).parents[2] / "notebooks"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (CHROMIUM and find_spec("jupyterlab")), reason="JupyterLab: install jupyterlab, and put chromium on PATH"
    ),
]


@contextmanager
def jupyterlab(folder):
    """Gives a function that opens a notebook in a page."""
    shutil.copytree(NOTEBOOKS, folder, dirs_exist_ok=True)
    port, token = free_port(), secrets.token_hex(16)
    url = f"http://127.0.0.1:{port}"
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *("--expose-app-in-browser", "--LabApp.extension_manager=readonly", "--LabApp.news_url=None"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "JUPYTER_TOKEN": token}
    with running(command, f"{url}/api", folder, env), sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{flag}" for flag in FLAGS.split())]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)

        def open_notebook(name):
            page = browser.new_page(viewport={"width": 1200, "height": 5000})
            page.set_default_timeout(90_000)
            page.goto(f"{url}/doc/tree/{name}?reset&token={token}")
            page.get_by_text("| Idle").wait_for()
            return page

        yield open_notebook
        browser.close()


def test_a_case_is_closed_by_clicking(tmp_path):
    with jupyterlab(tmp_path) as open_notebook:
        page = open_notebook("1-tutorial.ipynb")
        page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-all-cells') }")
        widget = page.locator(".widget-vbox").first
        widget.get_by_placeholder("Type a message").fill("Close case C-2: the invoice is corrected")
        widget.get_by_placeholder("Type a message").press("Enter")
        widget.get_by_role("button", name="Edit").click()
        widget.get_by_label("Arguments").fill('{"case_number": "C-2", "resolution": "<i>$1</i> or $2"}')
        widget.get_by_role("button", name="Approve as edited").dblclick()

        widget.get_by_role("button", name="Reject").wait_for(state="detached")
        ran = widget.locator("summary")
        expect(ran).to_have_text(['done close_case(case_number="C-2", resolution="<i>$1</i> or $2")'], timeout=30_000)
        widget.get_by_label("User").select_option("Alex (Agents)")
        widget.get_by_text("No messages yet.").wait_for()
