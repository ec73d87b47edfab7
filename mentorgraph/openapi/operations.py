"""Lists a description's operations, each under a name of its own."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mentorgraph.catalog.arguments import Json
from mentorgraph.catalog.entries import ROUTE_TOOL, VERDICT_TOOL
from mentorgraph.errors import DefinitionError
from mentorgraph.openapi.document import Document, Unsupported
from mentorgraph.openapi.names import Names, legal

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
_MAX_DESCRIPTION_CHARS = 1000


@dataclass(frozen=True)
class Operation:
    """One method on one path. `own_name` is what its author called it, and `name` what a model calls it."""

    name: str
    own_name: str
    method: str
    path: str
    tags: tuple[str, ...]
    content: Json
    path_content: Json

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def names(self) -> set[str]:
        """Each way to name this operation in `include` and `rules`."""
        return {self.name, self.own_name, str(self.content.get("operationId") or self.name), self.route}

    @property
    def description(self) -> str:
        summary, details = (str(self.content.get(key) or "").strip() for key in ("summary", "description"))
        # FastAPI makes up a summary from the function's name.
        adds_nothing = summary.lower() == self.own_name.replace("_", " ").lower() or details.startswith(summary)
        if summary and details and not adds_nothing:
            details = f"{summary.rstrip('.')}. {details}"
        return (details or summary or self.route)[:_MAX_DESCRIPTION_CHARS]


def list_operations(document: Document) -> list[Operation]:
    """Names are settled among all operations, so that a change to `include` renames no action."""
    found = list(_read(document))
    uses, names = Counter(operation.name for operation in found), Names([ROUTE_TOOL, VERDICT_TOOL])

    def unique_name(operation: Operation) -> str:
        with_tag = legal(f"{operation.tags[0]}_{operation.name}", "api")
        choices = [operation.name, with_tag] if uses[operation.name] == 1 else [with_tag]
        return names.take(*choices, f"{with_tag}_{operation.method.lower()}")

    return [replace(operation, name=unique_name(operation)) for operation in found]


def _read(document: Document) -> Iterator[Operation]:
    title = str(document.section("info").get("title") or "api")
    for path in document.section("paths"):
        if path.startswith("x-"):
            continue
        try:
            item = document.follow(document.section("paths", path))
        except Unsupported as error:
            raise DefinitionError(f"{document.where}: the path {path} cannot be read, as {error}.") from None
        for method in filter(item.__contains__, _METHODS):
            content = item[method]
            if not isinstance(content, dict) or not isinstance(content.get("tags") or [], list):
                raise DefinitionError(f"{document.where}: {method} {path} must be a mapping, with any tags in a list.")
            own_name = _own_name(str(content.get("operationId") or ""), method, path)
            tags = tuple(map(str, content.get("tags") or [title]))
            name = legal(own_name, legal(f"{method} {path}", method))
            yield Operation(name, own_name, method.upper(), path, tags, content, item)


def _own_name(operation_id: str, method: str, path: str) -> str:
    """FastAPI's ids are the function's name, the path and a method, as in `close_case_cases__id__close_post`."""
    start, _, ending = operation_id.rpartition("_")
    spelt_path = re.sub(r"\W", "_", path)
    if ending in _METHODS and start.endswith(spelt_path) and start != spelt_path:
        return start.removesuffix(spelt_path)
    return operation_id or legal(f"{method} {path}", method)
