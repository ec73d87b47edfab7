"""Builds HTML and SVG in which all text is escaped, unless it was built here.

Styles are inline, as notebooks and code hosts strip `<style>`. Text takes the page's colour, and backgrounds are
translucent, so one markup suits light and dark themes.
"""

from collections.abc import Iterable
from html import escape

from mentorgraph.text import printable

GREY, BLUE, GREEN, AMBER, RED, VIOLET = "128,128,128", "66,120,245", "36,160,80", "230,150,0", "230,65,65", "145,95,230"
VERBATIM = "white-space:pre-wrap;overflow-wrap:anywhere"
MONOSPACE = f"font-family:ui-monospace,Menlo,Consolas,monospace;font-size:.92em;{VERBATIM}"
_CELL = (
    f"text-align:left;vertical-align:top;padding:3px 14px 3px 6px;max-width:none;border-top:1px solid rgba({GREY},.3)"
)


class Markup(str):
    """Text that is already safe."""


def joined(parts: Iterable[str]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else escape(printable(part)) for part in parts))


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """`stroke_width=2` gives `stroke-width="2"`, and `class_` gives `class`."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    return Markup(f"<img{listed}>" if name == "img" else f"<{name}{listed}>{joined(children)}</{name}>")


def page(*children: str) -> Markup:
    # Without these classes, a notebook typesets whatever stands between two dollar signs.
    classes = "mentorgraph tex2jax_ignore mathjax_ignore"
    return tag("div", *children, class_=classes, style="max-width:780px;line-height:1.45;text-align:left")


def card(colour: str, *children: str) -> Markup:
    edge = f"border-left:3px solid rgb({colour});border-radius:4px"
    return tag("div", *children, style=f"margin:6px 0;padding:7px 12px;background:rgba({colour},.11);{edge}")


def badge(colour: str, text: str) -> Markup:
    shape = "padding:1px 8px;border-radius:9px;font-size:.88em;white-space:nowrap"
    return tag("span", text, style=f"{shape};background:rgba({colour},.28)")


def aside(*children: str) -> Markup:
    return tag("div", *children, style=f"opacity:.75;font-size:.9em;margin:3px 0;{VERBATIM}")


def paragraph(*children: str) -> Markup:
    return tag("div", *children, style=VERBATIM)


def code(text: str) -> Markup:
    return tag("span", text, style=MONOSPACE)


def table(rows: Iterable[Iterable[str]], headings: Iterable[str] = ()) -> Markup:
    def row(kind: str, cells: Iterable[str]) -> Markup:
        return tag("tr", *(tag(kind, cell, style=_CELL) for cell in cells), style="background:none")

    head = tag("thead", row("th", headings)) if headings else ""
    style = "border-collapse:collapse;margin:6px 0;font-size:1em;color:inherit;table-layout:auto"
    return tag("table", head, tag("tbody", *(row("td", cells) for cells in rows)), style=style)
