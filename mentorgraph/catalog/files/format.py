"""The `kind: Prompt` format, as pydantic models. The JSON Schema for editors is generated from them."""

import re
import unicodedata
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    model_validator,
)

from mentorgraph.catalog.files.fields import Flag, Section, Text, Words, by_name, from_env, listed, one_of
from mentorgraph.catalog.files.properties import OutputSchema
from mentorgraph.errors import suggest

HOSTED_KINDS = ("webSearch", "bingSearch", "codeInterpreter", "fileSearch", "mcp", "openapi", "custom")

_Share = Annotated[float, Field(ge=0, le=1)]
Number = Annotated[float, from_env(float)]
Whole = Annotated[int, from_env(int)]
Ignored = Annotated[Any, Field(description="Ignored, with a warning.")]


def _agent_name(text: str) -> str:
    """Free text as a name that providers accept, so that `Café orders` is `Cafe_orders`."""
    letters = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    name = "_".join(re.findall(r"[\w-]+", letters))
    if not name or not name.isascii():
        raise ValueError("providers take only Latin letters and digits in a name. Spell it with those.")
    return name if re.match("[A-Za-z_]", name) else f"Agent_{name}"


def _names(given: Any) -> Any:
    if isinstance(given, str) and "," in given:
        raise ValueError("write several names as a list, as in [First, Second].")
    return listed(given)


def _prompt_kind(kind: str) -> str:
    if not one_of(kind, ("Prompt", "Agent")):
        raise ValueError(f"{kind!r:.60} is not an agent. Write kind: Prompt, or move the file out of the folder.")
    return kind


def _tool_kind(kind: str) -> str:
    kinds = ("function", *HOSTED_KINDS)
    if not one_of(kind, kinds):
        raise ValueError(f"{kind!r:.60} is not a kind of tool. {suggest(kind[:60], kinds)}")
    return kind


def _text_format(name: str) -> str:
    if not one_of(name, ["text"]):
        raise ValueError("can only be text. For JSON, use outputSchema.")
    return name


def _is_hosted(kind: Any) -> bool:
    return isinstance(kind, str) and one_of(kind, HOSTED_KINDS) is not None


def _tool_entry(given: Any) -> Any:
    """A name alone is an action's. A hosted tool is removed, so its settings are never read."""
    if isinstance(given, str):
        return {"kind": "function", "name": given}
    if isinstance(given, dict) and _is_hosted(given.get("kind")):
        return {key: given[key] for key in ("kind", "name") if isinstance(given.get(key), str)}
    return given


AgentName = Annotated[Words, AfterValidator(_agent_name)]
_ONE_OR_MORE = BeforeValidator(listed, json_schema_input_type=list[str] | str)
_NAMES = BeforeValidator(_names, json_schema_input_type=list[str] | str)


class Options(Section):
    """What goes into each of the agent's requests."""

    about_unknown_keys: ClassVar[str] = "Other options are the app's to set, on its model."

    temperature: Annotated[NonNegativeFloat, from_env(NonNegativeFloat)] | None = None
    top_p: Annotated[_Share, from_env(_Share)] | None = None
    top_k: Whole | None = None
    max_output_tokens: Annotated[PositiveInt, from_env(PositiveInt)] | None = Field(
        default=None, serialization_alias="max_tokens"
    )
    frequency_penalty: Number | None = None
    presence_penalty: Number | None = None
    seed: Whole | None = None
    stop_sequences: Annotated[list[Text], _ONE_OR_MORE] = Field(default=[], serialization_alias="stop")
    allow_multiple_tool_calls: Flag | None = Field(default=None, serialization_alias="parallel_tool_calls")
    chat_tool_mode: Words | None = Field(default=None, exclude=True, examples=["auto", "none", "require_any"])
    """Or a tool's name. A tool is forced only on the agent's first call in a turn."""
    response_format: Annotated[str, AfterValidator(_text_format)] | None = Field(default=None, exclude=True)
    """For JSON, use outputSchema."""
    model_id: Words | None = Field(default=None, exclude=True)
    """The same as model.id."""

    def for_langchain(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)


