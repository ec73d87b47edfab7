"""Google's Gemini API."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from mentorgraph.llm.providers.base import FieldsOnly, response_format
from mentorgraph.llm.providers.schemas import Json, portable, rewritten


class Gemini(FieldsOnly):
    max_tools = 512
    field_names: ClassVar[Mapping[str, str]] = {"max_tokens": "max_output_tokens"}

    def with_tools(self, model: Any, tools: Sequence[Json], choice: str | None, arguments: Json) -> Any:
        """Gemini reads JSON Schema itself. `bind_tools` would turn it into a dialect without unions, maps or loops."""
        from google.genai.types import FunctionDeclaration

        declarations = [
            FunctionDeclaration(
                name=function["name"],
                description=function["description"],
                parameters_json_schema=self.parameters(function["parameters"]),
            )
            for function in (tool["function"] for tool in tools)
        ]
        chosen = {"tool_choice": choice} if choice else {}
        return model.bind(**{**arguments, **chosen}, tools=[{"function_declarations": declarations}])

    def parameters(self, schema: Json) -> Json:
        return rewritten(portable(schema), _in_known_keywords)

    def output_alone(self, schema: Json, arguments: Json) -> Json:
        """Most Gemini models refuse an answer's schema in a request that has tools."""
        return {} if self.profile.get("structured_output") is False else response_format(schema)


def _in_known_keywords(part: Json) -> Json:
    kept = {keyword: value for keyword, value in part.items() if keyword not in ("$schema", "discriminator")}
    if "const" in kept:
        kept["enum"] = [kept.pop("const")]
    if "oneOf" in kept and "anyOf" not in kept:
        kept["anyOf"] = kept.pop("oneOf")
    return kept
