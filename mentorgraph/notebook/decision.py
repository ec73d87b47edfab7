"""The controls that decide a batch. They are bound to its ids, so a second click cannot decide the next one."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets  # type: ignore[import-untyped]

from mentorgraph.errors import InvalidInput
from mentorgraph.markup.tags import page
from mentorgraph.notebook.controls import Attempt, button, read_json
from mentorgraph.reply import Confirmation

Decide = Callable[[list[str], dict[str, Any], list[str], str], object]
"""Takes the ids to approve, the edits by id, the ids to reject, and the reason for that."""


def decision_box(first: Confirmation, decide: Decide, attempt: Attempt, *, is_inbox: bool) -> Any:
    """Each call of a batch with its choices, and the buttons that send them all as one decision."""
    batch = first.batch
    calls = [_WaitingCall(asked, position, len(batch), is_inbox) for position, asked in enumerate(batch, 1)]
    reason = widgets.Text(placeholder="Reason for rejecting (optional)")

    def send() -> None:
        edits = {call.id: call.edited_args() for call in calls if call.choice.value == "Edit"}
        approved, rejected = _chosen(calls, "Approve", "Edit"), _chosen(calls, "Reject", "Withdraw")
        decide(approved, edits, rejected, reason.value if rejected else "")

    def reject_all() -> None:
        decide([], {}, [call.id for call in calls], reason.value)

    sending = button("Approve", lambda: attempt(send), "success")
    refusal = "Reject" if any("Reject" in call.choice.options for call in calls) else "Withdraw"
    rejecting = button(f"{refusal} all" if calls[1:] else refusal, lambda: attempt(reject_all), "danger")
    if calls[1:]:
        _label_with_counts(sending, calls)
        rows, buttons = [row for call in calls for row in (call.card, call.choice, call.editor)], [sending]
    else:
        rows, buttons = [calls[0].card, calls[0].editor], _buttons_of_one(sending, calls[0])
    return widgets.VBox([*rows, widgets.HBox([*buttons, rejecting, reason])])


class _WaitingCall:
    def __init__(self, asked: Confirmation, position: int, count: int, is_inbox: bool) -> None:
        self.id, self._name = asked.id, f"The arguments of call {position}" if count > 1 else "The arguments"
        if not asked.approver_roles:
            choices = ["Approve", "Edit", "Reject"]
        else:
            choices = ["Approve", "Reject"] if is_inbox else ["Wait", "Withdraw"]
        # A chat's transcript has the review already.
        self.card = widgets.HTML(page(asked.card(position, count, with_verdict=is_inbox)))
        self.choice = widgets.ToggleButtons(options=choices, style={"button_width": "88px"})
        self.editor = widgets.Textarea(
            json.dumps(asked.args, indent=2, ensure_ascii=False),
            description="Arguments",
            rows=min(len(asked.args) + 3, 16),
            layout={"display": "none", "width": "auto"},
        )
        self.choice.observe(self._show_editor, "value")

    def _show_editor(self, change: Any) -> None:
        self.editor.layout.display = "flex" if change.new == "Edit" else "none"

    def edited_args(self) -> dict[str, Any]:
        args = read_json(self.editor.value, self._name)
        if not isinstance(args, dict):
            raise InvalidInput(f'{self._name} must be a JSON object, as in {{"name": "value"}}.')
        return args


def _chosen(calls: Sequence[_WaitingCall], *choices: str) -> list[str]:
    return [call.id for call in calls if call.choice.value in choices]


def _label_with_counts(sending: Any, calls: Sequence[_WaitingCall]) -> None:
    """The button always says what it would do, as in "Approve 28, reject 2"."""

    def update(change: object = None) -> None:
        counts = Counter("Approve" if call.choice.value == "Edit" else call.choice.value for call in calls)
        parts = [f"{choice} {counts[choice]}" for choice in ("Approve", "Reject", "Withdraw") if counts[choice]]
        sending.description, sending.disabled = ", ".join(parts).capitalize() or "Waiting", not parts

    update()
    for call in calls:
        call.choice.observe(update, "value")


def _buttons_of_one(approving: Any, call: _WaitingCall) -> list[Any]:
    def toggle_editor() -> None:
        begins = call.choice.value != "Edit"
        call.choice.value = "Edit" if begins else "Approve"
        approving.description = "Approve as edited" if begins else "Approve"
        editing.description = "Cancel the edit" if begins else "Edit"

    editing = button("Edit", toggle_editor)
    return [made for made in (approving, editing) if made.description in call.choice.options]
