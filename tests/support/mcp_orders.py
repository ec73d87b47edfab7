"""An MCP server, which notes each refund in `made`."""

from mcp.server.mcpserver import Audio, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ToolAnnotations

server = MCPServer("orders", log_level="WARNING")
made = []


@server.tool()
def list_orders() -> list[str]:
    """List the orders."""
    return ["O-1", "O-2"]


@server.tool()
def photo(order_id: str) -> Image:
    """Show an order."""
    if order_id != "O-1":
        raise ToolError(f"There is no order {order_id}.")
    return Image(data=b"pixels" * 1000, format="png")


@server.tool()
def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    made.append((order_id, amount))
    if order_id == "O-2":
        raise ToolError("the bank hung up: password hunter2")
    return f"Refunded {amount}."


@server.tool()
def deploy(config: str) -> None:
    """Has an argument whose name LangChain takes."""


@server.tool(annotations=ToolAnnotations(open_world_hint=True))
def totals() -> CallToolResult:
    """Answers with structured content only."""
    return CallToolResult(content=[], structured_content={"open": 2})


@server.tool(structured_output=False)
def call_customer() -> list:
    """Answers with a sound."""
    return ["Called.", Audio(data=b"sound" * 1000, format="wav")]
