"""Why a model stopped, in the same words for every provider."""

import re
from typing import Literal

from langchain_core.exceptions import ContextOverflowError, ModelRefusalError
from langchain_core.messages import AIMessage

Ending = Literal["complete", "cut_off", "filtered", "refused", "malformed"]
"""`filtered` is an answer that the provider broke off for its content. `refused` is one that it did not give."""

# LangChain normalises most reasons. The provider's own comes first, for the classes and the reasons that it leaves out.
_FIELDS = ("finish_reason", "stop_reason", "done_reason", "normalized_finish_reason")
_REASONS: dict[Ending, tuple[str, ...]] = {
    "refused": ("refusal", "guardrail_intervened"),
    "filtered": ("content_filter",),
    "malformed": ("error", "malformed_function_call", "unexpected_tool_call", "too_many_tool_calls"),
    "cut_off": (
        *("length", "max_tokens", "model_length", "context_exceeded"),
        *("incomplete", "abort", "cancelled", "insufficient_system_resource"),
    ),
}
# LangChain knows the wording of the large providers. These are from vLLM, llama.cpp, LM Studio, Ollama and the like.
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) (is )?too long|too many input tokens", re.I
)


def ending(message: AIMessage) -> Ending:
    metadata = message.response_metadata
    given = {str(metadata[field]).lower() for field in _FIELDS if field in metadata}
    return next((kind for kind, reasons in _REASONS.items() if not given.isdisjoint(reasons)), "complete")


def has_finish_reason(message: AIMessage) -> bool:
    return any(message.response_metadata.get(field) for field in _FIELDS)


def ended(message: AIMessage, reason: Literal["incomplete", "refusal"]) -> AIMessage:
    """The message with a reason that the provider gave in some other way."""
    return message.model_copy(update={"response_metadata": {**message.response_metadata, "finish_reason": reason}})


def is_overflow(error: BaseException | None) -> bool:
    """Whether a request failed because it was too large for the model."""
    is_too_large = getattr(error, "status_code", None) == 413
    return isinstance(error, ContextOverflowError) or is_too_large or bool(_OVERFLOW.search(str(error)))


def is_refusal(error: BaseException) -> bool:
    """Whether a request failed because of what it says, as it does under Azure's filter."""
    return isinstance(error, ModelRefusalError) or getattr(error, "code", None) in ("content_filter", "invalid_prompt")
