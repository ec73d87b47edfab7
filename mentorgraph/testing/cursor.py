"""Where a replay is in one recorded turn, and so what the stand-ins give next."""

from collections import Counter
from dataclasses import dataclass

from mentorgraph.graph.run import Watcher
from mentorgraph.reply import Question
from mentorgraph.storage.records import CallRecord
from mentorgraph.testing.random_ids import RandomIds
from mentorgraph.testing.reading import in_order
from mentorgraph.testing.schema import RecordedCall, RecordedStep, RecordedTurn
from mentorgraph.transcript.marks import call_id, message_key
from mentorgraph.transcript.turn import Turn, is_routing


@dataclass(frozen=True)
class RealParts:
    """Which parts of the app are real in a replay. With `may_depart`, they may do what the recording does not hold."""

    model: bool = False
    actions: bool = False
    may_depart: bool = False


class Cursor:
    def __init__(self, number: int, recorded: RecordedTurn, ids: RandomIds) -> None:
        self.number, self.recorded, self.ids = number, recorded, ids
        self.position = 0
        self.asking: str | None = None
        """An agent whose model was asked for more than the recording holds."""
        self.calls: dict[str, RecordedCall] = {}
        """The recorded call for each id in the ledger."""
        self.records: dict[str, CallRecord] = {}
        self.questions: dict[str, list[Question]] = {}
        self.watcher = Watcher()
        self._unpaired = list(recorded.calls())
        self._ended: set[str] = set()
        self._counts: Counter[object] = Counter()

    def follow(self, turn: Turn) -> None:
        """Catch up with the transcript, and pair each new call with a recorded one."""
        self.ids.add_turn(self.number, turn)
        for step in in_order(turn)[self.position :]:
            for call in step.message.tool_calls:
                named = [i for i, old in enumerate(self._unpaired) if old.name == call["name"]]
                if named and not is_routing(call):
                    best = next((i for i in named if self._unpaired[i].args == call["args"]), named[0])
                    record_id = call_id(self.ids.thread_id, message_key(step.message), call["id"] or "")
                    self.calls[record_id] = self._unpaired.pop(best)
        self.position = len(turn.steps)

    def start_run(self) -> Watcher:
        self._ended.update(self.watcher.run.gate.sink.calls if self.watcher.run else ())
        self.asking, self.watcher = None, Watcher()
        return self.watcher

    @property
    def step(self) -> RecordedStep | None:
        """The recorded step that comes next."""
        return next(iter(self.recorded.steps[self.position : self.position + 1]), None)

    def first_open_call(self, action: str) -> str | None:
        """The id of that action's first call that has no outcome yet."""
        in_this_run = self.watcher.run.gate.sink.calls if self.watcher.run else {}
        ids = (id for id, call in self.calls.items() if call.name == action)
        return next((id for id in ids if id not in self._ended and id not in in_this_run), None)

    def count(self, key: object) -> int:
        """How many times this was counted before."""
        self._counts[key] += 1
        return self._counts[key] - 1
