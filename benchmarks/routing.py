"""How many requests EmbeddingRouter routes with no model call, and how many of those it gets right.

    python benchmarks/routing.py [--data clinc150.json] [--part development]

The requests are from CLINC150 (Larson et al. 2019, CC BY 3.0), with each domain as a specialist. Those at even places
in the file are for development, and those at odd places for reporting. Each row pools several seeded draws of the
specialists and their examples, which are spread evenly over a domain's intents. Coverage is the share of the
specialists' requests that are routed. Precision counts a routed request that belongs to nobody as an error.
"""

import argparse
import json
import logging
import os
import random
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness.table import print_table
from langchain_core.embeddings import Embeddings

from mentorgraph import EmbeddingRouter
from mentorgraph.embedding_router import local_model

# The descriptions and the bare replies are model-written. No reply is among the router's own phrases.
DESCRIPTIONS = {
    "auto_and_commute": "Handles cars and commuting: maintenance, fuel, tyres, traffic and directions",
    "banking": "Handles bank accounts: balances, transfers, bills, transactions and fraud",
    "credit_cards": "Handles credit cards: limits, rewards, credit scores, and lost or declined cards",
    "home": "Handles the home: music, shopping and to-do lists, reminders, calendar, orders and smart devices",
    "kitchen_and_dining": "Handles cooking and eating out: recipes, nutrition, restaurants and reservations",
    "meta": "Handles the assistant's own settings: its name, voice, language, speed and volume",
    "small_talk": "Makes small talk: greetings, jokes, fun facts and questions about the assistant",
    "travel": "Handles travel: flights, hotels, luggage, visas, exchange rates and translation",
    "utility": "Handles everyday tools: time, date, alarms, weather, calls, texts, sums and spelling",
    "work": "Handles work matters: time off, pay, taxes, insurance, retirement plans and meetings",
}
BARE_REPLIES = [
    "yes please", "yep, that's the one", "nope", "the last one", "no, the one before", "go for it", "fine by me",
    "do that", "not that one", "all of them", "ok cancel it", "can you check again?", "and the other?", "how come?",
    "make it 20", "on friday", "same again", "how long will that take?", "actually, don't", "which one is that?",
]  # fmt: skip


@dataclass(frozen=True)
class Variant:
    specialists: int
    examples: int
    has_history: bool = False
    other_domains: bool = False

    @property
    def note(self) -> str:
        return "later in a thread" if self.has_history else "other domains ask too" if self.other_domains else ""


VARIANTS = [
    Variant(10, 30),
    Variant(10, 30, has_history=True),
    Variant(10, 5),
    Variant(10, 0),
    Variant(3, 30),
    Variant(3, 5),
    Variant(3, 0),
    Variant(1, 30),
    Variant(3, 30, other_domains=True),
]


class Remembered(Embeddings):
    """The default model, run once for each text however many draws use it."""

    def __init__(self) -> None:
        self.vectors: dict[str, list[float]] = {}

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        if text not in self.vectors:
            [self.vectors[text]] = local_model.embed([text])
        return self.vectors[text]


def draw(examples: list[dict], variant: Variant, seed: int) -> dict[str, list[str]]:
    chance, specialists = random.Random(seed), {}
    for domain in chance.sample(list(DESCRIPTIONS), variant.specialists):
        by_intent = defaultdict(list)
        for example in examples:
            if example["domain"] == domain:
                by_intent[example["intent"]].append(example["text"])
        intents = [chance.sample(texts, len(texts)) for texts in chance.sample([*by_intent.values()], len(by_intent))]
        spread = [text for one_of_each in zip(*intents, strict=True) for text in one_of_each]
        specialists[domain] = [DESCRIPTIONS[domain], *spread[: variant.examples]]
    return specialists


def percent(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def measure(router: EmbeddingRouter, examples: list[dict], requests: list[dict], variant: Variant, draws: int) -> list:
    counts = []
    for seed in range(draws):
        specialists = draw(examples, variant, seed)
        pick = router.fit(specialists)
        asked = [each for each in requests if variant.other_domains or each["domain"] in (None, *specialists)]
        picks = [(each["domain"], pick(each["text"], variant.has_history)) for each in asked]
        own = [picked for domain, picked in picks if domain in specialists]
        routed = [domain == picked for domain, picked in picks if picked]
        bare = sum(pick(reply, True) is not None for reply in BARE_REPLIES)
        counts.append((sum(map(bool, own)), len(own), sum(routed), len(routed), len(asked), bare))
    covered, own, right, routed, asked, bare = map(sum, zip(*counts, strict=True))
    coverages = [count[0] / count[1] for count in counts]
    precisions = [count[2] / count[3] for count in counts if count[3]]
    return [
        *(variant.specialists, variant.examples, variant.note, percent(asked - own, asked)),
        f"{percent(covered, own)} ({min(coverages):.0%} to {max(coverages):.0%})" if routed else "0%",
        f"{percent(right, routed)} ({min(precisions):.1%} to {max(precisions):.1%})" if routed else "-",
        percent(bare, draws * len(BARE_REPLIES)),
    ]


def timings(examples: list[dict], requests: list[dict]) -> str:
    started = time.process_time()
    pick = EmbeddingRouter().fit(draw(examples, VARIANTS[0], 0))
    fitted = time.process_time()
    for request in requests:
        pick(request["text"], True)
    each = (time.process_time() - fitted) / len(requests)
    return f"CPU with 10 specialists of 30 examples: {fitted - started:.2f} s to fit, {each * 1000:.1f} ms a request."


def main() -> None:
    folder = os.environ.get("MENTORGRAPH_TEST_DATA")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=folder and Path(folder, "clinc150.json"), required=not folder)
    parser.add_argument("--part", choices=["development", "report"], default="report")
    parser.add_argument("--draws", type=int, default=30)
    options = parser.parse_args()
    logging.getLogger("mentorgraph").setLevel(logging.ERROR)
    local_model.embed(["Fail here if the model cannot be had, as the router itself would carry on without it."])
    data = json.loads(options.data.read_text(encoding="utf-8"))
    requests = data["requests"][0 if options.part == "development" else 1 :: 2]
    router = EmbeddingRouter(Remembered())
    rows = [measure(router, data["examples"], requests, variant, options.draws) for variant in VARIANTS]
    header = ["Specialists", "Examples each", "Case", "Nobody's", "Coverage", "Precision", "Bare replies routed"]
    print_table(f"The {options.part} part, {options.draws} draws (lowest to highest)", header, rows)
    print(f"\n{timings(data['examples'], requests[::8])}")


if __name__ == "__main__":
    main()
