"""Finds the definition files at a path or in a package."""

import os
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path

from mentorgraph.errors import DefinitionError

Location = str | os.PathLike[str] | Traversable


def find_files(location: Location) -> list[Traversable]:
    """The file itself, or a folder's YAML files in the order of their names."""
    if location == "" or not isinstance(location, str | os.PathLike | Traversable):
        raise DefinitionError(
            f"load_agents takes one path or package resource, such as 'agents/', not {location!r:.60}."
        )
    root = Path(location) if isinstance(location, str | os.PathLike) else location
    try:
        if root.is_file():
            return [root]
        if not root.is_dir():
            place = root.absolute() if isinstance(root, Path) else root
            raise DefinitionError(f"{place}: there is no such file or folder. Correct the path.")
        files = list(_walk(root, set()))
    except OSError as error:
        raise unreadable(error.filename or root, error) from error
    if not files:
        raise DefinitionError(f"{root}: the folder has no .yaml or .yml file. Add one, or correct the path.")
    return files


def unreadable(place: object, error: OSError) -> DefinitionError:
    return DefinitionError(f"{place}: cannot be read ({error.strerror}). Check its path and its permissions.")


def _walk(folder: Traversable, visited: set[Path]) -> Iterator[Traversable]:
    if isinstance(folder, Path):
        # A link can lead back to a folder above it.
        if folder.resolve() in visited:
            return
        visited.add(folder.resolve())
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry, visited)
        elif entry.name.lower().endswith((".yaml", ".yml")):
            yield entry
