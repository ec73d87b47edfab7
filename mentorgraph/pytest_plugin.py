"""The pytest plugin: each recording in a configured folder is a test. It loads LangGraph only when one runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from mentorgraph.errors import MentorError
from mentorgraph.text import printable

_FOLDERS = "mentorgraph_recordings"
_NOTE = "mentorgraph_note"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(_FOLDERS, "folders in which each .json file is a recording to replay", type="paths")
    parser.getgroup("mentorgraph").addoption(
        "--mentorgraph-rerecord", action="store_true", help="record each recording again, under today's rules"
    )


def pytest_configure(config: pytest.Config) -> None:
    folders = [folder.resolve() for folder in config.getini(_FOLDERS)]
    for folder in folders:
        if not folder.is_dir():
            raise pytest.UsageError(f"{_FOLDERS} names {folder}, which is not a folder.")
        # Outside `testpaths`, the recordings would pass by never being run.
        searched = (Path(config.invocation_params.dir, path).resolve() for path in config.args)
        if config.args_source is config.ArgsSource.TESTPATHS and not any(map(folder.is_relative_to, searched)):
            config.args.append(str(folder))
    if folders:
        config.pluginmanager.register(_Recordings(folders))
    elif config.getoption("mentorgraph_rerecord"):
        raise pytest.UsageError(f"--mentorgraph-rerecord needs the setting {_FOLDERS}, to name their folder.")


class _Recordings:
    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path.suffix == ".json" and any(map(file_path.resolve().is_relative_to, self._folders)):
            return _RecordingFile.from_parent(parent, path=file_path)
        return None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        passed = terminalreporter.stats.get("passed", [])
        notes = [(report.nodeid, text) for report in passed for name, text in report.user_properties if name == _NOTE]
        if notes:
            terminalreporter.section("recordings")
        for test, text in notes:
            terminalreporter.line(f"{printable(test)}: {text}")

    @pytest.fixture
    def replay_mentor(self) -> Any:
        """The Mentor to replay on. Define your own in a conftest.py."""
        pytest.fail("Define a fixture replay_mentor, which gives your Mentor, in a conftest.py.", pytrace=False)

    @pytest.fixture
    def replay_options(self) -> dict[str, Any]:
        """Options for `replay` and `rerecord`. Define your own in a conftest.py."""
        return {}


class _RecordingFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield _RecordingTest.from_parent(self, name="replay", callobj=_replay)


class _RecordingTest(pytest.Function):
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"replay of {self.path.name}"


def _replay(request: pytest.FixtureRequest, replay_mentor: Any, replay_options: dict[str, Any]) -> None:
    from mentorgraph.testing import replay, rerecord

    path, notes = request.path, request.node.user_properties
    try:
        if request.config.getoption("mentorgraph_rerecord"):
            before = path.read_bytes()
            rerecord(path, replay_mentor, **replay_options).save(path)
            notes += [(_NOTE, "rewritten")] if path.read_bytes() != before else []
            return
        report = replay(path, replay_mentor, **replay_options)
        notes += [(_NOTE, f"{printable(note.place)}: {note.summary}") for note in report.notes]
        failure = "" if report.ok else f"{report}\n\nIf the change is meant, run pytest --mentorgraph-rerecord."
    except MentorError as error:
        failure = printable(str(error))
    if failure:
        pytest.fail(failure, pytrace=False)
