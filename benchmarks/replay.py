"""What a replay costs in CPU, and how that grows with the thread.

    python benchmarks/replay.py
    python benchmarks/replay.py --turns 5 500 2000

The thread is the Cases app's on a scripted model. Of every five turns, three look something up, and two write after a
confirmation. Each figure is the median of the whole process's CPU time for `replay(path, mentor)`: reading the file,
making the scratch database and graph, running every turn and comparing. Imports and one first replay come before.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from harness.table import print_table

from mentorgraph import Mentor
from mentorgraph.demo.cases import SAM, CaseSpecialist, CaseStore
from mentorgraph.testing import Recording, ScriptedModel, call, replay, route

CALLS = [
    call("list_cases", status="Open"),
    call("get_case", case_number="C-1"),
    call("add_note", case_number="C-1", text="Called the customer"),
    call("get_case", case_number="C-2"),
    call("close_case", case_number="C-1", resolution="Signs in again"),
]
TURNS_TIMED = 1500


def five_turns(mentor: Mentor, model: ScriptedModel) -> Recording:
    chat = mentor.chat(SAM)
    for step in CALLS:
        model.add(route("CaseSpecialist", "The user's request"), step, "Here is what I found, or what I did.")
        if pending := chat.send(f"Please {step['name']}").pending:
            chat.approve(pending.id)
    return Recording.from_thread(mentor, chat.thread_id)


def cpu_ms(path: Path, mentor: Mentor, turns: int) -> float:
    started = time.process_time()
    report = replay(path, mentor)
    spent = time.process_time() - started
    assert report.ok and report.turns_replayed == turns, report
    return spent * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, nargs="+", default=[5, 50, 500], help="the five turns are repeated")
    model, rows = ScriptedModel(), []
    mentor = Mentor(model, agents=[CaseSpecialist], services={CaseStore: CaseStore()})
    sample = five_turns(mentor, model)
    replay(sample, mentor)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recording.json")
        for turns in parser.parse_args().turns:
            Recording(turns=(sample.turns * turns)[:turns], rules=sample.rules).save(path)
            runs = min(40, max(3, TURNS_TIMED // turns))
            ms = statistics.median(cpu_ms(path, mentor, turns) for _ in range(runs))
            rows.append([f"{turns}", f"{runs}", f"{ms:.1f}", f"{ms / turns:.2f}", f"{path.stat().st_size / 1000:.0f}"])
    print_table("Replay", ["turns", "runs", "CPU, ms", "CPU a turn, ms", "file, kB"], rows)


if __name__ == "__main__":
    main()
