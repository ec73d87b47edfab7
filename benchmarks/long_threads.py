"""What a turn costs as its thread grows, on a worker that has the thread in memory and on one that has not.

    python benchmarks/long_threads.py --lengths 100 1000 10000

Each thread is the support desk of overhead.py in a SQLite file of its own, and is played to its length first. Then the
threads take turns, so that a busy spell slows them all alike.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median

from harness.apps import cases
from harness.frameworks.ours import USER, agent_class
from harness.measures import kind_of_turn
from harness.scripted_server import ScriptedServer
from harness.table import print_table
from langchain_openai import ChatOpenAI

from mentorgraph import Mentor

WARM_TURNS, COLD_TURNS = 30, 6


def turn(mentor: Mentor, number: int) -> float:
    started, chat = time.process_time(), mentor.chat(USER, "long")
    reply = chat.send(cases.TURNS[kind_of_turn(number)].text)
    reply = chat.approve(reply.pending.id) if reply.pending else reply
    if [call.outcome for call in reply.calls] != ["done"]:
        raise SystemExit(f"Turn {number} went wrong: {reply!r}")
    return (time.process_time() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lengths", nargs="+", type=int, default=[100, 1_000])
    parser.add_argument("--folder", type=Path, help="keeps the threads, for later runs to go on with")
    options = parser.parse_args()
    with ExitStack() as stack:
        server, temporary = stack.enter_context(ScriptedServer()), stack.enter_context(tempfile.TemporaryDirectory())
        model = ChatOpenAI(model="scripted", base_url=server.url, api_key="unused")
        files = {length: Path(options.folder or temporary, f"{length}.db") for length in options.lengths}

        def worker(length: int) -> Mentor:
            agents = map(agent_class, cases.build().specialists)
            mentor = stack.enter_context(Mentor(model, agents=agents, database=files[length]))
            mentor.chat(USER).send(cases.TURNS["READ"].text)  # so that it is new only to the thread
            return mentor

        workers = {length: worker(length) for length in files}
        for length, mentor in workers.items():
            for number in range(len(mentor.chat(USER, "long").history()) // 2, length - WARM_TURNS // 2):
                turn(mentor, number)
        warm = [[turn(mentor, number) for mentor in workers.values()] for number in range(WARM_TURNS)]
        cold = [[turn(worker(length), number) for length in files] for number in range(COLD_TURNS)]
        rows = []
        for column, (length, file) in enumerate(files.items()):
            usual = mean(
                median(row[column] for row in warm[kind :: len(cases.TURNS)]) for kind in range(len(cases.TURNS))
            )
            first = median(row[column] for row in cold)
            rows.append([f"{length:,}", f"{usual:.1f}", f"{first:.1f}", f"{file.stat().st_size / 1e6:.1f}"])
    print_table("CPU ms for a turn", ["Turns so far", "In memory", "On a new worker", "Stored MB"], rows)


if __name__ == "__main__":
    main()
