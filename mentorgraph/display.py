"""What a notebook shows for each object, as a string. It needs no extra, and fetches nothing."""

from typing import TYPE_CHECKING, Any

from langgraph.graph.state import CompiledStateGraph

from mentorgraph.chat import Chat
from mentorgraph.errors import InvalidInput
from mentorgraph.graph import picture
from mentorgraph.graph.hosts.guarded import GuardedGraph
from mentorgraph.mentor import Mentor
from mentorgraph.reply import Confirmation, Reply

if TYPE_CHECKING:
    from mentorgraph.testing.report import Report

__all__ = ["chat_html", "confirmation_html", "graph_svg", "mentor_html", "reply_html", "report_html"]


def graph_svg(graph: CompiledStateGraph[Any, Any, Any, Any]) -> str:
    """The graph's picture. Each edge's element has `data-edge="from to"`.

    Raises:
        InvalidInput: The graph is not a mentor's.
    """
    if not isinstance(graph, GuardedGraph):
        raise InvalidInput(f"Only mentor.graph and mentor.compile() can be drawn, not a {type(graph).__name__}.")
    return picture.svg(graph.builder, graph.app.catalog)


def mentor_html(mentor: Mentor) -> str:
    """The graph, and a table of who can do what."""
    return mentor._repr_html_()


def chat_html(chat: Chat) -> str:
    """The stored thread, in which each call opens to show what the model was told.

    Raises:
        AccessDenied: The thread is someone else's.
    """
    return chat._repr_html_()


def reply_html(reply: Reply) -> str:
    """A reply's calls, discussions, answer, notices, usage, and what it waits for."""
    return reply._repr_html_()


def confirmation_html(confirmation: Confirmation) -> str:
    """Each call of a confirmation's batch, with every argument in full."""
    return confirmation._repr_html_()


def report_html(report: "Report") -> str:
    """Each difference that a replay found."""
    return report._repr_html_()
