"""`mentorgraph demo` in a terminal."""

import io
import subprocess
import sys
from pathlib import Path

import pytest
from support.provider import calling

from mentorgraph import User
from mentorgraph.cli import main
from mentorgraph.demo.cases import SAM, CaseStore, build
from mentorgraph.demo.script import scripted_model


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def play(monkeypatch, capsys, typed, *options):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert main(["demo", *options]) == 0
    return capsys.readouterr().out


@pytest.mark.slow
def test_the_installed_command_plays_the_tutorial_on_piped_input():
    command = [Path(sys.executable).with_name("mentorgraph"), "demo"]
    printed = subprocess.run(command, input="y\n", capture_output=True, text=True, check=True).stdout
    assert all(words in printed for words in ("scripted", "coordinator -> CaseSpecialist", "list_cases", "refused"))
    assert printed.splitlines()[-3:] == ["C-1  Closed", "C-2  Open", "C-3  Waiting for customer"]


@pytest.mark.parametrize(("typed", "status"), [("n\n", "Open"), ("", "Open"), ("what?\nYes\r\n", "Closed")])
def test_the_answer_decides(monkeypatch, capsys, typed, status):
    assert f"C-1  {status}\n" in play(monkeypatch, capsys, typed)


@pytest.mark.slow
def test_one_confirmation_closes_all_the_cases_and_shows_each_before_and_after(monkeypatch, capsys):
    printed = play(monkeypatch, capsys, "n\ny\n").partition("Close all")[2]
    assert (printed.count('"Open" -> "Closed"'), printed.count('"Waiting for customer" -> "Closed"')) == (2, 1)
    assert printed.splitlines()[-3:] == ["C-1  Closed", "C-2  Closed", "C-3  Closed"]


@pytest.mark.slow
def test_with_a_model_it_is_a_free_chat_that_survives_errors(monkeypatch, capsys, provider):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    closing = [
        calling("route_to_specialist", {"specialist": "CaseSpecialist", "request": "close"}),
        calling("close_case", {"case_number": "C-2", "resolution": "\x1b[2Jok"}),
    ]
    provider.add(400, *closing, "No.", *closing, "Closed\x1b[2J.")
    printed = play(monkeypatch, capsys, "Hi\n/alex\nClose C-2\n/sam\nClose C-2\ny\n", "--model", "small")
    assert "overloaded" in printed and printed.index("refused") < printed.index("done")
    assert "C-2  Closed" in printed and "\x1b" not in printed and "scripted" not in printed


@pytest.mark.parametrize(("name", "field"), [("close_case", "resolution"), ("add_note", "text")])
def test_the_app_takes_no_blank_words_and_keeps_its_roles(name, field):
    with build(scripted_model(), CaseStore()) as mentor:
        assert mentor.run(SAM, name, {"case_number": "C-1", field: " "}).status == "invalid"
        assert mentor.run(User("guest"), name, {"case_number": "C-1", field: "Done"}).status == "refused"


def test_help_loads_no_heavy_library():
    code = "import sys, mentorgraph.cli as c\ntry: c.main(['--help'])\nfinally: print(sorted(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "demo" in printed and "'langchain_core'" not in printed and "'pydantic'" not in printed


def test_a_credit_is_reviewed_and_then_put_to_the_second_person(monkeypatch, capsys, provider):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    provider.add(
        calling("route_to_specialist", {"specialist": "BillingSpecialist", "request": "credit"}),
        calling("give_credit", {"case_number": "C-3", "dollars": 10, "reason": "late"}),
        "The parcel is late.",
        calling("give_verdict", {"approved": True, "reason": "It is small."}),
        "Credited.",
    )
    printed = play(monkeypatch, capsys, "/alex\nGive a credit of 10 on C-3\ny\n", "--model", "small")
    places = [printed.index(words) for words in ("parcel is late", "It is small", "as Sam", ": done", "Credited.")]
    assert places == sorted(places)
