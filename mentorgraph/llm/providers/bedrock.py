"""Amazon Bedrock's Converse API."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from langchain_core.messages import AnyMessage

from mentorgraph.llm.providers.anthropic import ARGUMENT_NAME
from mentorgraph.llm.providers.base import FieldsOnly, response_format
from mentorgraph.llm.providers.schemas import Json, is_fully_described, rewritten
from mentorgraph.transcript.files import files_in


class Bedrock(FieldsOnly):
    call_id = re.compile(r"[A-Za-z0-9_-]{1,64}")
    field_names: ClassVar[Mapping[str, str]] = {"stop": "stop_sequences"}

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._is_claude = "claude" in f"{model.model_id} {model.base_model_id}"
        self.argument_name = ARGUMENT_NAME if self._is_claude else None

    def can_force(self, tool: str) -> bool:
        if not self._is_converse():
            return self._is_claude and super().can_force(tool)
        return ("any" if tool == "any" else "tool") in (self.model.supports_tool_choice_values or ())

    def defaults(self) -> Json:
        caches = self._is_converse() and (self.profile.get("cache") or {}).get("explicit")
        return {"cache_control": {"type": "ephemeral"}} if caches and self._is_claude else {}

    def with_tools(self, model: Any, tools: Sequence[Json], choice: str | None, arguments: Json) -> Any:
        if choice == "none":  # Converse has no such mode
            return model.bind(**arguments)
        # "auto" is the default, and some models refuse to be told so.
        bound = super().with_tools(model, tools, None if choice == "auto" else choice, arguments)
        # In any other form than Converse's own, LangChain renames a schema's `$defs`, and its references then dangle.
        return bound.bind(tools=list(map(self._spec, tools))) if self._is_converse() else bound

    def output_beside_tools(self, schema: Json, arguments: Json) -> Json:
        if not (self._is_converse() and self.profile.get("structured_output") and is_fully_described(schema)):
            return {}
        return response_format(rewritten(schema, lambda part: {k: v for k, v in part.items() if k != "examples"}))

    def messages(self, request: list[AnyMessage], arguments: Json) -> list[AnyMessage]:
        """Bedrock refuses a document's name that has a dot in it, or that comes twice in a request."""
        numbers = itertools.count(1)

        def renamed(block: Any) -> Any:
            is_named = isinstance(block, dict) and "filename" in block
            return {**block, "filename": f"document {next(numbers)}"} if is_named else block

        return [
            one.model_copy(update={"content": list(map(renamed, one.content))}) if any(files_in(one)) else one
            for one in request
        ]

    def _spec(self, tool: Json) -> Json:
        function = dict(self.tool(tool)["function"])
        schema = function.pop("parameters")
        return {"toolSpec": {**function, "inputSchema": {"json": schema}}}

    def _is_converse(self) -> bool:
        """The older `ChatBedrock` does less."""
        return self._has_field("supports_tool_choice_values")
