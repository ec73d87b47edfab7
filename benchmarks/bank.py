"""The app that the races, the soak and the load run on. Each write adds a line to a file, outside the ledger."""

import asyncio
import multiprocessing
import os
import re
import secrets
import tempfile
from contextlib import contextmanager
from pathlib import Path

from mentorgraph import CallContext, Mentor, User, action, agent
from mentorgraph.storage import leases
from mentorgraph.testing import ScriptedModel, call, route

SAM = User("sam", tenant="north")
FAY = User("fay", {"Finance"}, tenant="north")


class Payments:
    """`at` is told of each moment at which a test may want to stop the process."""

    def __init__(self, path, at=lambda moment: None):
        self.path, self.at = Path(path), at
        self.path.touch()

    def make(self, reference, context):
        self.at("before the write")
        with self.path.open("a") as file:
            file.write(f"{reference} {context.id}\n")
        self.at("after the write")
        return f"Paid {reference}."

    def made(self):
        """Each payment's reference and call id."""
        return [tuple(line.split()) for line in self.path.read_text().splitlines()]

    def references(self):
        return [reference for reference, _ in self.made()]


@agent(description="Makes payments")
class Teller:
    def __init__(self, payments: Payments, context: CallContext):
        self.payments, self.context = payments, context

    @action(requires_confirmation=False)
    def tip(self, reference: str):
        """Pay at once."""
        return self.payments.make(reference, self.context)

    @action
    def pay(self, reference: str):
        """Pay once the requester confirms."""
        return self.payments.make(reference, self.context)

    @action(approver_roles=["Finance"])
    def refund(self, reference: str):
        """Pay once Finance approves."""
        return self.payments.make(reference, self.context)


class Clerk(ScriptedModel):
    """A scripted model that any process can take over from: "pay x tip y" makes it call pay("x") and tip("y")."""

    seconds: float = 0

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        await asyncio.sleep(self.seconds)
        return self._generate(messages, stop, **options)


def clerk(at=lambda moment: None, seconds=0):
    def answer(request):
        model.add(answer)
        del model.requests[:-1]
        last = request.messages[-1]
        at("at the reply" if last.type == "tool" else "at the request")
        if last.type == "tool":
            return last.text
        if not (orders := re.findall(r"\b(tip|pay|refund) (\w+)", last.text)):
            return "Hello."
        if "pay" not in request.tool_names:
            return route("Teller", " ".join(map(" ".join, orders)))
        return [call(verb, reference=reference) for verb, reference in orders]

    model = Clerk([answer] * 1000, seconds=seconds)
    return model


def build(database, payments, model=None, **options):
    return Mentor(
        model or clerk(payments.at),
        agents=[Teller],
        services={Payments: payments},
        database=database,
        find_user=lambda id, tenant: User(id, tenant=tenant),
        **options,
    )


def processes():
    """Makes processes that start quickly, as the imports are already done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["mentorgraph.mentor", "mentorgraph.storage.postgres", "mentorgraph.testing", "pytest"]
    )
    return context


def shorten_leases(seconds):
    leases.LEASE_SECONDS = seconds


def database_kinds():
    if os.environ.get("MENTORGRAPH_TEST_POSTGRES"):
        return ["SQLite", "PostgreSQL"]
    print("PostgreSQL is left out. Set MENTORGRAPH_TEST_POSTGRES to a server's URL.")
    return ["SQLite"]


@contextmanager
def fresh(kind):
    """An empty database, and a folder for the payments."""
    with tempfile.TemporaryDirectory() as folder:
        if kind == "SQLite":
            yield f"{folder}/bank.db", Path(folder)
        else:
            with postgres_schema(os.environ["MENTORGRAPH_TEST_POSTGRES"]) as url:
                yield url, Path(folder)


@contextmanager
def postgres_schema(server):
    import psycopg

    schema = f"bank_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}"
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


def whole_audit(mentor):
    records = []
    while page := mentor.audit(after=records[-1].id if records else None, limit=1000):
        records += page
    return records


def print_table(columns):
    """`columns` maps each heading to its figures, by name."""
    print(f"{'':44}" + "".join(f"{heading:>12}" for heading in columns))
    for name in next(iter(columns.values())):
        print(f"{name:44}" + "".join(f"{figures[name]:>12}" for figures in columns.values()))
