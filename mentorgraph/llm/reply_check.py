"""Holds one agent's answer against its thread and the user's request: by the library's check, and by the app's."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from langchain_core.messages import AnyMessage, ToolCall

from mentorgraph.catalog.entries import COORDINATOR
from mentorgraph.llm import corrections
from mentorgraph.llm.answer_filter import SentenceFilter
from mentorgraph.llm.briefings import Briefing
from mentorgraph.llm.claims.evidence import Evidence
from mentorgraph.llm.claims.facts import ActionFacts, CallFacts
from mentorgraph.llm.claims.fit import request_fit, writes_asked_for
from mentorgraph.llm.claims.judge import Judge
from mentorgraph.llm.claims.request import Request, read_request
from mentorgraph.llm.claims.verbs import DO
from mentorgraph.reply import Call
from mentorgraph.texts import Texts
from mentorgraph.transcript.calls import account, calls_in
from mentorgraph.transcript.files import files_in
from mentorgraph.transcript.marks import call_id, message_key, page_mark, result_mark
from mentorgraph.transcript.past import PastTurn
from mentorgraph.transcript.turn import Turn, is_routing

log = logging.getLogger("mentorgraph")

_MESSAGES_AFTER_A_FILE = 30
_SAYS_NOT_ALLOWED = re.compile("allowed|permi[st]|authori[sz]|privilege|role", re.I)

AppCheck = Callable[[str, Sequence[Call]], str | None]
"""Takes a sentence and the thread's calls. For a sentence that must not be shown, it gives the reason."""


