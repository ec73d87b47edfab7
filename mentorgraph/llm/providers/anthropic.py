"""Anthropic's Messages API."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from langchain_core.messages import AnyMessage, SystemMessage

from mentorgraph.llm.providers.base import PARALLEL, Provider, response_format
from mentorgraph.llm.providers.schemas import Json, is_fully_described

ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class Anthropic(Provider):
    argument_name = ARGUMENT_NAME
    field_names: ClassVar[Mapping[str, str]] = {"stop": "stop_sequences"}

    def takes(self, option: str, value: Any) -> bool:
        return option == PARALLEL or self._has_field(option)

    def can_force(self, tool: str) -> bool:
        return super().can_force(tool) and (self.model.thinking or {}).get("type") not in ("enabled", "adaptive")

    def defaults(self) -> Json:
        """Anthropic caches only what a request marks. This marks its end, and `messages` marks the prompt."""
        return {"cache_control": self.model.model_kwargs.get("cache_control", {"type": "ephemeral"})}

    def with_tools(self, model: Any, tools: Sequence[Json], choice: str | None, arguments: Json) -> Any:
        if choice == "none":  # `ChatAnthropic` takes the word for the name of a tool
            return super().with_tools(
                model, tools, None, {**arguments, PARALLEL: None, "tool_choice": {"type": "none"}}
            )
        return super().with_tools(model, tools, choice, arguments)

    def output_beside_tools(self, schema: Json, arguments: Json) -> Json:
        return response_format(schema) if self.profile.get("structured_output") and is_fully_described(schema) else {}

    def messages(self, request: list[AnyMessage], arguments: Json) -> list[AnyMessage]:
        if not (marker := arguments.get("cache_control")):
            return request
        # With a marker of its own, the prompt and the tools are cached across conversations too.
        prompt, *rest = request
        return [SystemMessage([{"type": "text", "text": prompt.text, "cache_control": marker}]), *rest]
