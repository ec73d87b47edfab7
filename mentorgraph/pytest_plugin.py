"""The pytest plugin: each recording, scenario file and snapshot of rules is a test. It loads LangGraph only for one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from mentorgraph.errors import MentorError
from mentorgraph.text import printable

_RECORDINGS, _SCENARIOS, _RULES = "mentorgraph_recordings", "mentorgraph_scenarios", "mentorgraph_rules"
_NOTE = "mentorgraph_note"
_IF_MEANT = "If the change is meant, run pytest --mentorgraph-rerecord."


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(_RECORDINGS, "folders in which each .json file is a recording to replay", type="paths")
    parser.addini(_SCENARIOS, "folders in which each .yaml file holds scenarios to evaluate", type="paths")
    parser.addini(_RULES, "files that `mentorgraph rules` wrote, to check the app against", type="paths")
    parser.getgroup("mentorgraph").addoption(
        "--mentorgraph-rerecord", action="store_true", help="write each recording and snapshot of rules again"
    )


def pytest_configure(config: pytest.Config) -> None:
    places = {name: [path.resolve() for path in config.getini(name)] for name in (_RECORDINGS, _SCENARIOS, _RULES)}
    for name, path in ((name, path) for name, paths in places.items() for path in paths):
        if not (path.is_file() if name == _RULES else path.is_dir()):
            kind = "a file. Write it with: mentorgraph rules" if name == _RULES else "a folder."
            raise pytest.UsageError(f"{name} names {path}, which is not {kind}")
        # Outside `testpaths`, these would pass by never being run.
        searched = (Path(config.invocation_params.dir, given).resolve() for given in config.args)
        if config.args_source is config.ArgsSource.TESTPATHS and not any(map(path.is_relative_to, searched)):
            config.args.append(str(path))
    if any(places.values()):
        config.pluginmanager.register(_Files(places))
    elif config.getoption("mentorgraph_rerecord"):
        raise pytest.UsageError(f"--mentorgraph-rerecord needs the setting {_RECORDINGS}, to name their folder.")


class _Files:
    def __init__(self, places: dict[str, list[Path]]) -> None:
        self._places = places

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        kinds: list[tuple[str, tuple[str, ...], Callable[..., None]]] = [
            (_RULES, (file_path.suffix,), rules),
            (_RECORDINGS, (".json",), replay),
            (_SCENARIOS, (".yaml", ".yml"), evaluation),
        ]
        for setting, suffixes, test in kinds:
            if file_path.suffix in suffixes and any(map(file_path.resolve().is_relative_to, self._places[setting])):
                file = _File.from_parent(parent, path=file_path)
                file.test = test
                return file
        return None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        passed = terminalreporter.stats.get("passed", [])
        notes = [(report.nodeid, text) for report in passed for name, text in report.user_properties if name == _NOTE]
        if notes:
            terminalreporter.section("mentorgraph")
        for test, text in notes:
            terminalreporter.line(f"{printable(test)}: {text}")

    @pytest.fixture
    def replay_mentor(self) -> Any:
        """The Mentor to replay on, and whose rules are checked. Define your own in a conftest.py."""
        pytest.fail("Define a fixture replay_mentor, which gives your Mentor, in a conftest.py.", pytrace=False)

    @pytest.fixture
    def replay_options(self) -> dict[str, Any]:
        """Options for `replay` and `rerecord`. Define your own in a conftest.py."""
        return {}

    @pytest.fixture
    def eval_mentor(self) -> Any:
        """What `evaluate` is given. Define your own in a conftest.py."""
        pytest.fail("Define a fixture eval_mentor, which gives your Mentor, in a conftest.py.", pytrace=False)

    @pytest.fixture
    def eval_options(self) -> dict[str, Any]:
        """Options for `evaluate`, such as `repeats` and `threshold`. Define your own in a conftest.py."""
        return {}


class _File(pytest.File):
    test: Callable[..., None]

    def collect(self) -> Iterator[pytest.Item]:
        yield _Test.from_parent(self, name=self.test.__name__, callobj=self.test)


class _Test(pytest.Function):
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.name} of {self.path.name}"


def replay(request: pytest.FixtureRequest, replay_mentor: Any, replay_options: dict[str, Any]) -> None:
    from mentorgraph import testing

    _compare_or_rewrite(
        request,
        lambda path: testing.replay(path, replay_mentor, **replay_options),
        lambda path: testing.rerecord(path, replay_mentor, **replay_options).save(path),
    )


def rules(request: pytest.FixtureRequest, replay_mentor: Any) -> None:
    from mentorgraph.testing import check_rules, save_rules

    _compare_or_rewrite(
        request, lambda path: check_rules(replay_mentor, path), lambda path: save_rules(replay_mentor, path)
    )


def evaluation(request: pytest.FixtureRequest, eval_mentor: Any, eval_options: dict[str, Any]) -> None:
    from mentorgraph.testing import evaluate

    with _errors_as_failures():
        report = evaluate(eval_mentor, request.path, **{"progress": False, **eval_options})
    if not report.ok:
        pytest.fail(f"The pass rate is below the threshold of {report.threshold:.0%}.\n\n{report}", pytrace=False)
    request.node.user_properties.append((_NOTE, f"{report.pass_rate:.0%} of {len(report.trials)} runs passed"))


def _compare_or_rewrite(
    request: pytest.FixtureRequest, compare: Callable[[Path], Any], rewrite: Callable[[Path], None]
) -> None:
    path, notes = request.path, request.node.user_properties
    with _errors_as_failures():
        if request.config.getoption("mentorgraph_rerecord"):
            before = path.read_bytes()
            rewrite(path)
            notes += [(_NOTE, "rewritten")] if path.read_bytes() != before else []
            return
        report = compare(path)
    notes += [(_NOTE, printable(f"{note.place}: {note.summary}")) for note in report.notes]
    if not report.ok:
        pytest.fail(f"{report}\n\n{_IF_MEANT}", pytrace=False)


@contextmanager
def _errors_as_failures() -> Iterator[None]:
    try:
        yield
    except MentorError as error:
        raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
