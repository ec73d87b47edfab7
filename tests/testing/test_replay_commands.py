"""The pytest plugin, and the commands `record`, `replay`, `eval` and `rules`."""

import json
import subprocess
import sys

import pytest
from support.replay_shop import CANCEL, TO_ORDERS, Shop, cancelled

from mentorgraph.cli import main
from mentorgraph.testing import Recording

pytestmark = pytest.mark.slow

APP = """
from support.replay_shop import CANCEL, CLERK, TO_ORDERS, Shop

users = [CLERK]
redact = str.upper
mentor = lambda: Shop().mentor
lax = lambda: Shop(cancel={"requires_confirmation": False}).mentor
reworded = lambda: Shop(orders={"instructions": "Be brief."}).mentor

def scripted(*steps):
    shop = Shop()
    shop.model.add(*steps)
    return shop.mentor

able = lambda: scripted(TO_ORDERS, CANCEL, "Yes.", TO_ORDERS, CANCEL, "Left.")
unable = lambda: scripted("Hm.", "Hm.")
"""
CONFTEST = """
import pytest, shop_app

@pytest.fixture
def replay_mentor():
    return shop_app.{}()

@pytest.fixture
def eval_mentor():
    return shop_app.able
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "shop_app.py").write_text(APP)
    cancelled().save(tmp_path / "recordings" / "cancel.json")
    return tmp_path


@pytest.fixture
def run_pytest(project, request):
    tests = request.path.parents[1]
    (project / "tests").mkdir()
    (project / "tests" / "other.json").write_text("{}")
    (project / "pytest.ini").write_text(
        f"[pytest]\ntestpaths = tests\nmentorgraph_recordings = recordings\npythonpath = . '{tests}'\n"
    )

    def run(*arguments):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--disable-plugin-autoload",
            "-p",
            "mentorgraph.pytest_plugin",
            *arguments,
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


def test_each_recording_is_a_test_and_a_flag_records_again(project, run_pytest):
    for app in ("mentor", "lax", "reworded"):
        cancelled().save(project / "recordings" / app / "cancel.json")
        (project / "recordings" / app / "conftest.py").write_text(CONFTEST.format(app))
    (project / "recordings" / "mentor" / "cut.json").write_text('{"turns": [')
    assert main(["rules", "shop_app:mentor", "recordings/lax/rules.yaml"]) == 0
    for name, writes in [("good", "cancel"), ("bad", "[]")]:
        scenario = f"{{name: a, user: {{id: kim, roles: Clerks}}, turns: [{{say: Cancel, writes: {writes}}}]}}"
        (project / "recordings" / "mentor" / f"{name}.yaml").write_text(scenario)
    rules = ["-o", "mentorgraph_rules=recordings/lax/rules.yaml"]
    output = run_pytest(*rules, "-o", "mentorgraph_scenarios=recordings/mentor")
    assert "4 failed, 3 passed, 1 error" in output, output
    assert "requires_confirmation is weaker" in output and 'turn 1: cancel(order="O-1") ran' in output
    assert "cancel lost its confirmation\n  expected: the user is asked" in output and "cut.json is cut off" in output
    assert "Define a fixture replay_mentor" in output
    assert 'reworded/cancel.json::replay: turn 1 "How many?", step 2 (Orders): the prompt changed' in output

    output = run_pytest("recordings/lax", "--mentorgraph-rerecord", *rules)
    assert "lax/cancel.json::replay: rewritten" in output and "rules.yaml::rules: rewritten" in output
    rules = Recording.load(project / "recordings" / "lax" / "cancel.json").rules
    assert rules.actions["cancel"]["confirmation"] is False


def test_a_mistyped_folder_is_an_error(run_pytest):
    assert "which is not a folder" in run_pytest("-o", "mentorgraph_recordings=recordigns")


def test_the_plugin_loads_nothing_heavy_when_unused(project, run_pytest):
    (project / "tests" / "test_light.py").write_text(
        "import sys\ndef test_light():\n    assert not {'langgraph', 'langchain_core', 'pydantic'} & set(sys.modules)"
    )
    assert "1 passed" in run_pytest("-o", "mentorgraph_recordings=")


def test_a_thread_is_recorded_and_replayed_from_a_shell(project, capsys):
    shop = Shop(database="app.db")
    with shop.mentor:
        shop.reject(shop.say(TO_ORDERS, CANCEL), "Left.")
    record = ["record", "shop_app:mentor", "t", "recordings/new.json", "--database", "app.db"]
    assert main([*record, "--redact", "shop_app:redact"]) == 0
    assert Recording.load("recordings/new.json").turns[0].text == "PLEASE"
    assert (main(record), main([*record, "--force"])) == (1, 0)
    assert main(["replay", "shop_app:mentor", "recordings", "--real-actions", "--users", "shop_app:users"]) == 0
    assert "2 passed, 0 failed" in capsys.readouterr().out


def test_record_says_when_what_it_wrote_does_not_replay(project, capsys):
    shop = Shop(database="app.db")
    with shop.mentor:
        shop.approve(shop.say(TO_ORDERS, CANCEL), "Yes.")
    assert main(["record", "shop_app:lax", "t", "new.json", "--database", "app.db"]) == 1
    assert "but it does not replay" in capsys.readouterr().out


def test_a_stored_thread_becomes_a_scenario_whose_pass_rate_sets_the_exit_code(project, capsys):
    shop = Shop(database="app.db")
    with shop.mentor:
        shop.approve(shop.say(TO_ORDERS, CANCEL, text="Cancel: #1"), "Yes.")
        shop.reject(shop.say(TO_ORDERS, CANCEL), "Left.")
    assert main(["record", "shop_app:mentor", "t", "cancel.yaml", "--database", "app.db"]) == 0
    assert (
        main(
            [
                "eval",
                "shop_app:able",
                "cancel.yaml",
                "--against",
                "shop_app:unable",
                "--repeats",
                "2",
                "--json",
                "out.json",
            ]
        )
        == 0
    )
    assert "FAILED shop_app:unable: cancel, in 2 of 2" in capsys.readouterr().out
    assert [row["passed"] for row in json.loads((project / "out.json").read_text())["rows"]] == [True] * 2 + [False] * 2
    assert [main(["eval", "shop_app:unable", "cancel.yaml", "--threshold", least]) for least in ("0.5", "0")] == [1, 0]


def test_rules_are_written_and_checked_from_a_shell(project, capsys):
    check = ["rules", "shop_app:lax", "--check"]
    assert [main(check), main(["rules", "shop_app:mentor"]), main(check)] == [1, 0, 1]
    assert "action cancel of Orders: requires_confirmation is weaker" in capsys.readouterr().out
    assert [main(check[:2]), main(check)] == [0, 0]


def test_a_difference_fails_the_command_until_it_is_recorded_again(project, capsys):
    replay = ["replay", "shop_app:lax", "recordings/cancel.json"]
    assert [main(replay), main([*replay, "--rerecord"]), main(replay)] == [1, 0, 0]
    assert "cancel lost its confirmation" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("record shop_app:mentor t r.json", "holds nothing"),
        ("record shop_app:mentor t r.json --database typo.db", "no database at"),
        ("record shop_app:mentor t r.json --redact shop_app:nope", "cannot be imported"),
        ("replay shop_app:mentor gone.json", "gone.json cannot be read"),
        ("replay shop_app:mentor empty", "holds no .json file"),
        ("replay shop_app:reworded recordings --strict-prompts", "the prompt changed"),
    ],
)
def test_a_mistake_gets_a_message_and_exit_code_1(project, capsys, arguments, words):
    (project / "empty").mkdir()
    assert main(arguments.split()) == 1
    assert words in "".join(capsys.readouterr())
    assert not (project / "typo.db").exists() and not (project / "r.json").exists()
