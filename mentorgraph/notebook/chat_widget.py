"""The widget: a user switch, the transcript, what waits for a decision, and a box to type in."""

import functools
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

import ipywidgets as widgets  # type: ignore[import-untyped]

from mentorgraph.chat import Chat
from mentorgraph.display import chat_html, confirmation_html, parts
from mentorgraph.display.markup import RED, card, page, paragraph
from mentorgraph.errors import InvalidInput, MentorError
from mentorgraph.events import Call, Handoff, Text, Verdict
from mentorgraph.mentor import Mentor
from mentorgraph.notebook.decision import button, own_decision, second_persons_decision
from mentorgraph.user import User


class ChatWidget(widgets.VBox):  # type: ignore[misc]
    """Each of `users` gets a new thread, and `None` is a visitor. `prompts` become buttons that send their text."""

    def __init__(self, mentor: Mentor, users: User | Iterable[User | None] | None, prompts: Iterable[str] = ()) -> None:
        people = [users] if isinstance(users, User | str | None) else users
        self._mentor, self._chats = mentor, [mentor.chat(user) for user in people]
        if not self._chats:
            raise InvalidInput("ChatWidget needs at least one user, as in ChatWidget(mentor, [User('sam')]).")
        options = [(_label(chat.user), number) for number, chat in enumerate(self._chats)]
        self._switch = widgets.Dropdown(options=options, description="User", style={"description_width": "auto"})
        self._switch.observe(lambda _: self._attempt(lambda: None), "value")
        self._transcript, self._progress, self._decisions = widgets.HTML(), widgets.HTML(), widgets.VBox()
        self._entry = widgets.Text(placeholder="Type a message", layout={"flex": "1"})
        self._entry.on_msg(self._send_on_enter)
        texts = [prompts] if isinstance(prompts, str) else prompts
        shortcuts = [button(text, functools.partial(self._send, text)) for text in texts]
        rows = [
            self._switch,
            self._transcript,
            self._progress,
            self._decisions,
            widgets.HBox([self._entry, button("Send", self._send_typed, "primary")]),
            widgets.HBox(shortcuts, layout={"flex_flow": "row wrap"}),
        ]
        super().__init__(rows, layout={"max_width": "790px"})
        self._refresh()

    def __repr__(self) -> str:
        return f"ChatWidget({self.chat!r})"

    @property
    def chat(self) -> Chat:
        """The chosen user's chat."""
        return self._chats[int(self._switch.value)]

    def _send_on_enter(self, entry: Any, content: dict[str, Any], buffers: Any) -> None:
        """Watching the value instead would also send when the box loses the focus."""
        if content.get("event") == "submit":
            self._send_typed()

    def _send_typed(self) -> None:
        if self._entry.value.strip():
            self._send(self._entry.value)

    def _send(self, text: str) -> None:
        self._attempt(lambda: self._move(text=text))

    def _move(self, **move: Any) -> None:
        """Show events as they come, until the stored transcript takes their place."""
        shown = [parts.question(self.chat.user, move["text"])] if "text" in move else []
        self._progress.value, speech = page(*shown, paragraph("…")), ""
        with closing(self.chat.stream(**move)) as events:
            for event in events:
                if self._entry.value == move.get("text"):
                    self._entry.value = ""
                speech = speech + event.text if isinstance(event, Text) else ""
                match event:
                    case Handoff():
                        shown.append(parts.handoff(event.agent, event.to))
                    case Call():
                        shown.append(parts.call(event.action, event.args, event.outcome))
                    case Verdict():
                        shown.append(parts.verdict(event))
                self._progress.value = page(
                    *shown, parts.answer(event.agent, speech) if isinstance(event, Text) else paragraph("…")
                )

    def _attempt(self, move: Callable[[], object]) -> None:
        problem = ""
        try:
            move()
        except Exception as error:  # raised from a button, it would reach only Jupyter's log
            text = str(error) if isinstance(error, MentorError) else f"{type(error).__name__}: {error}"
            problem = page(card(RED, paragraph(text)))
            if isinstance(error, InvalidInput):  # nothing changed, so keep the edit that the user is making
                self._progress.value = problem
                return
        self._progress.value = problem
        self._refresh()

    def _refresh(self) -> None:
        chat, mentor = self.chat, self._mentor
        self._transcript.value = chat_html(chat)
        boxes = []
        if (pending := chat.pending) and pending.approver_roles:
            withdraw = button("Withdraw", lambda: self._attempt(lambda: self._move(reject=pending.id)))
            boxes.append(widgets.HBox([withdraw]))
        elif pending:
            boxes.append(own_decision(pending, self._move, self._attempt))
        if user := chat.user:
            for asked in mentor.approvals(user):
                approve, reject = (functools.partial(way, user, asked.id) for way in (mentor.approve, mentor.reject))
                boxes += [
                    widgets.HTML(confirmation_html(asked)),
                    second_persons_decision(approve, reject, self._attempt),
                ]
        old, self._decisions.children = self._decisions.children, boxes
        for box in old:
            _close(box)


def _label(user: User | None) -> str:
    roles = ", ".join(sorted(user.roles)) if user else ""
    return f"{parts.name_of(user)} ({roles})" if roles else parts.name_of(user)


def _close(widget: Any) -> None:
    """A closed button also ignores the second half of a double click."""
    for child in getattr(widget, "children", ()):
        _close(child)
    widget.close()
