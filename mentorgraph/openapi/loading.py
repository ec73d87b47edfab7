"""`load_api`: makes a specialist of each tag, and an action of each operation."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from mentorgraph.catalog.calls import CallContext
from mentorgraph.catalog.decorators import action, agent
from mentorgraph.catalog.entries import COORDINATOR, GATE, NO_SPECIALIST, ROUTER
from mentorgraph.catalog.marks import ARGUMENTS_MARK
from mentorgraph.errors import DefinitionError
from mentorgraph.openapi.arguments import OperationArguments
from mentorgraph.openapi.client import Client, network
from mentorgraph.openapi.credentials import Credentials, Headers
from mentorgraph.openapi.document import Document, Unsupported, read_document
from mentorgraph.openapi.inputs import InputReader
from mentorgraph.openapi.names import Names, legal
from mentorgraph.openapi.operations import Operation, list_operations
from mentorgraph.openapi.paths import Paths
from mentorgraph.openapi.selection import Rules, Selection
from mentorgraph.user import User

if TYPE_CHECKING:
    from fastapi import FastAPI

# OpenAI takes 128 tools in a request, and a specialist needs a few for itself.
_MAX_ACTIONS = 120
# About 100,000 tokens, which leaves some room in a window of 128,000.
_MAX_SCHEMA_CHARS = 400_000
_MAX_DESCRIPTION_CHARS = 300
_RESERVED = (COORDINATOR, GATE, ROUTER, NO_SPECIALIST)

Actions = dict[str, Callable[..., Any]]


def load_api(
    source: "FastAPI | str | os.PathLike[str] | Mapping[str, Any]",
    *,
    include: Iterable[str],
    base_url: str | None = None,
    headers: Headers | None = None,
    rules: Rules | None = None,
) -> list[Any]:
    """Specialists for `Mentor(agents=...)`, whose actions are real requests to an app, made as the user.

    GET and HEAD are reads, and all else is a confirmed write. An operation that cannot be offered, such as an upload,
    is skipped with a warning.

    Args:
        source: A FastAPI app, which is called in this process, or an OpenAPI 3 description, as a path or a dict.
        include: What to offer: tags, operation names, routes such as `"GET /cases"`, or patterns of them with `*`.
            One that starts with `!` leaves out what it matches.
        base_url: Where a description's paths start. For an app, only the scheme and host that it sees.
        headers: A function, sync or async, from the `User` to the headers by which the app knows them. A plain dict
            makes everyone act as one account. With either, anonymous visitors are refused.
        rules: Options of `@action`, by the same names and patterns as in `include`.

    Raises:
        DefinitionError: The source cannot be read, a name matches nothing, or `include` names an operation that
            cannot be offered.
    """
    if isinstance(source, str | os.PathLike | Mapping):
        document = Document(source, "The description") if isinstance(source, Mapping) else read_document(source)
        if base_url is None:
            raise DefinitionError(f"{document.where} needs a base_url. The servers that it lists are never contacted.")
        transport, hidden_routes = network, []
    elif callable(getattr(source, "openapi", None)):
        from mentorgraph.openapi import in_process

        document, hidden_routes = in_process.describe(source), in_process.routes(source)
        running = in_process.InProcess.of(source)
        transport, base_url = lambda: running, base_url or "https://localhost"
    else:
        raise DefinitionError(
            f"load_api takes a FastAPI app, or an OpenAPI file's path or content, not a {type(source).__name__}."
        )
    operations = list_operations(document)
    selection = Selection(operations, include, rules or {})
    credentials = Credentials(headers, document)
    client, reader = Client(base_url, credentials, transport), InputReader(document, credentials)
    paths = Paths([*hidden_routes, *((operation.method, operation.path) for operation in operations)])

    by_tag: dict[str, Actions] = {}
    for operation in filter(selection.includes, operations):
        try:
            arguments = _arguments(operation, reader, paths)
        except Unsupported as error:
            problem = f"{operation.name} ({operation.route}) cannot be offered: {error}."
            if selection.asks_by_name(operation):
                raise DefinitionError(problem) from None
            warnings.warn(f"{problem} It is skipped.", stacklevel=2)
        else:
            made = _action(operation, arguments, client, selection.rules(operation), credentials.are_given)
            by_tag.setdefault(selection.tag(operation), {})[operation.name] = made
    if not by_tag:
        raise DefinitionError(f"{document.where}: include leaves no operation that can be offered.")
    return list(_specialists(document, by_tag))


def _arguments(operation: Operation, reader: InputReader, paths: Paths) -> OperationArguments:
    try:
        return OperationArguments(operation, reader.parameters(operation), reader.body(operation), paths)
    except RecursionError:
        raise Unsupported("one of its schemas is made of itself alone") from None
    except (AttributeError, LookupError, TypeError, ValueError, StopIteration) as error:
        raise Unsupported(f"it is not valid OpenAPI ({error!r})") from None


def _action(
    operation: Operation,
    arguments: OperationArguments,
    client: Client,
    rules: list[Mapping[str, Any]],
    needs_user: bool,
) -> Callable[..., Any]:
    said = [rule["read_only"] for rule in rules if "read_only" in rule]
    read_only = said[-1] if said else operation.method in ("GET", "HEAD")

    async def call(mentorgraph_user: User | None, mentorgraph_call: CallContext, **values: Any) -> Any:
        key = None if read_only else mentorgraph_call.id
        return await client.call(arguments.request(values), mentorgraph_user, key)

    if needs_user:
        call.__annotations__["mentorgraph_user"] = User
    call.__qualname__ = operation.route  # what errors and `mentorgraph check` give as the action's source
    setattr(call, ARGUMENTS_MARK, arguments)
    made: Callable[..., Any] = call
    # Each rule marks the action again, so roles, checks and approvers add up as they do for any action.
    own = {"name": operation.name, "description": operation.description, "overlap": read_only}
    for options in (own, *rules):
        made = action(made, **{**options, "read_only": read_only})
    return made


def _specialists(document: Document, by_tag: dict[str, Actions]) -> Iterator[Any]:
    declared = (tag for tag in document.content.get("tags") or () if isinstance(tag, dict))
    about = {tag.get("name"): str(tag.get("description") or "") for tag in declared}
    names = Names()
    for tag, actions in by_tag.items():
        summary = " ".join((about.get(tag) or tag).split())[:_MAX_DESCRIPTION_CHARS].rstrip(".")
        wanted = legal(tag, "api")
        for part in _split(actions):
            name = names.take(f"{wanted}_api" if wanted in _RESERVED else wanted)
            members = {f"action_{number}": staticmethod(actions[one]) for number, one in enumerate(part)}
            # The coordinator routes by this text alone, and a tag's own seldom says what can be done.
            description = f"{summary}. Can: {', '.join(part)}."
            yield agent(name=name, description=description)(type(name, (), members))()


def _split(actions: Actions) -> list[list[str]]:
    """The actions' names, in parts that are each small enough to offer to a model."""
    most = math.ceil(len(actions) / math.ceil(len(actions) / _MAX_ACTIONS))  # so that the parts come out even
    parts: list[list[str]] = []
    chars = 0
    for name, function in actions.items():
        size = len(repr(getattr(function, ARGUMENTS_MARK).schema))
        if not parts or len(parts[-1]) == most or chars + size > _MAX_SCHEMA_CHARS:
            parts.append([])
            chars = 0
        parts[-1].append(name)
        chars += size
    return parts
