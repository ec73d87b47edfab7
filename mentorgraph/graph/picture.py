"""Draws a compiled graph's own nodes and edges as SVG.

Agents are rows, so the picture grows only downwards. The edges that nearly all of them have share a line, or become a
mark on the box, which leaves the handoffs easy to see. Every colour reads on white and on black.
"""

import textwrap
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from langgraph.graph import END, START, StateGraph

from mentorgraph.catalog.entries import COORDINATOR, GATE, ROUTER, Catalog
from mentorgraph.catalog.permissions import Permission, permissions
from mentorgraph.markup.tags import AMBER, Markup, aside, badge, code, page, table, tag

Builder = StateGraph[Any, Any, Any, Any]

_LINE, _ROUTING_LINE, _HANDOFF, _TEAM = "#7d8590", "#4c7cf0", "#d9730d", "#9163e0"
_ROUTING_FILL, _AGENT_FILL, _MEMBER_FILL, _GATE_FILL = "#3058c8", "#46566c", "#6b46b0", "#1c7550"
_MARGIN, _INDENT, _BACK_X, _ROUTE_X = 12, 92, 30, 56
_CHAR_WIDTH, _SMALL_CHAR_WIDTH, _LINE_HEIGHT = 8.6, 6.4, 15
_GAP, _TEAM_GAP, _ARC_ROOM, _GATE_WIDTH = 16, 24, 130, 104
_MAX_ARCS = 4
"""Past this many handoffs, arcs are a tangle, so each box lists its own."""


def svg(builder: Builder, catalog: Catalog) -> str:
    return str(_Picture(builder, catalog).svg())


def overview_html(builder: Builder, catalog: Catalog) -> str:
    """The picture, and a table of who can do what."""
    # As an image, because notebooks and code hosts strip inline SVG from saved outputs.
    source = f"data:image/svg+xml;base64,{b64encode(svg(builder, catalog).encode()).decode()}"
    picture = tag("img", src=source, alt="The graph of the app's agents", style="max-width:100%")
    rows, headings = list(map(_row, permissions(catalog))), ["Agent", "Action", "Who may ask", "Who confirms"]
    return str(page(picture, table(rows, headings) if rows else aside("The app has no actions.")))


def _row(row: Permission) -> list[str]:
    confirms = badge(AMBER, f"{row.confirmation}, though it writes") if row.unconfirmed_write else row.confirmation
    return [row.agent, code(row.action), row.roles, confirms]


@dataclass(frozen=True)
class _Box:
    name: str
    team: str | None
    left: int
    top: int
    lines: list[str]
    listed_handoffs: list[str]

    @property
    def bottom(self) -> int:
        return self.top + 32 + _LINE_HEIGHT * len(self.lines + self.listed_handoffs)

    @property
    def middle(self) -> int:
        return (self.top + self.bottom) // 2


