"""Finds, when a `Mentor` is built, what an agent asks for and its model cannot do."""

from collections.abc import Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel

from mentorgraph.catalog.arguments import DeferredArguments, names_of
from mentorgraph.catalog.entries import COORDINATOR, Agent, Catalog
from mentorgraph.catalog.models import NoModel, unwrapped
from mentorgraph.errors import DefinitionError
from mentorgraph.llm.adapter import is_configurable
from mentorgraph.llm.providers import provider_of
from mentorgraph.llm.providers.base import Provider
from mentorgraph.llm.providers.schemas import as_one_object

_AS_IN_YAML = {
    "frequency_penalty": "frequencyPenalty",
    "max_tokens": "maxOutputTokens",
    "parallel_tool_calls": "allowMultipleToolCalls",
    "presence_penalty": "presencePenalty",
    "stop": "stopSequences",
    "top_k": "topK",
    "top_p": "topP",
}


def check_models(catalog: Catalog) -> None:
    """Check each agent against its model and that model's fallbacks. A configurable model is not known yet.

    Raises:
        DefinitionError: With a line for each mistake.
    """
    mistakes = (
        mistake
        for agent in catalog.agents.values()
        for model, bound in unwrapped(agent.model)
        if not (is_configurable(model) or isinstance(model, NoModel))
        for mistake in _mistakes(agent, provider_of(model), bound)
    )
    if lines := dict.fromkeys(mistakes):
        raise DefinitionError("\n".join(lines))


def _mistakes(agent: Agent, provider: Provider, bound: dict[str, Any]) -> Iterator[str]:
    definition, kind = agent.definition, type(provider.model).__name__
    where, choice = definition.source, definition.tool_choice
    has_own_tool = agent.name != COORDINATOR or bool(definition.handoff_to)  # for a handoff, or a verdict
    count = len(agent.actions) + has_own_tool
    if bound.get("tools"):
        yield f"{where}: the model has tools bound to it, which would not pass the gate. Give them as actions instead."
    if count and not definition.team and getattr(type(provider.model), "bind_tools", None) is BaseChatModel.bind_tools:
        yield f"{where}: {kind} cannot call tools. Use a model that can."
    if provider.max_tools and count > provider.max_tools:
        yield (
            f"{where}: {kind} takes {provider.max_tools} tools at most, and this agent has {count}. "
            "Share its actions among several specialists."
        )
    for option, value in definition.model_options.items():
        if not provider.takes(option, value):
            yield f"{where}: {kind} cannot honour {_AS_IN_YAML.get(option, option)}. Remove that option."
    if choice and choice not in ("auto", "none") and not provider.can_force(choice):
        yield f"{where}: this {kind} cannot be forced to call a tool. Remove chatToolMode, or set it to auto."
    if rule := provider.argument_name:
        for action in agent.actions.values():
            given = action.arguments
            is_deferred = isinstance(given, DeferredArguments)
            for name in names_of(given) if is_deferred else as_one_object(given.schema).get("properties", ()):
                if not rule.fullmatch(name):
                    yield (
                        f"{action.source}: {kind} refuses the argument {name!r:.80} of {action.name}. "
                        "Use up to 64 Latin letters, digits, dots, hyphens and underscores."
                    )
