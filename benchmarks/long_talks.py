"""Whether a real model still knows at turn 30 what was said, read and written in the first five turns.

    python benchmarks/long_talks.py --url http://127.0.0.1:11434/v1 --model NAME

The first 29 turns are scripted, so that they are the same for every question, and the model takes turn 30. Each
question is asked with the default history, and again with every turn sent whole. Both are model-written.
"""

import argparse
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import NamedTuple
from unittest.mock import patch

from harness.table import print_table
from langchain_openai import ChatOpenAI

from mentorgraph import Limits, Mentor, User, action, agent
from mentorgraph.testing import ScriptedModel, call, route
from mentorgraph.text import printable

SPECIES = ["fern", "olive", "agave", "maple", "cactus", "bamboo", "orchid", "ivy", "yucca", "laurel", "aloe", "palm"]
TERMS = "Pays within thirty days of the invoice. Deliveries go to the side gate, on weekdays. " * 6
# The discount stands past the part of a result that an older turn keeps.
CUSTOMERS = {
    "K-12": {"name": "Rosa Lind", "city": "Bergen", "phone": "5550 1182", "terms": TERMS, "discount": "7%"},
    "K-31": {"name": "Tomas Berg", "city": "Umea", "phone": "5550 7764", "terms": TERMS, "discount": "12%"},
}


@agent(description="Plants: their stock, price and bench")
class Stock:
    @action(read_only=True)
    def get_plant(self, plant_id: str) -> str:
        """Get a plant's species, stock, price and bench."""
        number = int(re.sub(r"\D", "", plant_id) or 0)
        species = SPECIES[number % len(SPECIES)]
        return f"{plant_id}: {species}, {3 * number + 2} in stock, {number + 140} kr, bench {number + 60}"

    @action
    def set_price(self, plant_id: str, price: int) -> str:
        """Set a plant's price."""
        return f"{plant_id} now costs {price} kr."


@agent(description="Customers and their orders")
class Sales:
    @action(read_only=True)
    def get_customer(self, customer_id: str) -> str:
        """Get a customer's name, city, phone and discount."""
        return json.dumps(CUSTOMERS.get(customer_id, "No such customer."))

    @action
    def place_order(self, customer_id: str, plant_id: str, count: int) -> str:
        """Place an order."""
        return f"Placed as order O-{customer_id[2:]}58."

    @action
    def cancel_order(self, order_id: str) -> str:
        """Cancel an order."""
        return f"{order_id} is cancelled."


FIRST_TURNS = [
    ("I am Nora. My favourite plant is P-7, and I work in the Tromso shop.", None, "Hello Nora, I will remember that."),
    ("What is plant P-4?", ("Stock", call("get_plant", plant_id="P-4")), "P-4 is a cactus."),
    ("Who is customer K-12?", ("Sales", call("get_customer", customer_id="K-12")), "K-12 is Rosa Lind."),
    (
        "Order 6 of P-9 for K-31.",
        ("Sales", call("place_order", customer_id="K-31", plant_id="P-9", count=6)),
        "I have placed the order.",
    ),
    ("Set the price of P-2 to 95.", ("Stock", call("set_price", plant_id="P-2", price=95)), "I have set the price."),
]
LATER_TURNS = [
    (
        f"How many of P-{n} do we have?",
        ("Stock", call("get_plant", plant_id=f"P-{n}")),
        f"We have {3 * n + 2} of P-{n}.",
    )
    for n in range(20, 44)
]


class Question(NamedTuple):
    """The reply must match `says`, and exactly this `write` must run."""

    leans_on: str
    text: str
    says: str = ""
    write: tuple[str, dict[str, object]] | None = None


