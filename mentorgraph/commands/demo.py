"""`mentorgraph demo`"""

import argparse
import importlib
import os
from typing import Any

from mentorgraph.errors import InvalidInput, MentorError, missing_extra
from mentorgraph.text import printable

DEFAULT_MODEL = "gpt-4.1-mini"
DEFAULT_PORT = 8000


def register(commands: Any) -> None:
    parser = commands.add_parser("demo", help="try the Cases app")
    parser.add_argument("--model", help=f"a model's name (default: {DEFAULT_MODEL} with OPENAI_API_KEY, or a script)")
    add_web_options(parser)
    parser.set_defaults(run=run)


def add_web_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--web", action="store_true", help="serve it to a browser on this computer")
    parser.add_argument("--port", type=int, help=f"the port for --web (default: {DEFAULT_PORT}; 0 takes a free one)")


def web_port(arguments: argparse.Namespace) -> int | None:
    """The port to serve on, or None for a chat in the terminal."""
    if not arguments.web:
        if arguments.port is not None:
            raise InvalidInput("--port goes with --web.")
        return None
    port: int = DEFAULT_PORT if arguments.port is None else arguments.port
    if not 0 <= port <= 65535:
        raise InvalidInput(f"--port must be from 0 to 65535, not {port}.")
    try:
        importlib.import_module("mentorgraph.demo.web")
    except ModuleNotFoundError as error:
        raise MentorError(f"{error}. {missing_extra('web')}") from None
    return port


def run(arguments: argparse.Namespace) -> int:
    model = arguments.model or (DEFAULT_MODEL if os.environ.get("OPENAI_API_KEY") else None)
    if (port := web_port(arguments)) is None:
        _in_terminal(model)
    else:
        from mentorgraph.demo import cases, script, web

        web.serve(web.create_app(model or script.scripted_model(), cases.CaseStore()), port, "The Cases app")
    return 0


def _in_terminal(model: str | None) -> None:
    from mentorgraph.demo.cases import ALEX, SAM, CaseStore, build
    from mentorgraph.demo.script import TUTORIAL, scripted_model
    from mentorgraph.demo.terminal import Terminal

    store = CaseStore()
    with build(model or scripted_model(), store) as mentor:
        terminal = Terminal(mentor, approver=SAM)
        if model:
            print(f"The Cases app, on the model {printable(model)}. Type /sam or /alex to change user, /quit to end.")
            terminal.converse([SAM, ALEX])
        else:
            print("The Cases app, on a scripted model. The graph, the gate and the store are real.")
            print("For a free chat, set OPENAI_API_KEY or give --model.")
            for prompt in TUTORIAL:
                terminal.play(prompt.user, prompt.text)
    print()
    for case in store.cases.values():
        print(f"{case.number}  {case.status}")
