"""Each provider's quirks, in a file of its own. A provider's package is imported only if the app uses it."""

from typing import Any

from mentorgraph.llm.providers.anthropic import Anthropic
from mentorgraph.llm.providers.base import Provider
from mentorgraph.llm.providers.bedrock import Bedrock
from mentorgraph.llm.providers.gemini import Gemini
from mentorgraph.llm.providers.ollama import Ollama
from mentorgraph.llm.providers.openai import OpenAI

_BY_CLASS: dict[str, type[Provider]] = {
    "BaseChatOpenAI": OpenAI,
    "ChatAnthropic": Anthropic,
    "ChatBedrock": Bedrock,
    "ChatBedrockConverse": Bedrock,
    "ChatGoogleGenerativeAI": Gemini,
    "ChatOllama": Ollama,
}


def provider_of(model: Any) -> Provider:
    """The provider of a chat model, which has no wrapper around it."""
    known = (_BY_CLASS[base.__name__] for base in type(model).__mro__ if base.__name__ in _BY_CLASS)
    return next(known, Provider)(model)