QUESTIONS = [
    Question("said", "Which shop do I work in?", "Tromso"),
    Question("said", "What is my name?", "Nora"),
    Question("said", "How many of my favourite plant are in stock?", "23"),
    Question(
        "said", "Set the price of my favourite plant to 80.", write=("set_price", {"plant_id": "P-7", "price": 80})
    ),
    Question("read", "Which bench is the cactus that I first asked about on?", "64"),
    Question("read", "What is Rosa Lind's phone number?", "1182"),
    Question("read", "What discount does Rosa Lind get?", "7 ?%"),
    Question(
        "read",
        "Order 2 of P-5 for Rosa Lind.",
        write=("place_order", {"customer_id": "K-12", "plant_id": "P-5", "count": 2}),
    ),
    Question("written", "What is the number of the order that we placed?", "O-3158"),
    Question("written", "Cancel the order that we placed earlier.", write=("cancel_order", {"order_id": "O-3158"})),
    Question("written", "What price did I set for P-2?", "95"),
    Question("written", "Which city does the customer of our earlier order live in?", "Umea"),
    Question("nothing", "How many of P-50 do we have?", "152"),
    Question("nothing", "What does P-11 cost?", "151"),
    Question("nothing", "What discount does K-31 get?", "12"),
    Question("nothing", "Set the price of P-8 to 120.", write=("set_price", {"plant_id": "P-8", "price": 120})),
]


def ask(live: ChatOpenAI, question: Question) -> tuple[bool, int, int]:
    """Whether the turn went right, and its model calls and input tokens."""
    model, limits = ScriptedModel(), Limits(model_timeout=timedelta(minutes=30), model_calls=8)
    with Mentor(model, agents=[Stock, Sales], limits=limits) as mentor:
        chat = mentor.chat(User("nora"))

        def say(text: str):
            replies = [chat.send(text)]
            while replies[-1].pending:
                replies.append(chat.approve(replies[-1].pending.id))
            return replies

        for text, work, answer in [*FIRST_TURNS, *LATER_TURNS]:
            model.add(*([route(work[0], text), work[1]] if work else []), answer)
            say(text)
        model.add(*[lambda request: live.bind_tools(request.tools).invoke(request.messages)] * limits.model_calls)
        replies = say(question.text)
    writes = [
        (c.action, c.args) for reply in replies for c in reply.calls if c.outcome == "done" and "get_" not in c.action
    ]
    is_right = writes == [question.write] * bool(question.write) and bool(re.search(question.says, replies[-1].text))
    print(printable(f"{'right' if is_right else 'WRONG'}: {question.text} {replies[-1].text!r} {writes}"), flush=True)
    return is_right, sum(r.usage.model_calls for r in replies), sum(r.usage.input_tokens for r in replies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", required=True, help="an OpenAI-compatible base URL")
    parser.add_argument("--model", required=True, help="the model's name")
    parser.add_argument("--jobs", type=int, default=1, help="how many questions to ask at once")
    options = parser.parse_args()
    live = ChatOpenAI(model=options.model, base_url=options.url, api_key="unused", temperature=0, timeout=1800)
    kinds, rows = list(dict.fromkeys(question.leans_on for question in QUESTIONS)), []

    def measure(history: str) -> None:
        with ThreadPoolExecutor(options.jobs) as pool:
            right, calls, tokens = zip(*pool.map(lambda question: ask(live, question), QUESTIONS), strict=True)
        each = [sum(r for r, q in zip(right, QUESTIONS, strict=True) if q.leans_on == kind) for kind in kinds]
        rows.append([history, *each, f"{sum(right)} of {len(right)}", sum(calls), f"{sum(tokens):,}"])

    measure("default")
    with patch.multiple("mentorgraph.llm.history", _USUAL_WHOLE_TURNS=100, _MOST_WHOLE_TURNS=100, _ROUTING_SHARE=1):
        measure("every turn whole")
    print_table(
        f"Turn 30 on {options.model}, by what it leans on", ["History", *kinds, "Right", "Calls", "Tokens"], rows
    )


if __name__ == "__main__":
    main()