class Model(Section):
    id: Words | None = None
    """The model's name. Left out, the agent uses the app's model."""
    options: Options = Field(default_factory=Options)
    provider: Ignored = Field(default=None, validation_alias=AliasChoices("provider", "publisher"))
    api_type: Ignored = None
    connection: Ignored = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.id and self.options.model_id not in (None, self.id):
            raise ValueError("id and options.modelId name different models. Keep one of them.")
        return self


class Binding(Section):
    name: Words
    input: Any = None


class Tool(Section):
    """Names an action that the app already has."""

    about_unknown_keys: ClassVar[str] = "An action's roles and confirmation are set in the app's code."

    kind: Annotated[str, AfterValidator(_tool_kind)] = Field(examples=["function"])
    """Only function is kept. A tool that a provider hosts is removed, with a warning."""
    name: Words | None = None
    bindings: Annotated[
        list[Binding],
        BeforeValidator(lambda given: by_name(given, "input"), json_schema_input_type=list[Binding] | dict[str, Any]),
    ] = Field([])
    """Other names to try, if the app has no action of the tool's own name."""
    description: Any = None
    """Not used: the action describes itself."""
    parameters: Any = None
    """Not used: the action has its own schema."""
    strict: Any = None
    """Not used: arguments are always validated."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.is_hosted or self.names):
            raise ValueError("a tool has no name. Add name: with one of the app's actions.")
        return self

    @property
    def is_hosted(self) -> bool:
        return _is_hosted(self.kind)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.name, *(binding.name for binding in self.bindings)]))


_ToolEntry = Annotated[Tool, BeforeValidator(_tool_entry)]


class AgentFile(Section):
    """A specialist for mentorgraph."""

    # Left blank by mistake, it would open the agent to everyone.
    never_blank: ClassVar[frozenset[str]] = frozenset({"required_roles"})

    kind: Annotated[str, AfterValidator(_prompt_kind)] = "Prompt"
    name: AgentName
    description: Words
    """What the agent handles. Requests are routed by it."""
    instructions: Text | None = None
    """Replaces the instructions that are otherwise written from the name and the description."""
    additional_instructions: Text | None = None
    """Appended to the instructions."""
    model: Annotated[
        Model,
        BeforeValidator(
            lambda given: {"id": given} if isinstance(given, str) else given, json_schema_input_type=Model | str
        ),
    ] = Field(default_factory=Model)
    tools: Annotated[
        list[_ToolEntry],
        BeforeValidator(
            lambda given: by_name(_names(given), "kind"),
            json_schema_input_type=list[Tool | str] | dict[str, Tool] | str,
        ),
    ] = Field([])
    output_schema: OutputSchema | None = None
    handoff_to: Annotated[list[AgentName], _NAMES] = Field([])
    """The specialists to which this one may hand a request."""
    required_roles: Annotated[list[Words], _NAMES] = Field([])
    """A user needs one of these roles to reach the agent."""
    follow_ups: Flag = False
    """After this agent's answer, send the next message straight to it."""
    examples: Annotated[list[Words], _ONE_OR_MORE] = Field([])
    """Requests that belong to this agent, for a router that compares them with the user's."""
    display_name: Any = None
    metadata: Any = None
    """Free for your own notes."""
    schema_url: Any = Field(default=None, validation_alias=AliasChoices("$schema"))
    inputs: Ignored = None
    input_schema: Ignored = None
    template: Ignored = None

    def ignored_keys(self) -> list[str]:
        values = {
            "model.provider": self.model.provider,
            "model.apiType": self.model.api_type,
            "model.connection": self.model.connection,
            "inputs": self.inputs,
            "inputSchema": self.input_schema,
            "template": self.template,
        }
        return [key for key, value in values.items() if value is not None]
