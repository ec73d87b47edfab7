"""`mentorgraph check`"""

import re
import sys
from pathlib import Path

import pytest

from mentorgraph.cli import main

APP = '''
from mentorgraph import Member, Mentor, User, action, agent, load_agents, team
from mentorgraph.demo.cases import CaseSpecialist, CaseStore
from mentorgraph.testing import ScriptedModel

@action(requires_confirmation=False)
def subscribe(user: User) -> str:
    """Subscribe to the news."""

@action(requires_confirmation=False, check=lambda: None)
def ping() -> str:
    """Ping the warehouse."""

@team(description="Reviews refunds", lead="judge")
class Review:
    judge = Member("Decide.")

@agent(description="Refunds", required_roles=["Billing", "Owners"])
class Billing:
    @action(required_roles=["Senior"], approver_roles=["Finance"], reviewed_by="Review")
    def refund(self) -> str:
        """Refund an order."""

model = ScriptedModel()

def build():
    agents = [CaseSpecialist, Billing, Review, *load_agents("agents")]
    services = {CaseStore: CaseStore()}
    return Mentor(model, agents=agents, actions=[subscribe, ping], services=services, find_user=lambda *_: None)

def needs(argument): ...

mentor = build()
'''
HELPER = "name: Helper\ndescription: Helps\n"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with an app and the given files. Gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("checked_app.py").write_text(APP)
    Path("agents").mkdir()

    def run(*arguments, **files):
        for name, text in (files or {"helper": HELPER}).items():
            Path(f"agents/{name}.yaml").write_text(text)
        return main(["check", *arguments]), *capsys.readouterr()

    yield run
    sys.modules.pop("checked_app", None)


def table(output):
    return [re.split(r"\s{2,}", line.strip()) for line in output.splitlines()]


@pytest.mark.parametrize("attribute", ["mentor", "build"])
def test_an_app_is_shown_as_who_can_do_what_without_a_model_call(check, attribute):
    helper = f"{HELPER}requiredRoles: Agents\ntools: {{close_case: function, add_note: function}}"
    code, output, _ = check(f"checked_app:{attribute}", helper=helper)
    source = f"{Path('agents/helper.yaml')}:1"
    assert code == 0 and sys.modules["checked_app"].model.requests == []
    for row in (
        ["CaseSpecialist", "get_case", "anyone", "nobody (read-only)", "CaseSpecialist"],
        [
            "CaseSpecialist",
            "add_note",
            "Agents or Supervisors",
            "the requester, unless its check asks for more",
            "CaseSpecialist",
        ],
        [
            "Billing",
            "refund",
            "(Billing or Owners) and Senior",
            "Review reviews, then a second person: Finance",
            "Billing",
        ],
        ["Helper", "close_case", "Agents and Supervisors", "the requester, unless its check asks for more", source],
        ["Helper", "add_note", "Agents", "the requester, unless its check asks for more", source],
    ):
        assert row in table(output)


def test_only_the_writes_that_can_run_unconfirmed_are_marked(check):
    assert [row for row in table(check("checked_app:mentor")[1]) if row[0] == "!"] == [
        ["!", "coordinator", "subscribe", "anyone signed in", "nobody", "Mentor"],
        ["!", "coordinator", "ping", "anyone", "only if its check asks", "Mentor"],
    ]


def test_an_agent_with_no_actions_is_still_listed(check):
    assert re.search(r"With no actions: .*Helper", check("checked_app:mentor")[1])


def test_an_apps_mistakes_come_all_at_once(check):
    code, output, errors = check("checked_app:mentor", helper=f"{HELPER}tools: {{refnd: function}}\nhandoffTo: Biling")
    assert (code, output) == (1, "")
    assert "Did you mean 'refund'?" in errors and "Did you mean 'Billing'?" in errors


@pytest.mark.parametrize("target", ["checked_app:mentor", "agents"])
def test_a_warning_is_shown_and_does_not_fail_the_check(check, target):
    code, _, errors = check(target, helper=f"{HELPER}tools: [{{kind: mcp}}]")
    assert code == 0 and re.match(r"warning: agents.helper\.yaml:3: removed the mcp tool", errors)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["no_such_package.app:mentor"], "There is no module 'no_such_package.app'"),
        (["checked_app:mentr"], "Did you mean 'mentor'?"),
        (["checked_app:model"], "must be a Mentor"),
        (["checked_app:needs"], "needs no arguments"),
        (["checked_app.py:mentor"], "write shop.app:mentor"),
        (["checked_app.py"], "write shop.app:mentor"),
        (["checked_app:mentor", "--env", "A=b"], "--env goes with a path"),
        (["agnts"], "no such file or folder"),
    ],
)
def test_a_wrong_target_is_explained(check, arguments, words):
    code, _, errors = check(*arguments)
    assert code == 1 and words in errors


def test_an_import_that_fails_inside_the_app_is_not_taken_for_a_missing_app(check):
    Path("checked_app.py").write_text("import not_installed_anywhere")
    with pytest.raises(ModuleNotFoundError, match="not_installed_anywhere"):
        check("checked_app:mentor")


def test_a_folder_is_checked_without_the_app(check):
    helper = f"{HELPER}requiredRoles: =Env.ROLE\nmodel: small\nhandoffTo: Billing\ntools: {{refund: function}}"
    code, output, _ = check("agents", "--env", "ROLE=Staff", helper=helper)
    assert code == 0 and ["Helper", "Staff", "refund", f"{Path('agents/helper.yaml')}:1"] in table(output)


def test_a_folders_mistakes_come_all_at_once(check):
    files = {
        "a": f"{HELPER}handoffTo: Helper",
        "b": HELPER,
        "c": f"{HELPER}tols: []",
        "d": "name: gate\ndescription: x",
    }
    code, _, errors = check("agents", **files)
    assert code == 1 and len(errors.splitlines()) == 4
    assert all(words in errors for words in ("to itself", "already used", "Did you mean 'tools'?", "graph's own"))


def test_text_from_a_file_cannot_steer_the_terminal_or_add_a_row(check):
    code, output, _ = check("agents", helper=f'{HELPER}requiredRoles: ["A\\e[2J\\nForged"]')
    assert code == 0 and "\x1b" not in output and "\nForged" not in output
