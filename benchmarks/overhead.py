"""What mentorgraph and its peers cost beyond the model: calls, CPU, storage, tokens and start-up.

    python benchmarks/overhead.py
    python benchmarks/overhead.py --frameworks mentorgraph --parts cpu long

Each framework runs the same support desk in a process of its own, persisted in SQLite on disk, against one scripted
server in another process. Peers are installed on first use, under ~/.cache/mentorgraph-benchmarks or
MENTORGRAPH_BENCHMARK_HOME. READ is a first question, WRITE is a first message that pauses and is approved, and FOLLOW
is a second question. Every reply and write is checked. CPU is that of the framework's whole process.

The desk has one specialist, so mentorgraph does not ask its coordinator. "mentorgraph-routed" does, as it would in an
app with several.
"""

import argparse
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from harness import measures
from harness.apps.cases import TURNS
from harness.environments import FRAMEWORKS, python_for
from harness.measures import Contestant, LongThread, typical
from harness.scripted_server import ScriptedServer
from harness.table import print_table
from harness.worker import Worker

PARTS = ["calls", "cpu", "long", "crowd", "start"]
# Unless they are asked for, these are only in the table of calls.
ROUTERS = ["mentorgraph-local-router", "mentorgraph-model-router"]
IMPORTS = {
    "langchain": "from langchain.agents import create_agent",
    "swarm": "from langgraph_swarm import create_swarm",
    "openai-agents": "from agents import Agent",
    "pydantic-ai": "from pydantic_ai import Agent",
}

Workers = Mapping[str, Worker]


def is_ours(framework: str) -> bool:
    return FRAMEWORKS[framework].environment is None


def calls(workers: Workers, server: ScriptedServer) -> None:
    rows = [[name, *measures.model_calls(Contestant(worker, server))] for name, worker in workers.items()]
    for name in ROUTERS if "mentorgraph" in workers else []:
        if name == "mentorgraph-local-router" and not find_spec("fastembed"):
            rows.append([f'{name}: needs the extra "routing"', *"---"])
        elif name not in workers:
            with Worker(name) as worker:
                rows.append([name, *measures.model_calls(Contestant(worker, server))])
    print_table("Model calls", ["Framework", *TURNS], rows)


def cpu(workers: Workers, server: ScriptedServer, rounds: int) -> dict[str, dict[str, float]]:
    times = measures.short_turns({name: Contestant(worker, server) for name, worker in workers.items()}, rounds)
    totals = {name: sum(kinds.values()) for name, kinds in times.items()}
    ours = [name for name in times if is_ours(name)]
    rows = [
        [name, *(f"{ms:.1f}" for ms in [*times[name].values(), total]), *(f"{total / totals[we]:.2f}x" for we in ours)]
        for name, total in totals.items()
    ]
    header = ["Framework", *TURNS, "Sum", *(f"Against {name}" for name in ours)]
    print_table(f"CPU ms for a turn, medians of {rounds} rounds", header, rows)
    return times


def long(threads: Mapping[str, LongThread], turns: int) -> None:
    measures.advance_to(threads.values(), turns)
    rows = []
    for name, thread in threads.items():
        usage = thread.contestant.usage()
        cost = [f"{typical(thread.cpu):.1f}", f"{thread.stored[-1] / 1e6:.2f}"]
        rows.append([name, *cost, usage["calls"], f"{usage['tokens']:,}", usage["prefixes"]])
    header = ["Framework", "CPU ms a turn", "Stored MB", "Calls", "Tokens sent", "Distinct prompt and tools"]
    print_table(f"One thread at turn {turns}. A token is 4 bytes of JSON here.", header, rows)


def crowd(workers: Workers, server: ScriptedServer, rounds: int) -> None:
    rows = []
    for name, worker in workers.items():
        with Worker(name) as second:
            Contestant(second, server).turn("warm-up", "READ")
            pair = {"small": Contestant(worker, server), "large": Contestant(second, server, "crowd")}
            small, large = (sum(kinds.values()) for kinds in measures.short_turns(pair, rounds).values())
        rows.append(
            [name, f"{pair['large'].build_seconds:.2f}", f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}x"]
        )
    header = ["Framework", "Build, CPU s", "CPU ms, 1 specialist", "CPU ms, 100", "Growth"]
    print_table("100 specialists with 20 actions each: READ + WRITE + FOLLOW", header, rows)


def start(frameworks: list[str], runs: int) -> None:
    statements = ["import langgraph.graph", "import mentorgraph", "from mentorgraph import Mentor"]
    commands = {statement: [sys.executable, "-c", statement] for statement in statements}
    commands |= {IMPORTS[name]: [python_for(name), "-c", IMPORTS[name]] for name in frameworks if name in IMPORTS}
    commands["mentorgraph --help"] = [str(Path(sys.executable).with_name("mentorgraph")), "--help"]
    times = measures.start_up(commands, runs)
    base = times[statements[0]][0]
    rows = [[name, f"{cpu:.2f}", f"{wall:.2f}", f"{cpu / base:.2f}x"] for name, (cpu, wall) in times.items()]
    print_table(f"Start-up, medians of {runs} runs", ["Command", "CPU s", "Wall s", "Against langgraph.graph"], rows)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--frameworks", nargs="+", choices=FRAMEWORKS, default=[name for name in FRAMEWORKS if name not in ROUTERS]
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=40, help="rounds of the cpu part; crowd and start take fewer")
    parser.add_argument("--turns", type=int, default=100, help="turns of the long part")
    parser.add_argument("--plot", type=Path, help="draw the cpu and long parts to this .svg or .png; needs matplotlib")
    options = parser.parse_args()
    if options.rounds < 1 or options.turns < measures.WINDOW:
        parser.error(f"--rounds must be at least 1, and --turns at least {measures.WINDOW}")
    if options.plot and not ({"cpu", "long"} <= set(options.parts) and find_spec("matplotlib")):
        parser.error("--plot needs the parts cpu and long, and matplotlib: pip install matplotlib")
    return options


def main() -> None:
    options = parse()
    with ExitStack() as stack:
        server = stack.enter_context(ScriptedServer())
        workers = {name: stack.enter_context(Worker(name)) for name in options.frameworks}
        if "calls" in options.parts:
            calls(workers, server)
        if "cpu" in options.parts:
            short = cpu(workers, server, options.rounds)
        threads = {name: LongThread(Contestant(worker, server)) for name, worker in workers.items()}
        if "long" in options.parts:
            long(threads, options.turns)
        if options.plot:
            from harness.plot import draw

            draw(options.plot, short, threads, options.turns)
        if "crowd" in options.parts:
            crowd(workers, server, max(1, options.rounds // 4))
    if "start" in options.parts:
        start(options.frameworks, max(1, options.rounds // 8))


if __name__ == "__main__":
    main()
