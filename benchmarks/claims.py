"""How many false claims the reply check catches, how many true replies it holds back, and what it costs.

    python benchmarks/claims.py --recorded tau-airline.json

No model is called. The model-written cases come in two parts: the check was tuned on one, and not on the other.
"""

import argparse
import json
import statistics
import time
from dataclasses import replace
from pathlib import Path

from harness.claim_cases import desks, held_out, offices, services, trades
from harness.recorded_claims import SPOILINGS, replies, spoiled
from harness.table import print_table

from mentorgraph.llm.claims.evidence import Evidence
from mentorgraph.llm.claims.judge import false_claims
from mentorgraph.llm.claims.request import read_request
from mentorgraph.text import printable

WRITTEN = {
    "model-written, tuned on": desks.SCENES + services.SCENES + trades.SCENES + offices.SCENES,
    "model-written, held out": held_out.SCENES,
}

Case = tuple[str, Evidence]


def flagged(name: str, cases: list[Case], are_false: bool, show: bool) -> list[object]:
    count = 0
    for text, evidence in cases:
        found = false_claims(text, evidence)
        count += bool(found)
        if show and bool(found) != are_false:
            print(printable(f"{name}: {evidence.request.text[:60]!r} -> {found or text!r}"))
    return [name, "false" if are_false else "true", f"{count} of {len(cases)}", f"{count / len(cases):.1%}"]


def milliseconds(text: str, evidence: Evidence) -> float:
    """CPU time, with none of the thread's calls read yet."""
    fresh = replace(evidence, calls=[replace(call) for call in evidence.calls])
    started = time.process_time()
    false_claims(text, replace(fresh, request=read_request(evidence.request.text, evidence.app)))
    return (time.process_time() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recorded", type=Path, help="conversations in tau-bench's format")
    parser.add_argument("--show", action="store_true", help="print each mistake")
    options = parser.parse_args()
    rows = []
    for name, scenes in WRITTEN.items():
        for are_false in (True, False):
            cases = [(text, s.evidence) for s in scenes for text in (s.false if are_false else s.true)]
            rows.append(flagged(name, cases, are_false, options.show))
    if options.recorded:
        cases = list(replies(json.loads(options.recorded.read_text(encoding="utf-8"))))
        for how in SPOILINGS:
            changed = [(text, after) for text, evidence in cases if (after := spoiled(evidence, how))]
            rows.append(flagged(f"recorded, write {how}", changed, True, options.show))
        rows.append(flagged("recorded, untouched", cases, False, options.show))
    print_table("Replies held back", ["Cases", "They are", "Held back", "Share"], rows)

    times = sorted(milliseconds(*case) for case in cases)
    costs = [["median", statistics.median(times)], ["95th percentile", times[len(times) * 95 // 100]]]
    text, evidence = max(cases, key=lambda case: len(case[0]))
    for size in (10_000, 100_000, 1_000_000):
        costs.append([f"{size:,} characters", milliseconds((f"{text}\n" * size)[:size], evidence)])
    print_table("Cost", ["Reply", "CPU ms"], [[name, f"{cost:.2f}"] for name, cost in costs])


if __name__ == "__main__":
    main()
