"""A `Mentor`'s actions and gate, for an agent that LangChain's `create_agent` builds."""

from mentorgraph.errors import missing_extra

try:
    from mentorgraph.middleware.hooks import GateMiddleware
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. {missing_extra('middleware')}", name=error.name) from error

__all__ = ["GateMiddleware"]
