"""`mentorgraph record`"""

import argparse
import pkgutil
from contextlib import closing
from pathlib import Path
from typing import Any

from mentorgraph.commands.targets import find_mentor
from mentorgraph.errors import InvalidInput, StorageError
from mentorgraph.text import printable


def register(commands: Any) -> None:
    parser = commands.add_parser("record", help="save a stored conversation as a recording, or as a scenario")
    parser.add_argument("app", help="the Mentor, or a function that gives it, as module:name")
    parser.add_argument("thread_id")
    parser.add_argument("file", type=Path, help="a recording, such as refund.json, or a scenario, such as refund.yaml")
    parser.add_argument("--database", help="a path or URL to read, instead of the app's own")
    parser.add_argument("--checkpointer", metavar="MODULE:NAME", help="a parent graph's, for one of its threads")
    parser.add_argument("--redact", metavar="MODULE:NAME", help="a function that rewrites each text")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mentorgraph.storage.database import FORMAT
    from mentorgraph.storage.opening import open_database
    from mentorgraph.testing import Recording, replay
    from mentorgraph.testing.evaluation.files import as_yaml
    from mentorgraph.testing.recording import write_file

    if arguments.file.exists() and not arguments.force:
        raise InvalidInput(f"{arguments.file} exists. Choose another name, or pass --force to replace it.")
    mentor, redact = find_mentor(arguments.app), find(arguments.redact)
    saver = find(arguments.checkpointer)
    if arguments.database:
        # A Mentor would make a new database at a mistyped path, and upgrade an old one under its workers.
        with closing(open_database(arguments.database, create=False)) as database:
            if database.format < FORMAT:
                raise StorageError(
                    f"The database has format {database.format}, and this version records from format {FORMAT}. "
                    "Start your app once with this version, which upgrades the database."
                )
        mentor = mentor.replace(database=arguments.database)
    with mentor:
        recording = Recording.from_thread(mentor, arguments.thread_id, redact=redact, checkpointer=saver)
        if arguments.file.suffix.lower() in (".yaml", ".yml"):
            write_file(arguments.file, as_yaml(recording, mentor._app.catalog, arguments.file.stem))
            print(printable(f"Wrote {arguments.file}. Delete the arguments that may vary, and add mentions."))
            return 0
        recording.save(arguments.file)
        report = replay(arguments.file, mentor)
    if report.ok:
        print(printable(f"Wrote {arguments.file}, which replays."))
        return 0
    cause = "The app has changed since" + (", or --redact gives values that it does not take" if redact else "")
    print(printable(f"Wrote {arguments.file}, but it does not replay. {cause}.\n{report}"))
    return 1


def find(name: str | None) -> Any:
    """What a flag names as `module:attribute`, if the flag was given."""
    try:
        return None if name is None else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInput(f"{name} cannot be imported: {error}. Write it as module:name.") from None
