"""`mentorgraph eval`"""

import argparse
import functools
import json
from pathlib import Path
from typing import Any

from mentorgraph.commands.targets import find_mentor
from mentorgraph.errors import InvalidInput
from mentorgraph.text import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("eval", help="run scenarios on the app's model, and report how many end as expected")
    parser.add_argument("app", help="the Mentor, or a function that gives it, as module:name")
    parser.add_argument("paths", nargs="+", type=Path, metavar="scenarios", help="a YAML file, or a folder of them")
    parser.add_argument("--against", action="append", default=[], metavar="APP", help="another app to compare with")
    parser.add_argument("--repeats", type=int, default=1, help="how often to run each scenario")
    parser.add_argument("--concurrency", type=int, help="how many runs go at once")
    parser.add_argument("--real-actions", action="store_true", help="really run the writes")
    parser.add_argument(
        "--threshold", type=float, default=1.0, help="exit with 1 if the first app's pass rate is lower"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the summary and each run's row there")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mentorgraph.testing import evaluate

    def candidate(target: str) -> Any:
        """A target that builds a new mentor each time gives every run its own, with its own data."""
        mentor, again = find_mentor(target), find_mentor(target)
        if again is mentor:
            return mentor
        mentor.close()
        again.close()
        return functools.partial(find_mentor, target)

    if arguments.json and not arguments.json.parent.is_dir():
        raise InvalidInput(f"{arguments.json} cannot be written, as its folder does not exist.")
    options = {name: getattr(arguments, name) for name in ("repeats", "concurrency", "real_actions", "threshold")}
    report = evaluate({app: candidate(app) for app in [arguments.app, *arguments.against]}, arguments.paths, **options)
    print(report)
    if arguments.json:
        arguments.json.write_text(json.dumps({"summary": report.summary, "rows": report.rows}, indent=2))
    own = report[arguments.app]
    verdict = "reaches" if own.ok else "is below"
    print(printable(f"\n{arguments.app}: {own.pass_rate:.1%} {verdict} the threshold of {own.threshold:.1%}."))
    return 0 if own.ok else 1
