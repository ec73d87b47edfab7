"""Actions with a preview, progress, a question and results for the screen."""

from typing import Literal

from langgraph.types import interrupt
from pydantic import BaseModel

from mentorgraph import CallContext, Confirm, action
from mentorgraph.testing import call

RESTOCK_ALL = [call("restock", sku=f"S-{number}", count=5) for number in (1, 2, 3)]


class Shelf(BaseModel):
    side: Literal["left", "right"]
    row: int
    is_cold: bool
    note: str | None = None


def preview(sku: str, count: int) -> Confirm:
    return Confirm(f"Restock {sku}", before={"count": 0}, after={"count": count})


@action(check=preview, show_result=True)
def restock(sku: str, count: int, context: CallContext) -> dict:
    """Restock an article."""
    context.progress("Counting", 0.5)
    return {"sku": sku, "count": count}


@action(read_only=True, show_result=True)
def find_shelf() -> Shelf:
    """Ask where an article is."""
    return interrupt("Which shelf?", response_schema=Shelf)


STOCK = [restock, find_shelf]
