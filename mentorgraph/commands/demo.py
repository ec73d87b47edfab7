"""`mentorgraph demo`"""

import argparse
import os
from typing import Any

from mentorgraph.errors import InvalidInput, MentorError, missing_extra

DEFAULT_MODEL = "gpt-4.1-mini"
DEFAULT_PORT = 8000


def register(commands: Any) -> None:
    parser = commands.add_parser("demo", help="try the Cases app")
    parser.add_argument("--model", help=f"a model's name (default: {DEFAULT_MODEL} with OPENAI_API_KEY, or a script)")
    parser.add_argument("--web", action="store_true", help="serve it to a browser on this computer")
    parser.add_argument("--port", type=int, help=f"the port for --web (default: {DEFAULT_PORT}; 0 takes a free one)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    model = arguments.model or (DEFAULT_MODEL if os.environ.get("OPENAI_API_KEY") else None)
    if arguments.web:
        _serve(model, DEFAULT_PORT if arguments.port is None else arguments.port)
    elif arguments.port is not None:
        raise InvalidInput("--port goes with --web.")
    else:
        from mentorgraph.demo import terminal

        terminal.run(model)
    return 0


def _serve(model: str | None, port: int) -> None:
    if not 0 <= port <= 65535:
        raise InvalidInput(f"--port must be from 0 to 65535, not {port}.")
    try:
        from mentorgraph.demo import web
    except ModuleNotFoundError as error:
        raise MentorError(f"{error}. {missing_extra('web')}") from None
    web.run(model, port)
