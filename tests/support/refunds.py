"""An app whose refunds need a second person, on a scripted model."""

import time
from datetime import timedelta

import pytest

from mentorgraph import ActionError, Confirm, Mentor, User, action
from mentorgraph.testing import ScriptedModel, call
from support.sql import connect

SAM = User("sam", {"Agents"}, name="Sam Stone", tenant="north")
FAY = User("fay", {"Finance"}, name="Fay Field", tenant="north")
OPS = User("olga", name="Olga Otter", tenant="north")
SOUTHERN_SAM = User("sam", {"Agents"}, tenant="south")
SOUTHERN_FAY = User("fay", {"Finance"}, tenant="south")


class Refunds:
    def __init__(self, database):
        self.database, self.model, self.paid, self.notified = database, ScriptedModel(), [], []
        self.directory = {(user.id, user.tenant): user for user in (SAM, FAY, SOUTHERN_SAM)}
        self.extra_roles, self._built = [], []
        self.mentor = self.build()

    def build(self, **options):
        """Another worker's `Mentor`."""

        def rule(amount: int):
            if amount < 0:
                raise ActionError("An amount must be positive.")
            return Confirm(f"Pay {amount}", approver_roles=self.extra_roles)

        @action(required_roles=["Agents"], check=rule)
        def pay(amount: int, user: User, note: str = ""):
            """Pay an amount."""
            self.paid.append((amount, user))
            if note == "break":
                raise ConnectionError("the bank hung up")
            return f"Paid {amount}."

        @action(required_roles=["Agents"], approver_roles=["Finance"], check=rule)
        def refund(amount: int, user: User, note: str = ""):
            """Refund an amount."""
            return pay(amount, user, note)

        defaults = {
            "actions": [pay, refund],
            "database": self.database,
            "find_user": lambda id, tenant: self.directory.get((id, tenant)),
            "on_approval_request": self.notified.append,
        }
        self._built.append(Mentor(self.model, **{**defaults, **options}))
        return self._built[-1]

    def chat(self, user=SAM, thread_id="t"):
        return self.mentor.chat(user, thread_id)

    def ask(self, name="refund", *, user=SAM, thread_id="t", **args):
        """Have the model make a call, and give its confirmation."""
        self.model.add(call(name, **{"amount": 900, **args}))
        return self.chat(user, thread_id).send(f"Please {name} my customer").pending

    def pay(self, *, user=SAM, thread_id="t", **args):
        pending = self.ask("pay", user=user, thread_id=thread_id, **args)
        self.model.add("Very well.")
        return self.chat(user, thread_id).approve(pending.id)

    def say(self, text="Any news?", *, user=SAM, thread_id="t"):
        self.model.add("Here is the news.")
        return self.chat(user, thread_id).send(text)

    def seen(self):
        """All the text of the model's last request."""
        return "\n".join(message.text for message in self.model.requests[-1].messages)

    def outcomes(self, **filters):
        return [record.outcome for record in self.mentor.audit(**filters)]


@pytest.fixture
def app(database):
    app = Refunds(database)
    yield app
    for mentor in app._built:
        mentor.close()


def pass_time(database, **span):
    """Make all that is stored so much older. Expiry goes by the database's clock, which a test cannot move."""
    seconds = timedelta(**span).total_seconds()
    with connect(database) as connection:
        connection.execute(f"UPDATE mentorgraph_calls SET expires_at = expires_at - {seconds}")
        connection.execute(f"UPDATE mentorgraph_threads SET updated_at = updated_at - {seconds}")


def eventually(condition):
    """Wait for something that happens in the background."""
    deadline = time.monotonic() + 20
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found
