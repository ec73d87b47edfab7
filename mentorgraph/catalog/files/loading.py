"""Loads every file at a location, and reports all their mistakes at once."""

import functools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable

from mentorgraph.catalog.entries import AgentDefinition
from mentorgraph.catalog.files.definitions import MAX_MISTAKES, Document
from mentorgraph.catalog.files.finding import Location, find_files
from mentorgraph.catalog.files.models import Models
from mentorgraph.catalog.files.reading import read_documents
from mentorgraph.errors import DefinitionError
from mentorgraph.text import printable


@dataclass
class Findings:
    definitions: list[AgentDefinition] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def load_agents(
    path: Location, *, env: Mapping[str, object] | None = None, models: Models | None = None
) -> list[AgentDefinition]:
    """The specialists in a YAML file, or in a folder of them, for `Mentor(agents=...)`.

    The files are code: load only those that ship with the app.

    Args:
        path: A file, a folder or a package resource.
        env: The values for `=Env.NAME`, which reads from nowhere else.
        models: A function that gives the chat model for a file's `model.id`.

    Raises:
        DefinitionError: The files have mistakes. It has a line for each.
    """
    if not isinstance(env, Mapping | None):
        raise DefinitionError(f"env must map names to values, as in env={{'MODEL': ...}}, not {type(env).__name__}.")
    if models is not None and not callable(models):
        raise DefinitionError(f"models must be a function from an id to a chat model, not {type(models).__name__}.")
    findings = examine(path, env or {}, None if models is None else functools.cache(models))
    for text in findings.warnings:
        warnings.warn(printable(text), stacklevel=2)
    if findings.mistakes:
        raise DefinitionError(printable("\n".join(findings.mistakes)))
    return findings.definitions


def examine(path: Location, env: Mapping[str, object], models: Models | None = None) -> Findings:
    findings = Findings()
    for file in find_files(path):
        try:
            _examine_file(file, env, models, findings)
        except DefinitionError as error:
            findings.mistakes.append(str(error))
    return findings


def _examine_file(file: Traversable, env: Mapping[str, object], models: Models | None, findings: Findings) -> None:
    mistakes: list[str] = []
    for root in read_documents(file, mistakes):
        try:
            document = Document(str(file), root, env)
            findings.warnings.extend(document.warnings())
            findings.definitions.append(document.definition(models))
        except DefinitionError as error:
            mistakes.extend(str(error).split("\n"))
        if len(mistakes) > MAX_MISTAKES:
            mistakes[MAX_MISTAKES:] = [f"{file}: there are more mistakes. Mend these first."]
            break
    findings.mistakes.extend(mistakes)
