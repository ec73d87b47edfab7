"""The widget: a switch of user and of thread, the transcript, what waits for the user, and a box to type in."""

import functools
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

import ipywidgets as widgets  # type: ignore[import-untyped]

from mentorgraph.chat import Chat
from mentorgraph.concurrency.drivers import SYNC, complete
from mentorgraph.conversation.reading import MAX_PAGE_TURNS
from mentorgraph.errors import AccessDenied, InvalidInput, MentorError
from mentorgraph.events import Call, CallStarted, Event, Progress, Text, Transcript, UserMessage
from mentorgraph.markup import cards
from mentorgraph.markup.tags import RED, card, page, paragraph
from mentorgraph.mentor import Mentor
from mentorgraph.notebook.controls import button, close
from mentorgraph.notebook.decision import decision_box
from mentorgraph.notebook.form import question_form
from mentorgraph.notebook.markdown import markdown
from mentorgraph.text import printable
from mentorgraph.transcript.composing import Context
from mentorgraph.user import User

_TURNS_A_STEP = 20
_SECONDS_A_FRAME = 0.1
_NEW_CHAT = ""


class ChatWidget(widgets.VBox):  # type: ignore[misc]
    """A chat to click through. It signs nobody in, and its actions really run.

    Args:
        mentor: The app.
        users: Who the switch offers. Each begins on a new thread, and `None` is a visitor.
        prompts: Texts for buttons that send them.
        thread_id: A thread to open, as whichever of the users owns it.
        context: What the user is to have on screen, or a function that gives it for each message.

    Raises:
        InvalidInput: There is no user.
        AccessDenied: The thread is none of theirs.
    """

    def __init__(
        self,
        mentor: Mentor,
        users: User | Iterable[User | None] | None,
        prompts: Iterable[str] = (),
        *,
        thread_id: str | None = None,
        context: Context | Callable[[], Context] = None,
    ) -> None:
        people = [users] if isinstance(users, User | str | None) else users
        self._mentor, self._chats = mentor, [mentor.chat(user) for user in people]
        if not self._chats:
            raise InvalidInput("ChatWidget needs at least one user, as in ChatWidget(mentor, [User('sam')]).")
        self._context, self._turns, self._is_listing = context, _TURNS_A_STEP, False
        first = 0 if thread_id is None else self._open_as_owner(thread_id)
        options, look = [(_label(c.user), n) for n, c in enumerate(self._chats)], {"description_width": "auto"}
        self._switch = widgets.Dropdown(options=options, value=first, description="User", style=look)
        self._switch.observe(lambda _: self._attempt(lambda: None), "value")
        self._threads = widgets.Dropdown(description="Thread", style=look, layout={"flex": "1"})
        self._threads.observe(self._open_chosen_thread, "value")
        self._earlier, self._decisions = widgets.HBox(), widgets.VBox()
        self._transcript, self._progress = widgets.HTML(), widgets.HTML()
        self._entry = widgets.Text(placeholder="Type a message", layout={"flex": "1"})
        self._entry.on_msg(self._send_on_enter)
        self._upload = widgets.FileUpload(description="Attach", multiple=True, layout={"width": "auto"})
        texts = [prompts] if isinstance(prompts, str) else prompts
        shortcuts = [button(text, functools.partial(self._send, text)) for text in texts]
        rows = [
            widgets.HBox([self._switch, self._threads]),
            self._earlier,
            self._transcript,
            self._progress,
            self._decisions,
            widgets.HBox([self._entry, self._upload, button("Send", self._send_typed, "primary")]),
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

    def _open_as_owner(self, thread_id: str) -> int:
        for number, chat in enumerate(self._chats):
            opened = self._mentor.chat(chat.user, thread_id)
            try:
                opened.transcript(turns=1)
            except AccessDenied:
                continue
            self._chats[number] = opened
            return number
        raise AccessDenied(f"Thread {thread_id!r} belongs to none of the widget's users.")

    def _open_chosen_thread(self, change: Any) -> None:
        if not self._is_listing:
            self._chats[self._switch.value] = self._mentor.chat(self.chat.user, change.new or None)
            self._turns = _TURNS_A_STEP
            self._attempt(lambda: None)

    def _show_earlier(self) -> None:
        self._turns = min(2 * self._turns, MAX_PAGE_TURNS)

    def _send_on_enter(self, entry: Any, content: dict[str, Any], buffers: Any) -> None:
        """Watching the value instead would also send when the box loses the focus."""
        if content.get("event") == "submit":
            self._send_typed()

    def _send_typed(self) -> None:
        if self._entry.value.strip() or self._upload.value:
            self._send(self._entry.value)

    def _send(self, text: str) -> None:
        def empty_the_box() -> None:
            if self._entry.value == text:
                self._entry.value = ""
            self._upload.value = ()

        def send() -> None:
            files = [(file["name"], file["content"]) for file in self._upload.value]
            context = self._context() if callable(self._context) else self._context
            self._move(text=text, files=files, context=context, on_start=empty_the_box)

        self._attempt(send)

    def _move(self, **move: Any) -> None:
        """Show events as they come, until the stored transcript takes their place."""
        shown: dict[object, Event] = {"": UserMessage("", move["text"])} if "text" in move else {}

        def draw() -> float:
            so_far = Transcript(shown.values()).card(self.chat.user, prose=markdown, with_waiting=False)
            self._progress.value = page(so_far if shown else "", paragraph("…"))
            return time.monotonic()

        drawn_at = draw()
        with closing(self.chat.stream(**move)) as events:
            for event in events:
                earlier = shown.get(key := _place_of(event, len(shown)))
                if isinstance(event, Text) and isinstance(earlier, Text):
                    shown[key] = replace(event, text=earlier.text + event.text)
                    if time.monotonic() < drawn_at + _SECONDS_A_FRAME:
                        continue
                else:
                    shown[key] = event
                drawn_at = draw()

    def _attempt(self, move: Callable[[], object]) -> None:
        """Raised from a button, an error would reach only Jupyter's log."""
        try:
            try:
                move()
                self._progress.value = ""
            except InvalidInput:
                raise  # nothing changed, so keep the edit that the user is making
            except Exception as error:
                self._show_error(error)
            self._refresh()
        except Exception as error:
            self._show_error(error)

    def _show_error(self, error: Exception) -> None:
        text = str(error) if isinstance(error, MentorError) else f"{type(error).__name__}: {error}"
        self._progress.value = page(card(RED, paragraph(text)))

    def _refresh(self) -> None:
        user = self.chat.user
        transcript, told = complete(self.chat._reader.with_results(SYNC, self._turns, None))
        self._transcript.value = page(transcript.card(user, told, prose=markdown, with_waiting=False))
        self._list_threads(transcript)
        has_more = transcript.earlier and self._turns < MAX_PAGE_TURNS
        _fill(self._earlier, [button("Show earlier", lambda: self._attempt(self._show_earlier))] if has_more else [])

        def in_chat(approve: list[str], args: dict[str, Any], reject: list[str], reason: str) -> None:
            self._move(approve=approve, args=args, reject=reject, reason=reason)

        def in_inbox(approve: list[str], args: dict[str, Any], reject: list[str], reason: str) -> None:
            assert user
            self._mentor.approve(user, approve, args, reject=reject, reason=reason)

        boxes = []
        if transcript.pending:
            boxes.append(decision_box(transcript.pending, in_chat, self._attempt, is_inbox=False))
        if question := transcript.question:
            boxes.append(
                question_form(question, lambda value: self._move(answer=question.id, value=value), self._attempt)
            )
        inbox = self._mentor.approvals(user) if user else []
        _fill(self._decisions, [*boxes, *(decision_box(one, in_inbox, self._attempt, is_inbox=True) for one in inbox)])

    def _list_threads(self, transcript: Transcript) -> None:
        titles = {thread.id: thread.title for thread in self._mentor.threads(self.chat.user)}
        if transcript:  # a visitor's threads are never listed
            titles.setdefault(self.chat.thread_id, "This chat")
        self._is_listing = True
        try:
            listed = [(f"{number}. {printable(title)}", id) for number, (id, title) in enumerate(titles.items(), 1)]
            self._threads.options = [("New chat", _NEW_CHAT), *listed]
            self._threads.value = self.chat.thread_id if self.chat.thread_id in titles else _NEW_CHAT
        finally:
            self._is_listing = False


def _place_of(event: Event, next_place: int) -> object:
    """Events with the same place are stages of one message, or of one call."""
    if isinstance(event, Text):
        return event.message_id
    return event.id if isinstance(event, CallStarted | Progress | Call) else next_place


def _label(user: User | None) -> str:
    roles = ", ".join(sorted(user.roles)) if user else ""
    return f"{cards.name_of(user)} ({roles})" if roles else cards.name_of(user)


def _fill(box: Any, children: list[Any]) -> None:
    old, box.children = box.children, children
    for child in old:
        close(child)
