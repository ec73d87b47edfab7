"""`mentorgraph demo`"""

import argparse
import os
from typing import Any

DEFAULT_MODEL = "gpt-4.1-mini"


def register(commands: Any) -> None:
    parser = commands.add_parser("demo", help="try the Cases app")
    parser.add_argument("--model", help=f"a model's name (default: {DEFAULT_MODEL} with OPENAI_API_KEY, or a script)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mentorgraph.demo import terminal

    terminal.run(arguments.model or (DEFAULT_MODEL if os.environ.get("OPENAI_API_KEY") else None))
    return 0
