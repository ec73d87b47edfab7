"""OpenAI's two APIs, and the servers that are compatible with them."""

import re
from collections.abc import Mapping
from typing import Any

from mentorgraph.llm.providers.base import Provider, response_format
from mentorgraph.llm.providers.schemas import Json

_NOT_ON_RESPONSES = {"frequency_penalty", "presence_penalty", "seed"}
# With one of these settings or names, `ChatOpenAI` picks the Responses API by itself.
_RESPONSES_SETTINGS = ("reasoning", "include", "truncation", "context_management", "use_previous_response_id")
_RESPONSES_NAMES = re.compile(r"codex|^gpt-6|^gpt-5[.\d]*-(pro|sol)")


class OpenAI(Provider):
    max_tools = 128
    call_id = re.compile(r".{1,40}", re.DOTALL)

    def takes(self, option: str, value: Any) -> bool:
        return not (option in _NOT_ON_RESPONSES and self._uses_responses())

    def configured(self, options: Mapping[str, Any]) -> tuple[Any, Json]:
        model, arguments, fields = self.model, dict(options), dict[str, Any]()
        if "top_k" in arguments:  # OpenAI's client has no such argument, though compatible servers read it
            fields["extra_body"] = {**(model.extra_body or {}), "top_k": arguments.pop("top_k")}
        if model.stream_usage is None:  # LangChain asks only OpenAI's own server for a stream's usage
            fields["stream_usage"] = True
        if model.use_previous_response_id:  # the stored response has another agent's prompt and view
            fields.update(use_previous_response_id=False, use_responses_api=self._uses_responses())
        return (model.model_copy(update=fields) if fields else model), arguments

    def output_beside_tools(self, schema: Json, arguments: Json) -> Json:
        # A compatible server has no profile, and holding it to a schema would rule out its tool calls.
        return self.output_alone(schema, arguments) if self.profile.get("structured_output") else {}

    def output_alone(self, schema: Json, arguments: Json) -> Json:
        if self.profile.get("structured_output") is False:
            return {}
        wanted = response_format(schema)
        wanted["response_format"]["json_schema"]["strict"] = False  # a strict schema has no optional properties
        if self._uses_responses():
            return wanted
        # Given by name, it would make OpenAI's client refuse every tool that is not strict.
        return {"extra_body": {**(arguments.get("extra_body") or self.model.extra_body or {}), **wanted}}

    def _uses_responses(self) -> bool:
        model = self.model
        if model.use_responses_api is not None:
            return bool(model.use_responses_api)
        is_implied = any(getattr(model, setting) for setting in _RESPONSES_SETTINGS)
        return (
            is_implied
            or model.output_version == "responses/v1"
            or bool(_RESPONSES_NAMES.search(model.model_name or ""))
        )
