"""An operation's arguments: their schema, their validation, and the request that they make."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from mentorgraph.catalog.arguments import BadArguments, Json, SchemaArguments, Validated
from mentorgraph.openapi import styles
from mentorgraph.openapi.inputs import FORM, MULTIPART, TEXT, Body, Input
from mentorgraph.openapi.names import Names, legal
from mentorgraph.openapi.operations import Operation
from mentorgraph.openapi.paths import Paths

# The parameters of an operation's action that no model fills in.
INJECTED = ("mentorgraph_user", "mentorgraph_call")


@dataclass(frozen=True)
class Request:
    """A request without its host and credentials. The path and the query's values are escaped."""

    method: str
    path: str
    query: list[tuple[str, str]]
    content_type: str | None = None
    content: bytes | None = None
    parts: list[tuple[str, str]] = field(default_factory=list)


class OperationArguments:
    """What was given is what is shown and what is sent. No default is ever filled in."""

    def __init__(self, operation: Operation, parameters: list[Input], body: Body | None, paths: Paths) -> None:
        self._operation, self._body, self._paths = operation, body, paths
        self._inputs: dict[str, Input] = {}
        names = Names(INJECTED)
        for one in [*parameters, *(body.inputs if body else ())]:
            name = legal(one.name, one.place, hyphens=False)
            self._inputs[names.take(name, f"{one.place}_{name}")] = one
        may_leave_out = "body" if body and body.optional else None
        self.schema: Json = {
            "type": "object",
            "properties": {name: one.schema for name, one in self._inputs.items()},
            "required": [name for name, one in self._inputs.items() if one.required and one.place != may_leave_out],
            "additionalProperties": False,
        }

    @cached_property
    def _validator(self) -> SchemaArguments:
        """Made at the first call, as making hundreds would slow an app's start."""
        return SchemaArguments(self.schema, forgiving=True)

    def validate(self, given: Json) -> Validated:
        meant = {name: value for name, value in given.items() if value is not None or self._can_send_null(name)}
        validated = self._validator.validate(meant)
        self.request(validated.values)  # so that nobody confirms a call that cannot be sent
        return validated

    def _can_send_null(self, name: str) -> bool:
        """Outside a JSON body, null can only mean that a value is left out."""
        one = self._inputs.get(name)
        return bool(one and one.place == "body" and self._body and self._body.is_json)

    def request(self, values: Json) -> Request:
        given = [(self._inputs[name], value) for name, value in values.items()]
        given = [(one, json.dumps(value) if "content" in one.declared else value) for one, value in given]
        in_path = {
            one.name: styles.in_path(one.name, value, one.declared) for one, value in given if one.place == "path"
        }
        path = self._paths.fill(self._operation.method, self._operation.path, in_path)
        query = [pair for one, value in given if one.place == "query" for pair in self._pairs(one, value)]
        request = Request(self._operation.method, path, query)
        fields = [(one, value) for one, value in given if one.place == "body"]
        if self._body is None or (self._body.optional and not fields):
            return request
        if missing := [name for name, one in self._inputs.items() if one.required and name not in values]:
            raise BadArguments(f"{', '.join(missing)}: required along with the other fields")
        return self._with_body(request, self._body.media_type, fields)

    def _with_body(self, request: Request, media_type: str, fields: list[tuple[Input, Any]]) -> Request:
        by_name = {one.name: value for one, value in fields}
        whole = by_name.get("", by_name)
        if media_type in (FORM, MULTIPART):
            pairs = [pair for one, value in fields for pair in self._pairs(one, value)]
            if media_type == MULTIPART:
                return replace(request, parts=[(name, unquote(value)) for name, value in pairs])
            text = styles.joined(pairs)
        else:
            text = whole if media_type == TEXT else json.dumps(whole, ensure_ascii=False)
        return replace(request, content_type=media_type, content=text.encode())

    def _pairs(self, one: Input, value: Any) -> list[tuple[str, str]]:
        is_plain_form_field = one.place == "body" and one.name and one.declared.keys().isdisjoint({"style", "explode"})
        if is_plain_form_field and isinstance(value, dict):
            value = styles.as_text(value)  # OpenAPI's default for an object in a form is JSON
        pairs = styles.in_query(one.name, value, one.declared)
        # An object's keys become names in the query, where they could stand in for another argument.
        others = {other.name for other in self._inputs.values() if other.place == one.place and other is not one}
        if clashes := others.intersection(name for name, _ in pairs):
            raise BadArguments(f"{one.name}: cannot hold {min(clashes)!r}, which is an argument of its own")
        return pairs
