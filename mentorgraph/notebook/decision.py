"""The buttons under one confirmation."""

import json
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets  # type: ignore[import-untyped]

from mentorgraph.errors import InvalidInput
from mentorgraph.reply import Confirmation

Attempt = Callable[[Callable[[], object]], None]
"""Runs a move, and shows what came of it."""


def button(label: str, on_click: Callable[[], object], style: str = "") -> Any:
    made = widgets.Button(description=label, button_style=style, layout={"width": "auto", "min_width": "88px"})
    made.on_click(lambda _: on_click())
    return made


def own_decision(asked: Confirmation, decide: Callable[..., object], attempt: Attempt) -> Any:
    """Approve, Edit and Reject. They are bound to this one id, so a second click cannot decide the next request."""
    editor = widgets.Textarea(
        json.dumps(asked.args, indent=2, ensure_ascii=False),
        description="Arguments",
        rows=min(len(asked.args) + 3, 16),
        layout={"display": "none", "width": "auto"},
    )

    def is_editing() -> bool:
        return bool(editor.layout.display != "none")

    def toggle_editor() -> None:
        editor.layout.display = "none" if is_editing() else "flex"
        approving.description = "Approve as edited" if is_editing() else "Approve"
        editing.description = "Cancel the edit" if is_editing() else "Edit"

    def approve() -> None:
        decide(approve=asked.id, args=_read_arguments(editor.value) if is_editing() else None)

    approving, editing = button("Approve", lambda: attempt(approve), "success"), button("Edit", toggle_editor)
    rejecting = _rejecting(lambda reason: decide(reject=asked.id, reason=reason), attempt)
    return widgets.VBox([editor, widgets.HBox([approving, editing, *rejecting])])


def second_persons_decision(approve: Callable[[], object], reject: Callable[[str], object], attempt: Attempt) -> Any:
    return widgets.HBox([button("Approve", lambda: attempt(approve), "success"), *_rejecting(reject, attempt)])


def _rejecting(reject: Callable[[str], object], attempt: Attempt) -> list[Any]:
    reason = widgets.Text(placeholder="Reason for rejecting (optional)")
    return [button("Reject", lambda: attempt(lambda: reject(reason.value)), "danger"), reason]


def _read_arguments(text: str) -> dict[str, Any]:
    try:
        args = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(args, dict):
        raise InvalidInput('The arguments must be a JSON object, as in {"name": "value"}.')
    return args
