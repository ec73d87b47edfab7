"""Ollama's own API."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from mentorgraph.llm.providers.base import FieldsOnly
from mentorgraph.llm.providers.schemas import Json, noted, portable, resolved
from mentorgraph.transcript.files import File

_DEFAULT_WINDOW = 4096
_KEPT = {"type", "items", "description", "enum"}
_ANY_TYPE = ["string", "number", "boolean", "object", "array"]


class Ollama(FieldsOnly):
    field_names: ClassVar[Mapping[str, str]] = {"max_tokens": "num_predict"}

    def window(self) -> int:
        """Ollama gives no error past its window: it drops the start of the conversation."""
        return (self.model.num_ctx or self.profile.get("max_input_tokens") or _DEFAULT_WINDOW) * 7 // 8

    def reads(self, file: File) -> bool:
        return file.kind == "image" and super().reads(file)

    def can_force(self, tool: str) -> bool:
        return False

    def with_tools(self, model: Any, tools: Sequence[Json], choice: str | None, arguments: Json) -> Any:
        return model.bind(**arguments) if choice == "none" else super().with_tools(model, tools, None, arguments)

    def parameters(self, schema: Json) -> Json:
        schema = portable(schema)
        properties = {name: _argument(part, schema) for name, part in schema.get("properties", {}).items()}
        return {"type": "object", "properties": properties, "required": schema.get("required", [])}

    def output_alone(self, schema: Json, arguments: Json) -> Json:
        """A model that is held to a schema cannot write a tool call."""
        return {"format": portable(schema)}


def _argument(part: Any, root: Json) -> Json:
    """Ollama's client passes on only four keywords of an argument, so the others go into its description."""
    part = resolved(part, root)
    argument = {keyword: value for keyword, value in part.items() if keyword in _KEPT}
    argument["type"] = _types(part, root)
    rest = {keyword: value for keyword, value in part.items() if keyword not in {*_KEPT, "title", "default"}}
    if '"$ref"' in json.dumps(part):
        rest |= {name: root[name] for name in ("$defs", "definitions") if name in root}
    return (
        noted(argument, f"JSON Schema: {json.dumps(rest, ensure_ascii=False, separators=(',', ':'))}")
        if rest
        else argument
    )


def _types(part: Json, root: Json) -> str | list[str]:
    options = [resolved(option, root) for keyword in ("anyOf", "oneOf", "allOf") for option in part.get(keyword, ())]
    named = [option.get("type", _ANY_TYPE) for option in ([part] if "type" in part or not options else options)]
    types = list(dict.fromkeys(name for one in named for name in ([one] if isinstance(one, str) else one)))
    return types[0] if len(types) == 1 else types
