"""Bare resume values in a parent graph.

A parent keeps a bare value for its whole step, and hands it to the next `interrupt()` on every later run: a
stranger's "approve" would count on the owner's next run, and one "approve" would answer every later pause. So the
guard takes such values away before our nodes run, and the ledger remembers each step in which one is spent.
"""

from contextlib import suppress
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import ERROR
from langgraph.errors import GraphInterrupt
from langgraph.runtime import ExecutionInfo
from langgraph.types import Interrupt, interrupt

from mentorgraph.errors import InvalidInput
from mentorgraph.gate import decisions
from mentorgraph.graph.run import Run
from mentorgraph.graph.state import digest


class ParentStep:
    """The parent's task that is running this graph."""

    def __init__(
        self, namespace: str, task: ExecutionInfo, saver: BaseCheckpointSaver[Any] | None, *, has_keyed_resume: bool
    ) -> None:
        self.namespace, self._task, self._saver, self._has_keyed_resume = namespace, task, saver, has_keyed_resume
        self._values: list[Any] | None = None
        self._has_had_answers = False

    def _drain(self) -> list[Any]:
        if self._values is None:
            self._values = []
            try:
                while True:
                    self._values.append(interrupt(None))
            except GraphInterrupt as pause:
                self._has_had_answers = pause.args[0][0].id != Interrupt.from_ns(None, self.namespace).id
        return self._values

    async def take_decision(self, run: Run) -> None:
        if run.pending is None or not (values := self._drain()):
            return
        spent = await run.io.storage(run.app.ledger.spent_resume, run.thread_id, self.namespace)
        await self.spend(run)
        if self._has_keyed_resume:  # then the bare value is from a run that never reached us
            return
        # Deeper down, a value may be left over from any step of the graphs in between.
        is_current = run.pending.pause.get("parent_step") == self.namespace and not run.pending.has_lapsed
        if is_current and spent is None and "|" not in self.namespace and not await self._has_failed(run):
            await run.decide(decisions.parse(values[-1], run.user, run.pending.action))
        elif is_current and spent != _fingerprint(values):
            with suppress(InvalidInput):
                decision = decisions.parse(values[-1], run.user, run.pending.action)
                if decision.type == "reject":
                    await run.decide(decision)

    async def _has_failed(self, run: Run) -> bool:
        """Whether an earlier run of the parent's step raised, as a host's own node does that refuses a stranger."""
        if self._saver is None:
            return False
        place = {"thread_id": run.thread_id, "checkpoint_ns": "", "checkpoint_id": self._task.checkpoint_id}
        stored = await run.io.either(self._saver.get_tuple, self._saver.aget_tuple, {"configurable": place})
        return any(channel == ERROR for _, channel, _ in (stored and stored.pending_writes) or ())

    async def spend(self, run: Run) -> None:
        """Void whatever bare value the parent holds. Call it only as the task ends, or while a call is pending."""
        values = self._drain()
        if self._has_had_answers:
            await run.io.storage(run.app.ledger.spend_resume, run.thread_id, self.namespace, _fingerprint(values))


def _fingerprint(values: list[Any]) -> str:
    return digest(repr(values[-1:]))
