"""The `mentorgraph` command. Each subcommand imports its own parts, so that `--help` is quick."""

import argparse
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

from mentorgraph import commands
from mentorgraph.errors import MentorError
from mentorgraph.text import printable


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mentorgraph", description="Chat agents whose writes pass one gate.")
    subparsers = parser.add_subparsers(required=True, metavar="command")
    for module in pkgutil.iter_modules(commands.__path__):
        if register := getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), "register", None):
            register(subparsers)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can show every letter
    try:
        return int(arguments.run(arguments))
    except MentorError as error:
        print(printable(str(error)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
