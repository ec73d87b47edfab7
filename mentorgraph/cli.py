"""The `mentorgraph` command. Each subcommand imports its own parts, so that `--help` is quick."""

import argparse
import sys
from collections.abc import Sequence

from mentorgraph.commands import demo
from mentorgraph.errors import MentorError
from mentorgraph.text import printable


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mentorgraph", description="Chat agents whose writes pass one gate.")
    commands = parser.add_subparsers(required=True, metavar="command")
    demo.register(commands)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except MentorError as error:
        print(printable(str(error)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
