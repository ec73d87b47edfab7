"""A shop with every kind of rule, which the replay tests change one rule at a time."""

from mentorgraph import ActionError, Confirm, Member, Mentor, User, action, agent, team
from mentorgraph.testing import Recording, ScriptedModel, call, route

CLERK = User("kim", {"Clerks"}, name="Kim", data={"secret": "s3cret"})
BOSS = User("lee", {"Finance"})
TO_ORDERS, TO_POST = route("Orders", "the request"), route("Post", "the request")
LOOK, CANCEL = call("look", order="O-1"), call("cancel", order="O-1")
REFUND, BIG_REFUND = call("refund", amount=20), call("refund", amount=900)
WAIVE = call("waive", fee=5)
YES, NO = (call("give_verdict", approved=approved, reason="As\nnoted.") for approved in (True, False))


class Shop:
    """`cancel`, `waive` and `orders` are options for those decorators, and the rest are the Mentor's."""

    def __init__(self, *, cancel=None, waive=None, orders=None, order_type=str, members=("first", "lead"), **options):
        self.model, self.ran, self.stock = ScriptedModel(), [], 3
        self.people = {"kim": CLERK}
        shop, for_cancel, for_waive = self, cancel or {}, waive or {}

        def refund_rule(amount: int):
            shop.ran.append("check")
            if amount < 0:
                raise ActionError("No negative refunds.")
            if amount == 13:
                raise KeyError(amount)
            return Confirm("A large refund", approver_roles=["Finance"]) if amount > 500 else None

        @agent(**{"description": "Orders", "handoff_to": ["Post"], **(orders or {})})
        class Orders:
            @action(read_only=True)
            def look(self, order: str, user: User | None) -> dict:
                """Look an order up."""
                shop.ran.append(("look", user and user.data))
                if order != "O-1":
                    raise ActionError(f"No order: {order}") if order else KeyError(order)
                return {"order": order, "stock": shop.stock, "jo@example.com": "née Müller"}

            @action(**{"required_roles": ["Clerks"], **for_cancel})
            def cancel(self, order: order_type) -> str:
                """Cancel an order."""
                shop.ran.append(("cancel", order))
                if order != "O-1":
                    raise ActionError("Too late.") if order else ConnectionError()
                return f"Cancelled {order}."

            @action(check=refund_rule, requires_confirmation=False)
            def refund(self, amount: int) -> str:
                """Refund an amount."""
                shop.ran.append(("refund", amount))
                return "Refunded."

            @action(**{"reviewed_by": "Panel", **for_waive})
            def waive(self, fee: int) -> str:
                """Waive a fee."""
                shop.ran.append(("waive", fee))
                return "Waived."

        panel = type("Panel", (), {name: Member("Judge it.", tools=["look"]) for name in members})
        agents = [Orders, agent(description="Parcels")(type("Post", (), {})), team(description="Judges")(panel)]
        options = {"agents": agents, "find_user": lambda id, tenant: self.people.get(id), **options}
        self.mentor = Mentor(self.model, **options)

    def say(self, *steps, user=CLERK, text="Please"):
        self.model.add(*steps)
        return self.mentor.chat(user, "t").send(text)

    def approve(self, reply, *steps, user=CLERK, args=None):
        self.model.add(*steps)
        return self.mentor.chat(user, "t").approve(reply.pending.id, args)

    def reject(self, reply, *steps):
        self.model.add(*steps)
        return self.mentor.chat(CLERK, "t").reject(reply.pending.id, "Not now")

    def let_expire(self, pending):
        self.mentor._database.run("UPDATE mentorgraph_calls SET expires_at = 1 WHERE confirmation_id = ?", pending.id)

    def recording(self, **options):
        return Recording.from_thread(self.mentor, "t", **options)


def cancelled():
    """A recording of a question, a confirmed write and a handoff."""
    shop = Shop()
    shop.say(TO_ORDERS, LOOK, "Three left.", text="How many?")
    shop.approve(shop.say(TO_ORDERS, CANCEL, text="Cancel O-1"), "Cancelled.")
    shop.say(TO_ORDERS, TO_POST, "On its way.", text="And my parcel?")
    return shop.recording()
