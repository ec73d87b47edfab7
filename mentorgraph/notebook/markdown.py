"""An agent's Markdown as HTML that runs nothing and fetches nothing."""

import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from mentorgraph.markup.tags import Markup, paragraph, tag
from mentorgraph.text import printable

_MAX_CHARS = 100_000
_WEB_OR_MAIL = re.compile(r"https?://|mailto:", re.IGNORECASE)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_WEB_OR_MAIL.match(url))


def _end_of_link(renderer: Any, tokens: Sequence[Token], index: int, *_: object) -> str:
    """A link's words stay text, and only its address can be clicked, so that it cannot hide where it leads."""
    opening = next(tokens[earlier] for earlier in reversed(range(index)) if tokens[earlier].type == "link_open")
    address = str(opening.attrs["href"])
    return f" ({tag('a', address, href=address, target='_blank', rel='noopener noreferrer')})"


# An image would be fetched as soon as it is shown, and its address can carry data away.
_PARSER = _Parser("js-default", {"html": False, "breaks": True}).disable(["image", "autolink"])
_PARSER.add_render_rule("link_open", lambda *_: "")
_PARSER.add_render_rule("link_close", _end_of_link)


def markdown(text: str) -> Markup:
    if len(text) > _MAX_CHARS:
        return paragraph(text)
    # Cleaned after it is rendered, as an entity such as &#x202e; also gives a control character.
    return tag("div", Markup(printable(_PARSER.render(text))), class_="jp-RenderedHTMLCommon", style="padding:0")
