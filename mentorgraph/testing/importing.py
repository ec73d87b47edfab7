"""Finds what a command line names as `module:attribute`."""

import os
import sys
from importlib import import_module
from operator import attrgetter
from typing import Any

from mentorgraph.errors import InvalidInput
from mentorgraph.mentor import Mentor


def find(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), *attribute.split(".")]) or module.endswith(".py"):
        raise InvalidInput(f"{name!r} must be a module and a name in it, such as myapp.chat:mentor.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the app's own import failed, and its traceback says where
        raise InvalidInput(f"There is no module {module}. Run this from the folder that holds it.") from None
    try:
        return attrgetter(attribute)(found)
    except AttributeError:
        raise InvalidInput(f"The module {module} has no {attribute}.") from None


def find_mentor(name: str) -> Mentor:
    found = find(name)
    mentor = found() if callable(found) else found
    if not isinstance(mentor, Mentor):
        raise InvalidInput(f"{name} must be a Mentor, or a function that gives one, not a {type(mentor).__name__}.")
    return mentor
