"""`mentorgraph mcp`"""

import argparse
import asyncio
import sys
from contextlib import redirect_stdout
from typing import Any

from mentorgraph.commands import targets
from mentorgraph.commands.chat import add_user_options, read_user
from mentorgraph.errors import DefinitionError


def register(commands: Any) -> None:
    parser = commands.add_parser("mcp", help="serve your app's actions to an MCP client, over stdio")
    parser.add_argument("target", help="module:attribute for a Mentor, or for a function that builds one")
    parser.add_argument("--inbox-url", metavar="URL", help="the page on which people decide what waits for them")
    parser.add_argument(
        "--confirm-in-client", action="store_true", help="take the client's word that the user has confirmed a call"
    )
    add_user_options(parser, default=None)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    try:
        from mentorgraph.mcp.transports import serve_stdio
    except ModuleNotFoundError as error:
        raise DefinitionError(str(error)) from None
    with redirect_stdout(sys.stderr):  # standard output is the protocol's, whatever the app prints as it loads
        mentor, user = targets.find_mentor(arguments.target), read_user(arguments)
    if not (mentor._app.has_named_database or arguments.confirm_in_client):
        targets.warn(
            "the Mentor has no database, so no inbox can see what waits for a confirmation here. "
            "Give it your app's database=, or pass --confirm-in-client."
        )
    with mentor:
        asyncio.run(
            serve_stdio(mentor, user, inbox_url=arguments.inbox_url, confirm_in_client=arguments.confirm_in_client)
        )
    return 0
