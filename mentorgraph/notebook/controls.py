"""What the widget's parts have in common."""

import json
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets  # type: ignore[import-untyped]

from mentorgraph.errors import InvalidInput

Attempt = Callable[[Callable[[], object]], None]
"""Runs a move, and shows what came of it."""


def button(label: str, on_click: Callable[[], object], style: str = "") -> Any:
    made = widgets.Button(description=label, button_style=style, layout={"width": "auto", "min_width": "88px"})
    made.on_click(lambda _: on_click())
    return made


def close(widget: Any) -> None:
    """A closed button also ignores the second half of a double click."""
    for child in getattr(widget, "children", ()):
        close(child)
    widget.close()


def read_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what}: this is not valid JSON. {error}") from None
