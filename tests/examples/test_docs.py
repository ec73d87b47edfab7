"""The README and the manual: every example runs, every link leads somewhere, and every public name is listed."""

import ast
import asyncio
import importlib
import inspect
import re
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import pytest
from fastapi import FastAPI, Header
from fastapi.testclient import TestClient

from mentorgraph import User

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return page.relative_to(ROOT).as_posix()


def run_examples(page, namespace):
    """Run a page's Python blocks in order. A block with a title is written to that path instead."""
    for language, options, code in BLOCK.findall(text(page)):
        if title := re.search(r'title="(.+?)"', options):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            result = eval(compile(code, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
            if inspect.iscoroutine(result):
                asyncio.run(result)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES[1:] if "```python\n" in text(page)], ids=name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    if page.name == "local-routing.md":
        pytest.importorskip("fastembed", reason='the extra "routing" is not installed')
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    run_examples(page, vars(module))


@pytest.mark.slow
def test_the_readme_gives_an_app_a_chat_and_closes_a_case(tmp_path, monkeypatch, capsys):
    app, sam, example = FastAPI(), User("sam", data={"token": "t-1"}), {}

    @app.get("/orders", tags=["orders"])
    def count_orders(authorization: str = Header()):
        return {"count": 3 if authorization == "Bearer t-1" else 0}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setitem(sys.modules, "shop", types.SimpleNamespace(app=app, current_user=lambda: sam))
    run_examples(PAGES[0], example)
    assert example["mentor"].run(sam, "count_orders").result == {"count": 3}
    assert TestClient(app).get("/chat/threads").json() == []
    assert capsys.readouterr().out == "Closing C-1\nC-1 is closed.\n"


@pytest.mark.slow
def test_the_django_recipe_passes_its_own_test_in_a_new_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "django", "startproject", "mysite", "."], check=True)
    with open("mysite/settings.py", "a") as settings:
        settings.write('INSTALLED_APPS += ["desk"]\nDATABASES["default"]["TEST"] = {"MIGRATE": False}\n')
    run_examples(ROOT / "docs/recipes/django.md", {})
    Path("desk/__init__.py").touch()
    ran = subprocess.run([sys.executable, "manage.py", "test"], capture_output=True, text=True)
    assert "Ran 1 test" in ran.stderr and ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", text(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_and_the_sites_menu_list_every_page():
    menu = repr(tomllib.loads(text(ROOT / "zensical.toml"))["project"]["nav"])
    assert [page for page in PAGES[1:] if repr(name(page).removeprefix("docs/")) not in menu] == []
    written = [page for page in PAGES[1:] if page.name != "index.md" and page.parent.name != "api"]
    assert [page for page in written if f"({name(page)})" not in text(PAGES[0])] == []


@pytest.mark.parametrize("part", ["", ".events", ".testing", ".web", ".openapi", ".mcp", ".middleware", ".notebook"])
def test_the_api_pages_list_every_public_name(part):
    module, listed = importlib.import_module(f"mentorgraph{part}"), re.findall(r"`(\w+)", text(ROOT / "docs/api.md"))
    assert [public for public in module.__all__ if not (public in listed and hasattr(module, public))] == []
    rendered = re.findall(r"^::: .*\.(\w+)$", "".join(map(text, ROOT.glob("docs/api/*.md"))), re.MULTILINE)
    assert set(module.__all__) - set(rendered) == set()
