"""An MCP server on loopback, which notes each refund in `made`."""

import socket
import threading
from contextlib import contextmanager

import uvicorn
from mcp.server.fastmcp import Audio, FastMCP, Image
from mcp.types import CallToolResult, ToolAnnotations

server = FastMCP("orders", log_level="WARNING", stateless_http=True, json_response=True)
made = []


@server.tool()
def list_orders() -> list[str]:
    """List the orders."""
    return ["O-1", "O-2"]


@server.tool()
def photo(order_id: str) -> Image:
    """Show an order."""
    if order_id != "O-1":
        raise ValueError(f"There is no order {order_id}.")
    return Image(data=b"pixels" * 1000, format="png")


@server.tool()
def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    made.append((order_id, amount))
    if order_id == "O-2":
        raise ConnectionError("the bank hung up: password hunter2")
    return f"Refunded {amount}."


@server.tool()
def deploy(config: str) -> None:
    """Has an argument whose name LangChain takes."""


@server.tool(annotations=ToolAnnotations(openWorldHint=True))
def totals() -> CallToolResult:
    """Answers with structured content only."""
    return CallToolResult(content=[], structuredContent={"open": 2})


@server.tool(structured_output=False)
def call_customer() -> list:
    """Answers with a sound."""
    return ["Called.", Audio(data=b"sound" * 1000, format="wav")]


@contextmanager
def serving():
    """Gives the server's URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        runner = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
        thread = threading.Thread(target=runner.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        runner.should_exit = True
        thread.join()
