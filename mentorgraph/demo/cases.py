"""The Cases app itself: a store, specialists in Python and in YAML, a team, and two people."""

from dataclasses import dataclass, field
from importlib.resources import files
from typing import Annotated, Any, Literal

from langchain_core.language_models import BaseChatModel
from pydantic import Field, StringConstraints

from mentorgraph import ActionError, Confirm, Member, Mentor, User, action, agent, load_agents, team

Status = Literal["Open", "Waiting for customer", "Closed"]
CaseNumber = Annotated[str, "For example C-1"]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

SAM = User("sam", roles={"Supervisors"}, name="Sam")
ALEX = User("alex", roles={"Agents"}, name="Alex")
USERS = {user.id: user for user in (SAM, ALEX)}

_HANDLES_CASES = "Handles support cases: finds and lists them, adds notes and closes them"


@dataclass
class SupportCase:
    number: str
    title: str
    status: Status
    priority: str
    notes: list[str] = field(default_factory=list)


@dataclass
class Order:
    number: str
    item: str
    status: str


class CaseStore:
    def __init__(self) -> None:
        cases = [
            SupportCase("C-1", "Cannot sign in", "Open", "High", ["A password reset link was sent."]),
            SupportCase("C-2", "Invoice shows the wrong address", "Open", "Normal"),
            SupportCase("C-3", "Parcel has not arrived", "Waiting for customer", "Low"),
        ]
        self.cases = {case.number: case for case in cases}
        orders = [Order("O-1", "Desk lamp", "in transit, due on Friday"), Order("O-2", "Keyboard", "delivered")]
        self.orders = {order.number: order for order in orders}

    def get(self, number: str) -> SupportCase:
        if number not in self.cases:
            raise ActionError(f"There is no case {number}.")
        return self.cases[number]


def case_exists(case_number: str, store: CaseStore) -> None:
    store.get(case_number)


def preview_closing(case_number: str, store: CaseStore) -> Confirm:
    case = store.get(case_number)
    if case.status == "Closed":
        raise ActionError(f"Case {case_number} is already closed.")
    return Confirm(f"Close {case.number}: {case.title}", before={"status": case.status}, after={"status": "Closed"})


@agent(description=_HANDLES_CASES)
class CaseSpecialist:
    def __init__(self, store: CaseStore) -> None:
        self.store = store

    @action(read_only=True)
    def get_case(self, case_number: CaseNumber) -> SupportCase:
        """Get one case, with its status, priority and notes."""
        return self.store.get(case_number)

    @action(read_only=True)
    def list_cases(self, status: Status | None = None) -> list[SupportCase]:
        """List the cases, or only those with a status."""
        return [case for case in self.store.cases.values() if status in (None, case.status)]

    @action(required_roles=["Agents", "Supervisors"], check=case_exists)
    def add_note(self, case_number: CaseNumber, text: str) -> str:
        """Add a note to a case."""
        self.store.get(case_number).notes.append(text)
        return f"Note added to case {case_number}."

    @action(required_roles=["Supervisors"], check=case_exists)
    def close_case(self, case_number: CaseNumber, resolution: str) -> str:
        """Close a case with a resolution."""
        case = self.store.get(case_number)
        case.status = "Closed"
        case.notes.append(resolution)
        return f"Case {case_number} closed."


@agent(name="CaseSpecialist", description=_HANDLES_CASES)
class CaseDesk(CaseSpecialist):
    """The tutorial's specialist as the app runs it. Marking an action again adds to its rules."""

    list_cases = action(read_only=True, show_result=True)(CaseSpecialist.list_cases)

    @action
    def add_note(self, case_number: CaseNumber, text: Words) -> str:
        """Add a note to a case."""
        return super().add_note(case_number, text)

    @action(check=preview_closing)
    def close_case(self, case_number: CaseNumber, resolution: Words) -> str:
        """Close a case with a resolution."""
        return super().close_case(case_number, resolution)


@action(read_only=True)
def get_order_status(order_number: Annotated[str, "For example O-1"], store: CaseStore) -> str:
    """Say where one order is."""
    if order_number not in store.orders:
        raise ActionError(f"There is no order {order_number}.")
    order = store.orders[order_number]
    return f"Order {order.number} ({order.item}) is {order.status}."


@action(read_only=True)
def get_all_orders(store: CaseStore) -> list[Order]:
    """List the orders, each with its status."""
    return list(store.orders.values())


@agent(description="Gives a customer a credit on their account")
class BillingSpecialist:
    @action(required_roles=["Agents"], check=case_exists, reviewed_by="CaseReview", approver_roles=["Supervisors"])
    def give_credit(
        self, case_number: CaseNumber, dollars: Annotated[int, Field(gt=0)], reason: Words, store: CaseStore
    ) -> str:
        """Give the customer of a case a credit."""
        store.get(case_number).notes.append(f"Credit of ${dollars}: {reason}")
        return f"The customer of case {case_number} has a credit of ${dollars}."


@team(description="Gives a second opinion on closing a case or on a credit, when asked to review one", lead="manager")
class CaseReview:
    analyst = Member("Read the case, and report its status and notes.", tools=["get_case"])
    manager = Member("Approve a closure only if a note shows that the problem is solved, and a credit up to $50.")


def build(model: BaseChatModel | str, store: CaseStore, **options: Any) -> Mentor:
    defaults: dict[str, Any] = {
        "agents": [CaseDesk, *load_agents(files("mentorgraph.demo") / "agents"), BillingSpecialist, CaseReview],
        "toolbox": [get_order_status, get_all_orders],
        "services": {CaseStore: store},
        "find_user": lambda id, tenant: USERS.get(id),
    }
    return Mentor(model, **(defaults | options))