@dataclass(frozen=True, kw_only=True)
class ReplyCheck:
    """Nothing here reads the thread until a sentence needs it."""

    agent: str
    is_team_member: bool
    has_own_instructions: bool
    coordinator_knows_more: bool
    """Whether its wording of a task may hold something that a specialist cannot see for itself."""
    owner: Callable[[str], str]
    """Gives the specialist that has an action, or "" if the coordinator cannot hand this user over to it."""
    briefing: Briefing
    messages: Sequence[AnyMessage]
    past: Sequence[PastTurn]
    turn: Turn
    thread_id: str
    writes: Callable[[], list[Call]]
    """The writes that this run is to tell of, as the ledger has them."""
    resolved: Mapping[str, str]
    """By call id, the outcomes that the ledger has learned since the transcript gave them as unknown."""
    app_check: AppCheck | None
    texts: Texts

    def new_filter(self) -> SentenceFilter:
        if self.is_team_member:  # its remarks weigh a change, and the user is told only the verdict
            return SentenceFilter(lambda sentence: None, self.briefing.app.tools, by_sentence=False)
        judge = Judge(self.briefing.app, self._evidence_of_turn, self.evidence_of_thread)

        def check(sentence: str) -> str | None:
            if judge.is_false(sentence):
                log.warning("%s claimed a change that no call made, so that was not shown.", self.agent)
                outcomes = {call.outcome for call in self.writes() if call.cause != "set_aside"}
                return corrections.false_claim(sentence.strip(), outcomes - {"done", "invalid"})
            return self._ask_app(sentence.strip())

        return SentenceFilter(check, self.briefing.app.tools, by_sentence=self._may_claim())

    def account(self) -> str:
        """The library's own words, in place of a claim that the agent has made twice."""
        texts, calls = self.texts, self._evidence_of_turn().calls
        # The ledger has a write as done even if it returned its error, so the library does not vouch for such a one.
        doubtful = [(call.action.name, call.args) for call in calls if call.outcome == "done" and not call.succeeded]
        writes = [
            replace(call, outcome="unknown") if (call.action, call.args) in doubtful else call for call in self.writes()
        ]
        sentences = self.not_allowed()
        sentences.append(account(writes, texts) or texts.cannot_confirm)
        outcomes = {call.outcome for call in writes}
        if "done" in outcomes and not outcomes & {"unknown", "running"}:
            sentences.append(texts.nothing_else)
        return " ".join(sentences)

    def not_allowed(self, answer: str = "") -> list[str]:
        """The library's sentence about a forbidden request, unless the answer or a refused call has said as much."""
        if not self.forbidden or _SAYS_NOT_ALLOWED.search(answer):
            return []
        sentence = self.texts.may_not_use.format(action=", ".join(self.forbidden))
        is_said = sentence in answer or any(call.action in self.forbidden for call in self.writes())
        return [] if is_said else [sentence]

    def works_around(self, calls: Sequence[ToolCall]) -> bool:
        """Whether these calls meet a forbidden request by handing it back, or by making another change instead."""
        if not (calls and self.forbidden) or len(self.request.changes) > 1:
            return False
        if [is_routing(call) and call["args"].get("specialist") for call in calls] == [COORDINATOR]:
            return True
        # An app's own instructions may name what to do instead, such as to file a request.
        return not self.has_own_instructions and any(self.briefing.is_write(call["name"]) for call in calls)

    @cached_property
    def forbidden(self) -> list[str]:
        """The writes that the user seems to ask for, if all of them are closed to this user."""
        closed = self.briefing.closed
        return self.wanted if closed and set(self.wanted) <= set(closed) else []

    @cached_property
    def wanted(self) -> list[str]:
        """The agent's writes that fit the request best, if any fits it."""
        actions = (self.briefing.app.actions.get(name) for name in (*self.briefing.tools, *self.briefing.closed))
        fits = {action.name: request_fit(self.request, action) for action in actions if action and action.is_write}
        best = max(fits.values(), default=0)
        return [name for name, fit in fits.items() if fit and fit == best]

    @cached_property
    def request(self) -> Request:
        """The user's words with the coordinator's wording of them, or that alone if this is one task of several."""
        if not (self.task and self.follows_task):
            return self.users_request
        own = "" if self.turn.has_several_requests else self.users_request.text
        return read_request(f"{own}\n{self.task}", self.briefing.app)

    @property
    def task(self) -> str:
        return (self.turn.queue and self.turn.queue[0].request) or ""

    @cached_property
    def follows_task(self) -> bool:
        """False if the user asked for one kind of change, and the coordinator's wording has other verbs or figures."""
        own = self.users_request
        is_only_task = len(self.turn.assignments) == 1 and len(own.changes - {DO}) == 1
        if not is_only_task or self.coordinator_knows_more or self.briefing.is_script:
            return True
        task = read_request(self.task, self.briefing.app)
        return (task.changes, task.figures) == (own.changes, own.figures)

    @cached_property
    def parts_left(self) -> dict[str, str]:
        """Where the user asks for the writes of several specialists, those who have not had their part, with it."""
        own = self.users_request
        if len(own.changes) < 2 or self.briefing.is_script:
            return {}
        parts = {self.owner(write.name): write.name for write in writes_asked_for(own, self.briefing.app.writes)}
        had_theirs = {"", self.agent, *(assignment.agent for assignment in self.turn.assignments)}
        return {name: write for name, write in parts.items() if name not in had_theirs} if len(parts) > 1 else {}

    @cached_property
    def users_request(self) -> Request:
        return read_request(str(self.turn.message.text) if self.turn.message else "", self.briefing.app)

    @cached_property
    def has_files(self) -> bool:
        """Whether a file came with this message, or shortly before it."""
        recent = self.messages[max(self.turn.start - _MESSAGES_AFTER_A_FILE, 0) : self.turn.start + 1]
        return any(any(files_in(message)) for message in recent)

    def _may_claim(self) -> bool:
        """Whether a stream must wait for the end of each sentence."""
        can_write = any(map(self.briefing.is_write, self.briefing.tools))
        speaks_for_writers = self.agent == COORDINATOR and bool(self.briefing.app.writes)
        return bool(self.app_check or can_write or speaks_for_writers or self.request.changes)

    def _ask_app(self, sentence: str) -> str | None:
        if not (self.app_check and sentence):
            return None
        try:
            reason = self.app_check(sentence, self._calls)
        except Exception:
            log.exception("reply_check raised an exception, so the sentence was not shown.")
            return corrections.withheld(sentence, "")
        return corrections.withheld(sentence, reason if isinstance(reason, str) else "") if reason else None

    @cached_property
    def _calls(self) -> list[Call]:
        stored = (call for turn in self._all_turns() for call in calls_in(turn, self.thread_id))
        return list({call.id: call for call in (*stored, *self.writes())}.values())

    def _evidence_of_turn(self) -> Evidence:
        context = page_mark(self.turn.message).context if self.turn.message else None
        screen = [CallFacts(ActionFacts("screen", is_write=False), {}, "done", json.dumps(context))] if context else []
        return Evidence(self.briefing.app, self.request, list(self._facts([self.turn])), screen, self.has_files)

    def evidence_of_thread(self) -> Evidence:
        return Evidence(self.briefing.app, self.request, list(self._facts(self._all_turns())))

    def _all_turns(self) -> list[Turn]:
        return [*(one.turn for one in self.past), self.turn]

    def _facts(self, some_turns: list[Turn]) -> Iterator[CallFacts]:
        actions = self.briefing.app.actions
        latest = {**self.resolved, **{call.id: call.outcome for call in self.writes()}}
        for turn, step in ((one, step) for one in some_turns for step in one.steps):
            for call in step.message.tool_calls:
                result, name = step.results.get(call["id"] or ""), call["name"]
                if result is None or is_routing(call):
                    continue
                mark = result_mark(result)
                id = call_id(self.thread_id, message_key(step.message), result.tool_call_id)
                # A repeat that was not run again is as good as done. A host's own call has no mark.
                outcome = "done" if mark.cause == "already_done" else latest.get(id, mark.outcome)
                outcome = outcome or ("done" if result.status == "success" else "invalid")
                args = call["args"] if mark.args is None else mark.args
                # A tool of the host's or of the user's page may have read or written.
                either = [ActionFacts(name, is_write=False), ActionFacts(name)]
                for action in [actions[name]] if name in actions else either:
                    yield CallFacts(action, args, outcome, str(result.text), turn is self.turn)
