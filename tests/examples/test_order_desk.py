"""The order desk of docs/examples, which uses only the public API."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import event, select
from sqlalchemy.orm import Session
from support.desk import outcomes

from mentorgraph import AccessDenied
from mentorgraph.testing import ScriptedModel, call, route

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/order_desk.py")))


class Shops:
    def __init__(self, folder):
        self.engine, self.model, self.notices = example.open_shops(f"sqlite:///{folder}/shops.db"), ScriptedModel(), []
        self.mentor = example.build(self.model, self.engine, f"{folder}/chat.db", self.notices.append)

    def user(self, login, shop="north"):
        return example.find_user(self.engine, login, shop)

    def refund(self, amount, shop="north", then=("Noted.",)):
        self.model.add(route("OrderDesk"), call("refund", number="A-1", amount=amount), *then)
        chat = self.mentor.chat(self.user("sam", shop))
        return chat, chat.send(f"Refund {amount}")

    def refunds(self):
        with Session(self.engine) as session:
            return {refund.call_id: refund.amount for refund in session.scalars(select(example.Refund))}


@pytest.fixture
def shops(tmp_path):
    shops = Shops(tmp_path)
    with shops.mentor:
        yield shops
    assert shops.engine.pool.checkedout() == 0
    shops.engine.dispose()


def test_the_example_runs(tmp_path, capsys):
    example.main(tmp_path)
    assert "approves: done\nSam reads: 900 is on its way back." in capsys.readouterr().out


@pytest.mark.slow
def test_500_is_the_requesters_to_confirm_and_a_cent_more_is_their_own_finances(shops, do):
    chat, reply = shops.refund(500)
    [done] = do(chat.approve, reply.pending.id).calls
    assert shops.refunds() == {done.id: 500} and shops.notices == []

    chat, reply = shops.refund("0.01")
    assert shops.notices == shops.mentor.approvals(shops.user("fay")) == [reply.pending]
    for outsider in (shops.user("sam"), shops.user("fay", "south")):
        with pytest.raises(AccessDenied):
            do(shops.mentor.approve, outsider, reply.pending.id)
    assert do(shops.mentor.approve, shops.user("fay"), reply.pending.id) == "done"
    assert str(sum(shops.refunds().values())) == "500.01"


def test_each_shop_reaches_only_its_own_order(shops):
    assert outcomes(shops.refund(100, "south")[1]) == [("refund", "refused")]
    assert shops.mentor.audit(tenant="south")[0].reason == "Only 80.00 of order A-1 is left to refund."


def test_two_requests_that_each_fit_cannot_both_be_paid(shops):
    replies = [shops.refund(900, then=())[1] for _ in range(2)]
    shops.model.add("Paid.", "Too much.")
    assert [shops.mentor.approve(shops.user("fay"), r.pending.id) for r in replies] == ["done", "refused"]


def test_a_commit_that_fails_is_not_reported_as_done(shops):
    chat, reply = shops.refund(10)

    @event.listens_for(shops.engine, "before_cursor_execute")
    def fail(connection, cursor, statement, *rest):
        if statement.startswith("INSERT"):
            raise ConnectionError

    assert outcomes(chat.approve(reply.pending.id)) == [("refund", "unknown")]
    assert shops.refunds() == {}
