"""An MCP server that offers a `Mentor`'s actions to other assistants, behind its gate."""

from mentorgraph.errors import missing_extra

try:
    from mentorgraph.mcp.transports import create_server
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. {missing_extra('mcp')}", name=error.name) from error

__all__ = ["create_server"]