class _Picture:
    def __init__(self, builder: Builder, catalog: Catalog) -> None:
        self.catalog = catalog
        self.edges = [
            (source, target)
            for source, branches in builder.branches.items()
            for branch in branches.values()
            for target in (branch.ends or {}).values()
        ]
        self.dispatcher = ROUTER if ROUTER in builder.nodes else COORDINATOR
        names = sorted((name for name in builder.nodes if name != GATE), key=lambda n: (n != COORDINATOR, n != ROUTER))
        specialists = {name for name in names if name not in (COORDINATOR, ROUTER) and not self._team(name)}
        handoffs = [(a, b) for a, b in self.edges if a in specialists and b not in (COORDINATOR, GATE, END)]
        self.listed = handoffs if len(handoffs) > _MAX_ARCS else []
        self.box_width = max(300, int(max(map(len, names)) * _CHAR_WIDTH) + 64)
        self.right = _INDENT + self.box_width
        self.gate_left = self.right + _ARC_ROOM
        self.boxes = {box.name: box for box in self._lay_out(names)}
        self.bottom = max(self.boxes[names[-1]].bottom, 110)

    def svg(self) -> Markup:
        width, height = self.gate_left + _GATE_WIDTH + 36, self.bottom + 44
        undrawn = set(self.listed)
        edges = [
            tag("g", *([] if edge in undrawn else self._edge(*edge)), data_edge=" ".join(edge)) for edge in self.edges
        ]
        return tag(
            "svg",
            tag("title", "The graph of the app's agents"),
            *self._teams(),
            *(part for box in self.boxes.values() for part in self._box(box)),
            *self._gate(),
            *edges,
            *self._legend(height - 12),
            xmlns="http://www.w3.org/2000/svg",
            role="img",
            width=width,
            height=height,
            viewBox=f"0 0 {width} {height}",
            font_family="Helvetica, Arial, sans-serif",
        )

    def _team(self, name: str) -> str | None:
        return None if name == ROUTER else self.catalog.definition(name).team

    def _lay_out(self, names: list[str]) -> Iterator[_Box]:
        top, last_team = _MARGIN, None
        for name in names:
            team = self._team(name)
            if team != last_team:
                top += (_TEAM_GAP if team else 0) + (8 if last_team else 0)
            targets = [self._team(b) or b for a, b in self.listed if a == name]
            listed = self._wrapped(f"hands to {', '.join(targets)}") if targets else []
            left = {COORDINATOR: _MARGIN, ROUTER: _ROUTE_X - 12}.get(name, _INDENT)
            box = _Box(name, team, left, top, self._wrapped(self._caption(name), max_lines=3), listed)
            yield box
            top, last_team = box.bottom + _GAP, team

    def _caption(self, name: str) -> str:
        if name == ROUTER:
            return "picks the specialist"
        return ", ".join(self.catalog.agents[name].actions) or ("routes requests" if name == COORDINATOR else "")

    def _wrapped(self, text: str, max_lines: int | None = None) -> list[str]:
        return textwrap.wrap(
            text, int((self.box_width - 24) / _SMALL_CHAR_WIDTH), max_lines=max_lines, placeholder=" …"
        )

    def _box(self, box: _Box) -> Iterator[Markup]:
        fill = _ROUTING_FILL if box.left < _INDENT else _MEMBER_FILL if box.team else _AGENT_FILL
        yield _rectangle(box.left, box.top, self.right, box.bottom, fill=fill)
        yield _text(box.left + 12, box.top + 21, box.name, size=14, font_weight="bold")
        for number, line in enumerate(box.lines + box.listed_handoffs):
            colour = "#e3e8f0" if number < len(box.lines) else "#ffc98f"
            yield _text(box.left + 12, box.top + 37 + _LINE_HEIGHT * number, line, fill=colour)

    def _teams(self) -> Iterator[Markup]:
        for team, boxes in groupby(self.boxes.values(), lambda box: box.team):
            if team:
                members = list(boxes)
                top, bottom = members[0].top - _TEAM_GAP, members[-1].bottom + 8
                yield _rectangle(_INDENT - 8, top, self.right + 8, bottom, fill=_TEAM, fill_opacity=0.16)
                yield _text(_INDENT + 2, top + 16, f"team {team}", fill=_TEAM, font_weight="bold")

    def _gate(self) -> Iterator[Markup]:
        left, middle = self.gate_left, (_MARGIN + self.bottom) // 2
        yield _rectangle(left, _MARGIN, left + _GATE_WIDTH, self.bottom, fill=_GATE_FILL)
        yield _text(left + 12, _MARGIN + 21, GATE, size=14, font_weight="bold")
        for number, line in enumerate(["checks roles,", "asks a person,", "runs the call"]):
            yield _text(left + 12, max(middle - 12, _MARGIN + 44) + _LINE_HEIGHT * number, line)

    def _edge(self, source: str, target: str) -> list[Markup]:
        if source == START or target == END:
            name = target if source == START else source
            x, y = (self.gate_left + _GATE_WIDTH, _MARGIN) if name == GATE else (self.right, self.boxes[name].top)
            return [_start_mark(x - 34, y + 11) if source == START else _end_mark(x - 20, y + 11)]
        if source == target == GATE:
            x = self.gate_left + _GATE_WIDTH
            return _arrow(f"M{x} 28 c30 0 30 28 6 28", x, 56, 180)
        if GATE in (source, target):
            y, near, far = self.boxes[source if target == GATE else target].middle, self.right, self.gate_left
            return _arrow(f"M{near + 6} {y} H{far - 6}", *((far, y, 0) if target == GATE else (near, y, 180)))
        start, end = self.boxes[source], self.boxes[target]
        if target == COORDINATOR:
            return _arrow(f"M{start.left} {start.middle + 6} H{_BACK_X} V{end.bottom + 6}", _BACK_X, end.bottom, -90)
        if source == self.dispatcher:
            y = end.middle - 6
            return _arrow(f"M{_ROUTE_X} {start.bottom} V{y} H{end.left - 6}", end.left, y, 0, _ROUTING_LINE)
        colour = _TEAM if start.team else _ROUTING_LINE if target == ROUTER else _HANDOFF
        if end.top - start.bottom == _GAP and colour != _HANDOFF:
            x = _INDENT + self.box_width // 2
            return _arrow(f"M{x} {start.bottom} V{end.top - 6}", x, end.top, 90, colour)
        leaves, arrives, x = start.bottom - 7, end.top + 8, self.right
        reach = x + min(_ARC_ROOM + 10, 36 + abs(arrives - leaves) // 4)
        return _arrow(f"M{x} {leaves} C{reach} {leaves} {reach} {arrives} {x + 6} {arrives}", x, arrives, 180, colour)

    def _legend(self, y: int) -> Iterator[Markup]:
        yield _start_mark(_MARGIN, y - 9, _LINE)
        yield _text(_MARGIN + 14, y, "a run can start here", fill=_LINE)
        yield _end_mark(152, y - 9, _LINE)
        yield _text(167, y, "or end here", fill=_LINE)
        for x, colour, meaning in (
            (256, _ROUTING_LINE, "route"),
            (340, _HANDOFF, "handoff"),
            (436, _LINE, "call, or hand back"),
        ):
            yield from _arrow(f"M{x} {y - 4} h18", x + 24, y - 4, 0, colour)
            yield _text(x + 30, y, meaning, fill=_LINE)


def _rectangle(left: int, top: int, right: int, bottom: int, **paint: object) -> Markup:
    return tag("rect", x=left, y=top, width=right - left, height=bottom - top, rx=7, **paint)


def _text(x: int, y: int, text: str, *, size: int = 12, fill: str = "#fff", **style: object) -> Markup:
    return tag("text", text, x=x, y=y, font_size=size, fill=fill, **style)


def _arrow(path: str, x: int, y: int, degrees: int, colour: str = _LINE) -> list[Markup]:
    """The head is a shape of its own, as a `<marker>` needs an id that is unique in the whole page."""
    head = tag("path", d="M0 0 l-8 -4 v8 z", fill=colour, transform=f"translate({x} {y}) rotate({degrees})")
    return [tag("path", d=path, fill="none", stroke=colour, stroke_width=1.5), head]


def _start_mark(x: int, y: int, fill: str = "#fff") -> Markup:
    return tag("path", d=f"M{x} {y} l9 5 l-9 5 z", fill=fill)


def _end_mark(x: int, y: int, fill: str = "#fff") -> Markup:
    return tag("path", d=f"M{x} {y} h10 v10 h-10 z", fill=fill)
