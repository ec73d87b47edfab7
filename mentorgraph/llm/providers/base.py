"""What any LangChain chat model is taken to do. Each known provider overrides what it does otherwise."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from langchain_core.messages import AnyMessage

from mentorgraph.llm.providers.schemas import Json, portable
from mentorgraph.transcript.files import File
from mentorgraph.transcript.marks import digest

PARALLEL = "parallel_tool_calls"
_IDENTIFYING = ("model", "model_id", "model_name", "openai_api_base", "use_responses_api", "reasoning")


class Provider:
    """How to put a request to one chat model."""

    max_tools: ClassVar[int | None] = None
    argument_name: re.Pattern[str] | None = None
    """What the name of a tool's argument must match."""
    call_id: ClassVar[re.Pattern[str] | None] = None
    """What the id of a call must match."""
    field_names: ClassVar[Mapping[str, str]] = {}
    """The model's own field for an option, where that has another name."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.profile: Mapping[str, Any] = getattr(model, "profile", None) or {}

    @functools.cached_property
    def identity(self) -> str:
        """Tells apart the models, servers and APIs that cannot read each other's reasoning."""
        settings = (str(getattr(self.model, name, None)) for name in _IDENTIFYING)
        return digest(type(self.model).__name__, *settings, length=8)

    def window(self) -> int | None:
        """How many tokens a request may have, if that is known."""
        window: int | None = self.profile.get("max_input_tokens")
        # Many models count the answer into the same window.
        return window and window - min(window // 4, self.profile.get("max_output_tokens") or window)

    def takes(self, option: str, value: Any) -> bool:
        """Whether the model can honour one of an agent's options."""
        return True

    def can_force(self, tool: str) -> bool:
        """Whether the model can be made to call this tool, or "any"."""
        return self.profile.get("tool_choice") is not False

    def reads(self, file: File) -> bool:
        """Whether the model takes such a file. One with no profile is given the benefit of the doubt."""
        feature = "pdf" if file.mime_type == "application/pdf" else file.kind
        return self.profile.get(f"{feature}_inputs") is not False

    def defaults(self) -> Json:
        """Arguments that go with each request, unless the app has bound others of the same name."""
        return {}

    def configured(self, options: Mapping[str, Any]) -> tuple[Any, Json]:
        """The model with an agent's options set on a copy, and the arguments that go with each request."""
        fields = {self.field(name): value for name, value in options.items() if self._has_field(name)}
        arguments = {name: value for name, value in options.items() if not self._has_field(name)}
        return (self.model.model_copy(update=fields) if fields else self.model), arguments

    def with_tools(self, model: Any, tools: Sequence[Json], choice: str | None, arguments: Json) -> Any:
        """The model, bound to tools that are given in OpenAI's form."""
        chosen = {"tool_choice": choice} if choice else {}
        return model.bind_tools([self.tool(tool) for tool in tools], **{**arguments, **chosen})

    def tool(self, tool: Json) -> Json:
        function = tool["function"]
        return {**tool, "function": {**function, "parameters": self.parameters(function["parameters"])}}

    def parameters(self, schema: Json) -> Json:
        """An action's schema as the provider takes it. The gate still checks arguments against the original."""
        return portable(schema)

    def output_beside_tools(self, schema: Json, arguments: Json) -> Json:
        """The arguments that hold an answer to a schema and still let the model call tools, if there are any."""
        return {}

    def output_alone(self, schema: Json, arguments: Json) -> Json:
        """The arguments that hold an answer to a schema in a request without tools, if there are any."""
        return {}

    def messages(self, request: list[AnyMessage], arguments: Json) -> list[AnyMessage]:
        """A last change to the messages, which start with the prompt."""
        return request

    def field(self, option: str) -> str:
        return self.field_names.get(option, option)

    def _has_field(self, option: str) -> bool:
        return self.field(option) in getattr(type(self.model), "model_fields", ())


class FieldsOnly(Provider):
    """A provider whose options are all fields of its model, and which always allows several calls in a message."""

    def takes(self, option: str, value: Any) -> bool:
        return bool(value) if option == PARALLEL else self._has_field(option)

    def configured(self, options: Mapping[str, Any]) -> tuple[Any, Json]:
        return super().configured(options)[0], {}


def response_format(schema: Json) -> Json:
    """OpenAI's way to ask for an answer that fits a schema, which LangChain translates for the other providers."""
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": portable(schema)}}}
