"""How the cost of YAML definitions grows with their number, and how soon a file past a limit is refused.

Each figure is the least CPU time of several runs. No model is called.
"""

import argparse
import tempfile
import time
from pathlib import Path

from mentorgraph import DefinitionError, Mentor, action, load_agents
from mentorgraph.testing import ScriptedModel

DEFINITION = """\
kind: Prompt
name: Depot{number}
description: Tracks the parcels of depot {number}
instructions: |
  You answer questions about the parcels of depot {number}.
  State only what your tools returned.
model:
  options:
    temperature: 0.2
tools:
  - kind: function
    name: track
handoffTo: [Depot{next}]
requiredRoles: [Agents]
"""
EXPLOSION = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 35))
PAST_A_LIMIT = {
    "50 MB of text": "name: " + "x" * 50_000_000,
    "900,000 levels of nesting": "[" * 900_000,
    "an alias explosion": EXPLOSION,
    "450,000 values": "[" + "x," * 450_000 + "]",
}


@action(read_only=True)
def track(parcel: str) -> str:
    """Say where a parcel is."""
    return f"{parcel} is in transit."


def least_cpu(runs, work, *arguments):
    def once():
        start = time.process_time()
        work(*arguments)
        return time.process_time() - start

    return min(once() for _ in range(runs))


def build(definitions):
    Mentor(ScriptedModel(), agents=definitions, toolbox=[track]).close()


def refuse(file):
    try:
        load_agents(file)
    except DefinitionError:
        return
    raise AssertionError(f"{file} was loaded")


def measure_growth(root, count, runs):
    texts = [DEFINITION.format(number=number, next=(number + 1) % count) for number in range(count)]
    folder, single = root / str(count), root / f"{count}.yaml"
    folder.mkdir()
    for number, text in enumerate(texts):
        (folder / f"{number}.yaml").write_text(text)
    single.write_text("---\n".join(texts))
    definitions = load_agents(folder)
    assert len(definitions) == len(load_agents(single)) == count
    return [least_cpu(runs, *job) for job in [(load_agents, folder), (load_agents, single), (build, definitions)]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[125, 250, 500, 1000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        print("| definitions | load, a file each | load, all in one file | build the Mentor |\n|---|---|---|---|")
        for count in options.counts:
            times = measure_growth(root, count, options.runs)
            cells = (f"{seconds * 1000:,.0f} ms ({seconds * 1000 / count:.2f} each)" for seconds in times)
            print(f"| {count:,} | {' | '.join(cells)} |", flush=True)
        print("\n| file | refused in |\n|---|---|")
        for label, text in PAST_A_LIMIT.items():
            (root / "bad.yaml").write_text(text)
            print(f"| {label} | {least_cpu(options.runs, refuse, root / 'bad.yaml') * 1000:,.1f} ms |")


if __name__ == "__main__":
    main()
