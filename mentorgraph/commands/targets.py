"""Finds the app that a command names: a `Mentor`, a FastAPI app or an OpenAPI file."""

import argparse
import importlib
import inspect
import re
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mentorgraph.errors import DefinitionError, missing_extra, suggest
from mentorgraph.text import printable

if TYPE_CHECKING:
    from mentorgraph.mentor import Mentor

HELP = "module:attribute for a Mentor, a FastAPI app or a function that builds one, or an OpenAPI file"

_VERSION_FIELD = re.compile(rb"""(^|[{,]\s*)["']?(openapi|swagger)["']?\s*:\s*["']?\d""", re.MULTILINE)


def add_api_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a FastAPI app or an OpenAPI file")
    group.add_argument("--base-url", metavar="URL", help="where the file's paths start")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    group.add_argument("--include", metavar="PATTERN", help="tags or operations to offer (default: all)", **repeated)
    group.add_argument("--read", metavar="PATTERN", help="operations that only read, though they are POSTs", **repeated)
    group.add_argument("--header", metavar="'NAME: VALUE'", type=_header, help="sent with each request", **repeated)


def refuse_api_options(arguments: argparse.Namespace) -> None:
    if arguments.base_url or arguments.include or arguments.read or arguments.header:
        raise DefinitionError("--base-url, --include, --read and --header go with a FastAPI app or an OpenAPI file.")


def is_path(target: str) -> bool:
    """Whether the target is a file or a folder, rather than an app to import."""
    if target.endswith(".py") or (":" in target and not Path(target).exists()):
        return False
    if not Path(target).exists():
        raise DefinitionError(f"{target}: no such file or folder. Name an app as module:attribute.")
    return True


def is_description(path: str) -> bool:
    return Path(path).is_file() and bool(_VERSION_FIELD.search(Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")))


def load(arguments: argparse.Namespace, model: Any, *, replace_model: bool = False) -> "Mentor":
    """The target as a `Mentor`. An API gets `model`, and so does a ready `Mentor` with `replace_model`."""
    from mentorgraph.mentor import Mentor

    target = arguments.target
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: warn(str(message))
        found = target if is_path(target) else _find(target)
        if isinstance(found, Mentor):
            refuse_api_options(arguments)
            return found.replace(model=model) if replace_model else found
        if found is not target and not _is_fastapi_app(found):
            raise DefinitionError(
                f"{target} must be a Mentor, a FastAPI app, or a function that builds one and needs no arguments."
            )
        if found is target and not arguments.base_url:
            raise DefinitionError("An OpenAPI file needs --base-url. The servers that it lists are never contacted.")
        return Mentor(model, agents=_load_api(found, arguments))


def _load_api(source: Any, arguments: argparse.Namespace) -> list[Any]:
    try:
        from mentorgraph.openapi import load_api
    except ModuleNotFoundError:
        raise DefinitionError(missing_extra("openapi")) from None
    return load_api(
        source,
        include=arguments.include or ["*"],
        base_url=arguments.base_url,
        headers=dict(arguments.header) or None,
        rules={pattern: {"read_only": True} for pattern in arguments.read},
    )


def find_mentor(target: str) -> "Mentor":
    """The `Mentor` that `module:attribute` names. The attribute may be its factory."""
    from mentorgraph.mentor import Mentor

    found = _find(target)
    if not isinstance(found, Mentor):
        raise DefinitionError(f"{target} must be a Mentor, or a function that builds one and needs no arguments.")
    return found


def _find(target: str) -> Any:
    """What `module:attribute` names, imported from the current folder. A factory is called."""
    name, _, attribute = target.partition(":")
    if not attribute.isidentifier() or name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
        raise DefinitionError(f"{target!r} names no app. For `mentor` in shop/app.py, write shop.app:mentor.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise DefinitionError(f"There is no module {name!r}. Run this from the folder that holds it.") from None
    if not hasattr(module, attribute):
        public = (
            other for other in vars(module) if not other.startswith("_") and not inspect.isclass(vars(module)[other])
        )
        raise DefinitionError(f"{name} has no attribute {attribute!r}. {suggest(attribute, public)}")
    found = getattr(module, attribute)
    return found() if callable(found) and _needs_no_arguments(found) else found


def _is_fastapi_app(found: Any) -> bool:
    return callable(getattr(found, "openapi", None))


def _needs_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    return name, value


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError("write it as 'NAME: VALUE'")
    return name.strip(), value.strip()


def warn(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr)
