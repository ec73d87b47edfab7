"""A lending library on a scripted model, whose checks and prices a test can change while a call waits."""

from mentorgraph import ActionError, Confirm, Mentor, User, action
from mentorgraph.testing import ScriptedModel, call

LEE = User("lee", {"Desk"}, tenant="town")
FAY = User("fay", {"Finance"}, tenant="town")
MAX = User("max", {"Managers"}, tenant="town")


def renew(book):
    return call("renew", book=book)


def waive(amount):
    return call("waive", amount=amount)


def ids(confirmation):
    return [one.id for one in confirmation.batch]


def ended(reply):
    return [(*call.args.values(), call.outcome) for call in reply.calls]


class Library:
    def __init__(self, database=None):
        self.model, self.database, self._built = ScriptedModel(), database, []
        self.ran, self.notices, self.fee, self.lost, self.unlisted = [], [], 10, set(), set()
        self.mentor = self.build()

    def build(self, **options):
        def show_fee(book: str):
            if book in self.unlisted:
                raise ActionError(f"{book} is not in the catalogue.")
            return Confirm(f"Renew {book} for {self.fee}", before={"due": "May"}, after={"due": "June"})

        @action(required_roles=["Desk"], check=show_fee)
        def renew(book: str) -> dict:
            """Renew a loan."""
            if book in self.lost:
                raise ActionError(f"{book} is lost.")
            self.ran.append(book)
            return {"book": book, "due": "June"}

        @action
        def add_book(book: str) -> None:
            """Put a book in the catalogue."""
            self.unlisted.discard(book)
            self.ran.append(f"added {book}")

        @action(check=lambda amount: Confirm(approver_roles=["Managers" if amount > 100 else "Finance"]))
        def waive(amount: int) -> str:
            """Waive a fine."""
            self.ran.append(amount)
            return "Waived."

        @action(requires_confirmation=False)
        def tag(book: str) -> None:
            """Tag a book."""
            self.ran.append(f"tagged {book}")

        @action(read_only=True)
        def find(book: str) -> str:
            """Find a book."""
            return "On the shelf."

        self.actions = [renew, add_book, waive, tag, find]
        defaults = {
            "actions": self.actions,
            "database": self.database,
            "find_user": lambda id, tenant: LEE,
            "on_approval_request": self.notices.append,
        }
        self._built.append(Mentor(self.model, **{**defaults, **options}))
        return self._built[-1]

    def rebuild(self, **options):
        self.mentor = self.build(**options)

    @property
    def chat(self):
        return self.mentor.chat(LEE, "t")

    def say(self, *steps, text="Please see to these"):
        self.model.add(*steps)
        return self.chat.send(text)

    def audit(self):
        return [(*record.args.values(), record.outcome) for record in self.mentor.audit(limit=1000)]

    def last_seen(self):
        return self.model.requests[-1].messages[-1].text

    def close(self):
        for mentor in self._built:
            mentor.close()
