"""`mentorgraph rules`"""

import argparse
from pathlib import Path
from typing import Any

from mentorgraph.commands.targets import find_mentor
from mentorgraph.text import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("rules", help="write who may do what to a file, or check that no rule is weaker")
    parser.add_argument("app", help="the Mentor, or a function that gives it, as module:name")
    parser.add_argument("file", nargs="?", type=Path, default="mentorgraph-rules.yaml", help="default: %(default)s")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if a rule is weaker")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mentorgraph.testing import check_rules, save_rules

    with find_mentor(arguments.app) as mentor:
        if not arguments.check:
            save_rules(mentor, arguments.file)
            print(printable(f"Wrote {arguments.file}."))
            return 0
        report = check_rules(mentor, arguments.file)
    print(report)
    if report.differences or report.notes:
        print("\nIf the change is meant, run this without --check, and commit the file.")
    return 0 if report.ok else 1
