"""Finds what a model may put into an operation's request: its path, query and body fields, side by side."""

import re
from dataclasses import dataclass, field
from typing import Literal

from mentorgraph.catalog.arguments import Json
from mentorgraph.openapi.credentials import Credentials
from mentorgraph.openapi.document import Document, Unsupported
from mentorgraph.openapi.operations import Operation
from mentorgraph.openapi.paths import PLACEHOLDER
from mentorgraph.openapi.schemas import Schemas, types, without_null

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
TEXT = "text/plain"

# In the order of preference.
_MEDIA_TYPES = ("application/json", r"application/.*\+json", r"(\*|application)/\*", FORM, MULTIPART, TEXT)
_OWN_HEADERS = ("accept", "content-type", "content-length", "idempotency-key")


@dataclass(frozen=True)
class Input:
    """One value of a request. `declared` holds its `style` and `explode`. A body that is one value has no `name`."""

    name: str
    place: Literal["path", "query", "body"]
    schema: Json
    required: bool
    declared: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Body:
    media_type: str
    inputs: list[Input]
    optional: bool

    @property
    def is_json(self) -> bool:
        return self.media_type not in (FORM, MULTIPART, TEXT)


class InputReader:
    def __init__(self, document: Document, credentials: Credentials) -> None:
        self._document, self._credentials, self._schemas = document, credentials, Schemas(document)

    def parameters(self, operation: Operation) -> list[Input]:
        """Those of the path, and then those of the query. A model never writes a header or a cookie."""
        if not operation.path.startswith("/") or "?" in operation.path or "#" in operation.path:
            raise Unsupported("its path must start with /, and hold no ? or #")
        listed = [*(operation.path_content.get("parameters") or ()), *(operation.content.get("parameters") or ())]
        declared = {(parameter["in"], parameter["name"]): parameter for parameter in map(self._document.follow, listed)}
        inputs = [
            self._parameter(declared.get(("path", name), {"name": name, "schema": {"type": "string"}}), "path")
            for name in dict.fromkeys(PLACEHOLDER.findall(operation.path))
        ]
        for (place, name), parameter in declared.items():
            is_required = parameter.get("required")
            if place in ("header", "cookie") or (place == "query" and name in self._credentials.query_keys):
                if is_required and not self._credentials.are_given and name.lower() not in _OWN_HEADERS:
                    raise Unsupported(f"it needs the {place} value {name!r}. Give that with headers=")
            elif kind := self._schemas.withheld_kind(parameter.get("schema")):
                if is_required:
                    raise Unsupported(f"its parameter {name!r} is {kind}, which a model cannot give")
            elif place == "query":
                inputs.append(self._parameter(parameter, "query"))
        return inputs

    def _parameter(self, parameter: Json, place: Literal["path", "query"]) -> Input:
        holder = next(iter(parameter["content"].values())) if "content" in parameter else parameter
        schema = dict(holder.get("schema") or {})
        if parameter.get("description"):
            schema["description"] = parameter["description"]
        schema = without_null(self._schemas.expand(schema, mention_defaults=True))
        return Input(parameter["name"], place, schema, place == "path" or bool(parameter.get("required")), parameter)

    def body(self, operation: Operation) -> Body | None:
        declared = self._document.follow(operation.content.get("requestBody") or {})
        content = {kind.partition(";")[0].strip().lower(): of for kind, of in declared.get("content", {}).items()}
        if not content:
            return None
        media_type = next((kind for known in _MEDIA_TYPES for kind in content if re.fullmatch(known, kind)), None)
        if media_type is None:
            raise Unsupported(f"its body is {' or '.join(content)}, not JSON, a form or plain text")
        media = content[media_type] or {}
        source = {"type": "string"} if media_type == TEXT else media.get("schema")
        if kind := self._schemas.withheld_kind(source):
            raise Unsupported(f"its body is {kind}, which a model cannot give")
        schema = self._schemas.expand(source, mention_defaults=operation.method != "PATCH")
        media_type = "application/json" if "*" in media_type else media_type
        if not schema.get("properties") and schema.get("additionalProperties") is not False:
            if media_type in (FORM, MULTIPART):
                schema = {**schema, "type": "object"}
            is_required = bool(declared.get("required"))
            return Body(media_type, [Input("", "body", without_null(schema), is_required)], not is_required)
        # Many descriptions forget `required: true`, so a body with fields is optional only where something says so.
        has_fallback = "null" in types(schema) or "default" in self._schemas.flatten(source)
        body = Body(media_type, [], optional=not declared.get("required", not has_fallback))
        for name, inner in schema.get("properties", {}).items():
            is_required, encoding = name in schema.get("required", ()), media.get("encoding", {}).get(name, {})
            body.inputs.append(
                Input(name, "body", inner if body.is_json else without_null(inner), is_required, encoding)
            )
        if media_type == MULTIPART and not body.inputs:
            raise Unsupported("its body holds only files, which a model cannot give")
        return body
