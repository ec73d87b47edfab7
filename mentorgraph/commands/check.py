"""`mentorgraph check`"""

import argparse
import importlib
import inspect
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mentorgraph.errors import DefinitionError, suggest
from mentorgraph.text import printable

if TYPE_CHECKING:
    from mentorgraph.mentor import Mentor


def register(commands: Any) -> None:
    parser = commands.add_parser("check", help="find an app's mistakes, and show who can do what")
    parser.add_argument("target", help="module:attribute for a Mentor or a function that builds one, or a path to YAML")
    parser.add_argument(
        "--env",
        action="append",
        default=[],
        type=_setting,
        metavar="NAME=VALUE",
        help="for a path: what =Env.NAME reads",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    target = arguments.target
    if not target.endswith(".py") and (":" not in target or Path(target).exists()):
        if not Path(target).exists():
            raise DefinitionError(f"{target}: no such file or folder. Name an app as module:attribute.")
        _check_files(target, dict(arguments.env))
    elif arguments.env:
        raise DefinitionError("--env goes with a path. An app passes its own env to load_agents.")
    else:
        _check_app(target)
    return 0


def find_mentor(target: str) -> "Mentor":
    """The app that `module:attribute` names, imported from the current folder. The attribute may be its factory."""
    from mentorgraph.mentor import Mentor

    name, _, attribute = target.partition(":")
    if not attribute.isidentifier() or name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
        raise DefinitionError(f"{target!r} names no app. For `mentor` in shop/app.py, write shop.app:mentor.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise DefinitionError(f"There is no module {name!r}. Run this from the folder that holds it.") from None
    if not hasattr(module, attribute):
        public = (
            other for other in vars(module) if not other.startswith("_") and not inspect.isclass(vars(module)[other])
        )
        raise DefinitionError(f"{name} has no attribute {attribute!r}. {suggest(attribute, public)}")
    found = getattr(module, attribute)
    if callable(found) and _needs_no_arguments(found):
        found = found()
    if not isinstance(found, Mentor):
        raise DefinitionError(f"{target} must be a Mentor, or a function that builds one and needs no arguments.")
    return found


def _needs_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    return name, value


def _check_app(target: str) -> None:
    from mentorgraph.catalog.permissions import permissions

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _warn(str(message))
        mentor = find_mentor(target)
    rows = permissions(mentor._app.catalog)
    _print_table(
        ["", "agent", "action", "roles", "confirmation", "source"],
        [["!" * row.unconfirmed_write, row.agent, row.action, row.roles, row.confirmation, row.source] for row in rows],
    )
    if idle := [name for name, agent in mentor._app.catalog.agents.items() if not agent.actions]:
        print(f"\nWith no actions: {', '.join(idle)}.")
    if any(row.unconfirmed_write for row in rows):
        print("\n! marks a write that can run unconfirmed.")
    print("\nNo mistakes found.")


def _check_files(path: str, env: dict[str, str]) -> None:
    from mentorgraph.catalog.build import build_catalog
    from mentorgraph.catalog.files.loading import examine
    from mentorgraph.catalog.permissions import describe_roles
    from mentorgraph.testing import ScriptedModel

    findings = examine(path, env)
    for text in findings.warnings:
        _warn(text)
    # Without the app, there is nothing in which to look up tools, or the other agents.
    alone = [
        replace(agent, tools=(), tool_choice=None, handoff_to=tuple({agent.name} & set(agent.handoff_to)))
        for agent in findings.definitions
    ]
    try:
        build_catalog(ScriptedModel(), agents=alone, actions=(), toolbox=(), instructions=None, services={})
    except DefinitionError as error:
        findings.mistakes.append(str(error))
    if findings.mistakes:
        raise DefinitionError("\n".join(findings.mistakes))
    _print_table(
        ["agent", "roles", "tools", "source"],
        [
            [
                agent.name,
                describe_roles([agent.required_roles]) or "anyone",
                ", ".join(tool.names[0] for tool in agent.tools) or "none",
                agent.source,
            ]
            for agent in findings.definitions
        ],
    )
    print("\nNo mistakes found. To check the names of tools and handoffs too, give the app as module:attribute.")


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [[" ".join(printable(cell).split()) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True) if width).rstrip())


def _warn(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr)
