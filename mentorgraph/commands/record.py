"""`mentorgraph record`"""

import argparse
from pathlib import Path
from typing import Any

from mentorgraph.errors import InvalidInput
from mentorgraph.text import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("record", help="save a stored conversation as a recording")
    parser.add_argument("app", help="the Mentor, or a function that gives it, as module:name")
    parser.add_argument("thread_id")
    parser.add_argument("file", type=Path, help="where to write it, such as tests/recordings/refund.json")
    parser.add_argument("--database", help="a path or URL to read, instead of the app's own")
    parser.add_argument("--redact", metavar="MODULE:NAME", help="a function that rewrites each text")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mentorgraph.storage.opening import open_database
    from mentorgraph.testing import Recording
    from mentorgraph.testing.importing import find, find_mentor

    if arguments.file.exists() and not arguments.force:
        raise InvalidInput(f"{arguments.file} exists. Choose another name, or pass --force to replace it.")
    mentor = find_mentor(arguments.app)
    if arguments.database:
        open_database(arguments.database, create=False).close()  # so that a mistyped path makes no new database
        mentor = mentor.replace(database=arguments.database)
    with mentor:
        recording = Recording.from_thread(mentor, arguments.thread_id)
    recording.save(arguments.file, redact=find(arguments.redact) if arguments.redact else None)
    print(printable(f"Wrote {arguments.file}."))
    return 0
