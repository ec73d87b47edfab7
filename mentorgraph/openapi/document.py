"""Reads an OpenAPI description, and follows the references inside it."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from mentorgraph.catalog.arguments import Json
from mentorgraph.errors import DefinitionError


class Unsupported(Exception):
    """One operation cannot be offered to a model. The message says why."""


class Document:
    """An OpenAPI 3 description. `where` names it in errors."""

    def __init__(self, content: Any, where: str) -> None:
        if isinstance(content, Mapping) and "swagger" in content:
            raise DefinitionError(
                f"{where} is Swagger 2.0. Convert it to OpenAPI 3 first: npx swagger2openapi old.yaml -o openapi.yaml"
            )
        if not isinstance(content, Mapping) or not str(content.get("openapi")).startswith("3."):
            raise DefinitionError(f"{where} is no OpenAPI 3 description: it has no field such as `openapi: 3.1.0`.")
        self.content, self.where = dict(content), where
        # The registry has no way to retrieve anything, so no reference is ever fetched.
        self._resolver = Registry[Any]().with_resource("", Resource.opaque(self.content)).resolver()

    def section(self, *path: str) -> Json:
        """The mapping at this path, or an empty one."""
        found: Any = self.content
        for key in path:
            found = found.get(key) or {}
            if not isinstance(found, dict):
                raise DefinitionError(f"{self.where}: `{'.'.join(path)}` must be a mapping.")
        return dict(found)

    def look_up(self, reference: str) -> Any:
        if not reference.startswith("#"):
            raise Unsupported(f"it refers to {reference!r}, outside the description. Bundle all into one file")
        try:
            return self._resolver.lookup(reference).contents
        except Unresolvable:
            raise Unsupported(f"it refers to {reference!r}, which does not exist") from None

    def follow(self, node: Json) -> Json:
        """A path, parameter or body itself, where `node` may be a reference to it."""
        seen = set()
        while reference := node.get("$ref"):
            if reference in seen:
                raise Unsupported(f"{reference!r} refers to itself")
            seen.add(reference)
            node = {**self.look_up(reference), **{key: value for key, value in node.items() if key != "$ref"}}
        return node


def read_document(source: str | os.PathLike[str]) -> Document:
    """The description in a JSON or YAML file."""
    where = os.fspath(source)
    if "://" in where:
        raise DefinitionError("load_api fetches no description. Save it to a file, and pass the file's path.")
    try:
        text = Path(source).read_text(encoding="utf-8-sig")
        content = json.loads(text) if where.lower().endswith(".json") else yaml.load(text, _Loader)
    except OSError as error:
        raise DefinitionError(f"{where} cannot be read: {error.strerror}.") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise DefinitionError(f"{where} cannot be read: {' '.join(str(error).split())}") from None
    return Document(content, where)


class _Loader(yaml.CSafeLoader):
    """Reads plain values as JSON does, which OpenAPI asks for: `NO`, `on`, `12:30` and `2024-01-31` are text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}


for _kind, _pattern, _first_letters in (
    ("null", "~|null|Null|NULL|", ["~", "n", "N", ""]),
    ("bool", "true|True|TRUE|false|False|FALSE", "tTfF"),
    ("int", "-?(0|[1-9][0-9]*)", "-0123456789"),
    ("float", r"-?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]+)?", "-0123456789"),
    ("merge", "<<", "<"),
):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"(?:{_pattern})$"), list(_first_letters))
