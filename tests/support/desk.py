"""The Cases app on a scripted model, for tests."""

from langgraph.types import Command

from mentorgraph import Mentor
from mentorgraph.demo.cases import SAM, CaseSpecialist, CaseStore
from mentorgraph.testing import ScriptedModel, call, route

TO_CASES = route("CaseSpecialist", "the user's request")
CLOSE = call("close_case", case_number="C-1", resolution="fixed")
CLOSE_2 = call("close_case", case_number="C-2", resolution="fixed")
LIST = call("list_cases")
APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}
THREAD = {"configurable": {"thread_id": "t"}}


class Desk:
    def __init__(self, **options):
        self.model, self.store = ScriptedModel(), CaseStore()
        self._options = {"agents": [CaseSpecialist], "services": {CaseStore: self.store}, **options}
        self._built = []
        self.mentor = self.build()

    def build(self, **options):
        """Another `Mentor` on the same model, store and database, as a second worker would have."""
        self._built.append(Mentor(self.model, **{**self._options, **options}))
        return self._built[-1]

    def rebuild(self, **options):
        self.mentor = self.build(**options)
        return self.mentor

    def chat(self, user=SAM, thread_id="t"):
        return self.mentor.chat(user, thread_id)

    def pause(self, *later_steps, user=SAM, thread_id="t"):
        """Ask to close C-1, and give the confirmation."""
        self.model.add(TO_CASES, CLOSE, *later_steps)
        return self.chat(user, thread_id).send("Close C-1").pending

    def closes(self, number="C-1"):
        """How many times `close_case` has run with the resolution "fixed"."""
        return self.store.cases[number].notes.count("fixed")

    def last_seen(self):
        """The text of the last message that the model was sent."""
        return self.model.requests[-1].messages[-1].text

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for mentor in self._built:
            mentor.close()


def say(graph, text, user=SAM, config=THREAD, **options):
    return graph.invoke({"messages": [("user", text)]}, config, context={"user": user}, **options)


def resume(graph, value, user=SAM, config=THREAD, **options):
    return graph.invoke(Command(resume=value), config, context={"user": user}, **options)


def outcomes(reply):
    return [(call.action, call.outcome) for call in reply.calls]
