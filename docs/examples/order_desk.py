"""An order desk for two shops, on SQLAlchemy. A refund that takes an order's total over 500 needs Finance.

Run it with `python docs/examples/order_desk.py`. The model is scripted.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated

from langchain_core.language_models import BaseChatModel
from pydantic import Field
from sqlalchemy import Engine, ForeignKey, Numeric, UniqueConstraint, create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from mentorgraph import ActionError, CallContext, Confirm, Confirmation, Mentor, User, action, agent, per_call
from mentorgraph.testing import ScriptedModel, call, route

FINANCE_LIMIT = 500
Amount = Annotated[Decimal, Field(gt=0, decimal_places=2)]


class Base(DeclarativeBase):
    type_annotation_map = {Decimal: Numeric(10, 2)}  # noqa: RUF012


class Employee(Base):
    __tablename__ = "employees"
    login: Mapped[str] = mapped_column(primary_key=True)
    shop: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]


class Order(Base):
    __tablename__ = "orders"
    __table_args__ = (UniqueConstraint("shop", "number"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    shop: Mapped[str]
    number: Mapped[str]
    total: Mapped[Decimal]
    refunds: Mapped[list["Refund"]] = relationship()

    @property
    def refunded(self) -> Decimal:
        return sum((refund.amount for refund in self.refunds), Decimal())


class Refund(Base):
    __tablename__ = "refunds"
    call_id: Mapped[str] = mapped_column(primary_key=True)  # tells an operator whether an unknown call took effect
    order_id: Mapped[int] = mapped_column(ForeignKey("orders.id"))
    amount: Mapped[Decimal]
    requested_by: Mapped[str]


class Orders:
    """One shop's orders, in one transaction. The shop comes from the user, so the model cannot name another."""

    def __init__(self, session: Session, shop: str | None) -> None:
        self._session, self._shop = session, shop

    def get(self, number: str) -> Order:
        query = select(Order).where(Order.shop == self._shop, Order.number == number).with_for_update()
        if (order := self._session.scalar(query)) is None:
            raise ActionError(f"There is no order {number}.")
        return order

    def refundable(self, number: str, amount: Decimal) -> Order:
        order = self.get(number)
        if order.refunded + amount > order.total:
            raise ActionError(f"Only {order.total - order.refunded} of order {number} is left to refund.")
        return order


def refund_rule(number: str, amount: Decimal, orders: Orders) -> Confirm:
    # Earlier refunds count, or a large one could be split into small ones.
    is_large = orders.refundable(number, amount).refunded + amount > FINANCE_LIMIT
    return Confirm(f"Refund {amount} on order {number}", approver_roles=["Finance"] if is_large else [])


@agent(description="Looks up orders and refunds them")
class OrderDesk:
    def __init__(self, orders: Orders) -> None:
        self.orders = orders

    @action(read_only=True)
    def get_order(self, number: str) -> dict[str, Decimal]:
        """Get an order's total, and how much of it has been refunded."""
        order = self.orders.get(number)
        return {"total": order.total, "refunded": order.refunded}

    @action(required_roles=["Support"], check=refund_rule)
    def refund(self, number: str, amount: Amount, user: User, context: CallContext) -> str:
        """Refund part or all of an order."""
        # The check had a transaction of its own, so what must hold at the write is tested again here.
        order = self.orders.refundable(number, amount)
        order.refunds.append(Refund(call_id=context.id, amount=amount, requested_by=user.id))
        return f"Refunded {amount} on order {number}."


def build(model: BaseChatModel | str, engine: Engine, database: str, notify: Callable[[Confirmation], None]) -> Mentor:
    @contextmanager
    def open_orders(user: User) -> Iterator[Orders]:
        with Session(engine) as session, session.begin():
            yield Orders(session, user.tenant)

    return Mentor(
        model,
        agents=[OrderDesk],
        services={Orders: per_call(open_orders)},
        database=database,
        find_user=lambda login, shop: find_user(engine, login, shop),
        on_approval_request=notify,
    )


def find_user(engine: Engine, login: str, shop: str | None) -> User | None:
    with Session(engine) as session:
        employee = session.get(Employee, (login, shop))
        return User(login, roles={employee.role}, tenant=shop) if employee else None


def open_shops(url: str) -> Engine:
    """Create two shops, each with its own staff and its own order A-1."""
    engine = create_engine(url)
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        for shop, total in (("north", 1200), ("south", 80)):
            session.add(Order(shop=shop, number="A-1", total=total))
            session.add(Employee(login="sam", shop=shop, role="Support"))
            session.add(Employee(login="fay", shop=shop, role="Finance"))
    return engine


def main(folder: str) -> None:
    engine = open_shops(f"sqlite:///{folder}/shops.db")
    sam, fay = find_user(engine, "sam", "north"), find_user(engine, "fay", "north")
    assert sam and fay
    model = ScriptedModel([route("OrderDesk"), call("refund", number="A-1", amount=900), "900 is on its way back."])

    def notify(request: Confirmation) -> None:
        print(f"To Finance: {request.description}")

    with build(model, engine, f"{folder}/chat.db", notify) as mentor:
        chat = mentor.chat(sam)
        chat.send("A-1 arrived broken, so refund 900")
        for request in mentor.approvals(fay):
            print(f"Fay reads {request.message!r} and approves: {mentor.approve(fay, request.id)}")
        print(f"Sam reads: {chat.history()[-1].text}")
    engine.dispose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
