"""What a notebook shows for each object. It needs no extra, and fetches nothing."""

from mentorgraph.display.chats import chat_html, confirmation_html, reply_html
from mentorgraph.display.picture import graph_svg
from mentorgraph.display.tables import mentor_html, report_html

__all__ = ["chat_html", "confirmation_html", "graph_svg", "mentor_html", "reply_html", "report_html"]
