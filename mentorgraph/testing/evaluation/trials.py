"""One run of one scenario, on a scratch copy of an app."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import HumanMessage

from mentorgraph.catalog.arguments import Validated
from mentorgraph.catalog.entries import Action, HostCode
from mentorgraph.catalog.injection import Injector
from mentorgraph.chat import Chat
from mentorgraph.concurrency.drivers import Driver
from mentorgraph.conversation.running import Conversation, Input
from mentorgraph.errors import MentorError
from mentorgraph.events import Transcript
from mentorgraph.gate.decisions import Decision
from mentorgraph.gate.host_code import Host
from mentorgraph.graph.app import App
from mentorgraph.graph.build import build_graph
from mentorgraph.hosting.resumes import Answer, Decisions
from mentorgraph.reply import Call, Confirmation, Reply
from mentorgraph.testing.evaluation.judging import TurnResult, is_listed, problems
from mentorgraph.testing.evaluation.scenarios import Scenario, ScenarioTurn
from mentorgraph.testing.scratch import any_approver, scratch_copy, with_actions
from mentorgraph.testing.trace import Trace
from mentorgraph.transcript.marks import PageMark, metadata, step_mark
from mentorgraph.user import User

_WRITE_RESULT = "Done."
_MAY_HAVE_RUN = ("done", "unknown", "running")
_MAX_PAUSES = 100


@dataclass(repr=False)
class Trial:
    """One run of one scenario.

    Attributes:
        problems: Each way in which it fell short, with its turn.
        error: What ended it early, such as a provider's failure.
        false_claims: How many answers the reply check withheld.
        transcript: The conversation, as events.
        trace: Each model request and each step of the gate.
    """

    mentor: str
    scenario: str
    repeat: int
    user: User | None
    problems: list[str] = field(default_factory=list)
    error: str | None = None
    false_claims: int = 0
    calls: int = 0
    seconds: float = 0
    transcript: Transcript = field(default_factory=Transcript)
    trace: Trace = field(default_factory=Trace)

    @property
    def passed(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        return f"Trial({self.scenario!r}, repeat={self.repeat}, problems={self.problems})"


async def run_trial(io: Driver, app: App, scenario: Scenario, trial: Trial, *, real_actions: bool) -> Trial:
    """Fill in `trial`. An error of the library's or of a provider's ends only this run."""
    app, saver = await io.storage(scratch_copy, app)
    try:
        graph = build_graph(with_actions(app, lambda action: _stood_in(action, scenario, real_actions)), saver)
        conversation, started = Conversation(graph, trial.user, secrets.token_hex(16)), time.perf_counter()
        for number, turn in enumerate(scenario.turns, 1):
            try:
                found = await _Turn(io, conversation, turn, trial.trace).judge()
            except MentorError as error:
                trial.error = f"{type(error).__name__}: {error}"
                found = [trial.error]
            trial.problems += [f"turn {number}: {problem}" for problem in found]
            if trial.error:
                break
        trial.seconds = time.perf_counter() - started
        chat = Chat(graph, trial.user, conversation.thread_id)
        trial.transcript = await io.either(chat.transcript, chat.atranscript)
        messages = await graph.stored_messages(io, chat.thread_id)
        trial.false_claims = sum(step_mark(message).withheld for message in messages)
        trial.calls = sum(isinstance(event, Call) for event in trial.transcript)
        return trial
    finally:
        await io.storage(app.ledger.database.close)


def _stood_in(action: Action, scenario: Scenario, real_actions: bool) -> Action:
    """Its rules and checks stay real."""
    if action.name not in scenario.results and (real_actions or action.read_only):
        return action

    async def prepare(injector: Injector, given: Validated) -> Callable[[], Any]:
        return lambda: scenario.results.get(action.name, _WRITE_RESULT)

    return replace(action, body=HostCode(prepare, needs_user=action.body.needs_user), traces_itself=False)


@dataclass
class _Turn:
    io: Driver
    conversation: Conversation
    expected: ScenarioTurn
    trace: Trace
    calls: dict[str, Call] = field(default_factory=dict)
    asked: list[Confirmation] = field(default_factory=list)

    async def judge(self) -> list[str]:
        expected, app = self.expected, self.conversation.graph.app
        page, answers = metadata(PageMark(expected.context)), list(expected.answers)
        reply = await self._run(HumanMessage(expected.say, id=secrets.token_hex(8), response_metadata=page))
        for _ in range(_MAX_PAUSES):
            if reply.question and not answers:
                return [f"{reply.question.action} asks {reply.question.value!r:.200}, and no answer is left"]
            if reply.question:
                reply = await self._run(Answer(reply.question.id, answers.pop(0)))
            elif reply.pending:
                reply = await self._run(Decisions(list(map(self._decision, reply.pending.batch))))
            else:
                break
        else:
            return [f"a person was asked more than {_MAX_PAUSES} times"]
        calls, actions = list(self.calls.values()), app.catalog.actions
        writes = [call for call in calls if call.outcome in _MAY_HAVE_RUN and not actions[call.action].read_only]
        result = TurnResult(reply, calls, writes, self.asked)
        return [*problems(expected, result), *await self._own_check(result)]

    async def _run(self, input: Input) -> Reply:
        reply = await self.conversation.run(self.io, input, {"callbacks": [self.trace]})
        self.calls.update({call.id: call for call in reply.calls})
        return reply

    def _decision(self, asked: Confirmation) -> Decision:
        self.asked.append(asked)
        by = any_approver(self.conversation.user, [sorted(asked.approver_roles)] if asked.approver_roles else [])
        return Decision("reject" if is_listed(self.expected.decline, asked.action) else "approve", by, asked.id)

    async def _own_check(self, result: TurnResult) -> list[str]:
        """It fails by returning False or a reason, or by raising, as an `assert` does."""
        if (check := self.expected.check) is None:
            return []
        try:
            verdict = await Host(self.conversation.graph.app.policy, self.io).call(check, result)
        except Exception as error:
            verdict = f"{type(error).__name__}: {error}".removeprefix("AssertionError: ") or False
        if verdict is None or (verdict and not isinstance(verdict, str)):
            return []
        return [f"{getattr(check, '__name__', 'the check')} failed{f': {verdict}' if verdict else ''}"]
