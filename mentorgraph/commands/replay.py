"""`mentorgraph replay`"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mentorgraph.commands.record import find
from mentorgraph.commands.targets import find_mentor, setting
from mentorgraph.errors import InvalidInput, MentorError
from mentorgraph.text import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("replay", help="run recordings through today's app, and say what differs")
    parser.add_argument("app", help="the Mentor, or a function that gives it, as module:name")
    parser.add_argument("paths", nargs="+", type=Path, metavar="recording", help="a file, or a folder of them")
    parser.add_argument("--real-actions", action="store_true", help="run the app's actions and checks")
    parser.add_argument("--real-model", action="store_true", help="ask the app's model")
    parser.add_argument("--users", metavar="MODULE:NAME", help="a list of users, or a function of the recorded one")
    parser.add_argument("--strict-prompts", action="store_true", help="fail if a prompt has changed")
    parser.add_argument("--allow", action="append", default=[], metavar="KIND", help="only note this kind of change")
    parser.add_argument("--rerecord", action="store_true", help="record each again, under today's rules")
    parser.add_argument("--redact", metavar="MODULE:NAME", help="the function that the recordings are redacted with")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--mask", metavar="FIELD", help="a field of results that differs in every run", **repeated)
    parser.add_argument("--mask-pattern", metavar="REGEX", type=_pattern, help="text that does", **repeated)
    parser.add_argument("--rename", metavar="OLD=NEW", type=setting, help="an action, agent or team", **repeated)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mentorgraph.testing import replay, rerecord

    files, failures = list(_files(arguments.paths)), 0
    options = {name: getattr(arguments, name) for name in ("real_actions", "real_model", "strict_prompts", "allow")}
    mentors = [find_mentor(arguments.app)]
    options.update(users=find(arguments.users) or (), redact=find(arguments.redact), renames=dict(arguments.rename))
    options["mask"] = [*arguments.mask, *arguments.mask_pattern]
    try:
        for number, file in enumerate(files):
            if number and arguments.real_actions:  # a factory then gives each recording its own data to change
                mentors.append(find_mentor(arguments.app))
            try:
                if arguments.rerecord:
                    rerecord(file, mentors[-1], **options).save(file)
                    ok, text = True, "Recorded again."
                else:
                    report = replay(file, mentors[-1], **options)
                    ok, text = report.ok, str(report)
            except MentorError as error:
                ok, text = False, str(error)
            failures += not ok
            print(printable(f"{'ok' if ok else 'FAILED'} {file}\n{text}\n"))
    finally:
        for mentor in mentors:
            mentor.close()
    print(f"{len(files) - failures} passed, {failures} failed")
    return 1 if failures else 0


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"it is no regular expression: {error}") from None


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        found = sorted(path.rglob("*.json")) if path.is_dir() else [path]
        if not found:
            raise InvalidInput(f"The folder {path} holds no .json file. Make one with: mentorgraph record")
        yield from found
