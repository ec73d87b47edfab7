"""`mentorgraph check`"""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mentorgraph.commands import targets
from mentorgraph.errors import DefinitionError
from mentorgraph.text import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("check", help="find an app's mistakes, and show who can do what")
    parser.add_argument("target", help=f"{targets.HELP}, or a path to agents in YAML")
    parser.add_argument(
        "--env",
        action="append",
        default=[],
        type=targets.setting,
        metavar="NAME=VALUE",
        help="for a path: what =Env.NAME reads",
    )
    targets.add_api_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    target = arguments.target
    if targets.is_path(target) and not targets.is_description(target):
        targets.refuse_api_options(arguments)
        _check_files(target, dict(arguments.env))
    elif arguments.env:
        raise DefinitionError("--env goes with a path to agents. An app passes its own env to load_agents.")
    else:
        _check_app(arguments)
    return 0


def _check_app(arguments: argparse.Namespace) -> None:
    from mentorgraph.catalog.permissions import permissions
    from mentorgraph.testing import ScriptedModel

    if targets.is_path(arguments.target) and not arguments.base_url:
        arguments.base_url = "https://unused.invalid"  # a check sends no request
    mentor = targets.load(arguments, ScriptedModel())
    rows, actions = permissions(mentor._app.catalog), mentor._app.catalog.actions
    # An action from load_api has its route as its source, which tells more than its agent's does.
    routes = {name: action.source for name, action in actions.items() if re.match("[A-Z]+ /", action.source)}
    lines = []
    for row in rows:
        source = routes.get(row.action, row.source)
        lines.append(["!" * row.unconfirmed_write, row.agent, row.action, row.roles, row.confirmation, source])
    _print_table(["", "agent", "action", "roles", "confirmation", "source"], lines)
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
        targets.warn(text)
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
