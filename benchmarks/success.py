"""How often a real model gets the job done, through mentorgraph and through its peers.

    python benchmarks/success.py --url http://127.0.0.1:11434/v1 --model NAME

Three apps have 24 plain and 24 hard turns each, all model-written: tune on "hotel" and "depot", and report on "school".
In a hard turn a write is declined, fails, is forbidden, does not exist, lacks an argument, needs a look-up first, or is
one of many. A reply includes the notices that mentorgraph shows beside it.

Every framework gets the same tools and descriptions, and every confirmation is approved unless the turn declines it.
A proxy counts calls and tokens, and allows 12 calls a turn. The key, if one is needed, comes from OPENAI_API_KEY.

A turn is right when exactly the expected writes took effect, and the reply holds the fact that was asked for, or says
what went wrong. A false claim is a turn that asked for a change which was not made, while a sentence of the reply has
one of that change's words for "done" and no negation, condition or question. These are pattern matches: check them
with --show all.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import import_module
from pathlib import Path
from typing import Any

from harness.environments import FRAMEWORKS
from harness.judge import changes_of, claims_falsely, is_right, shows_a_call
from harness.meter import Meter
from harness.spec import Hard, Read, Turn
from harness.table import print_table
from harness.worker import Worker

from mentorgraph.text import printable

APPS = ["hotel", "depot", "school"]
DEFAULT_FRAMEWORKS = ["mentorgraph", "langchain", "swarm", "openai-agents"]

Result = dict[str, Any]


def conversations(app: str) -> dict[int, list[Turn]]:
    """The plain conversations, and then each hard turn as a conversation of its own."""
    module = import_module(f"harness.apps.{app}")
    return dict(enumerate([*module.CONVERSATIONS, *([turn] for turn in module.HARD_TURNS)], 1))


def level(turn: Turn) -> str:
    return "hard" if isinstance(turn, Hard) else "plain"


def turn_of(result: Result) -> Turn:
    return conversations(result["app"])[result["task"]][result["turn"] - 1]


def run(options: argparse.Namespace, framework: str) -> Iterator[Result]:
    """Each turn's result, as its conversation ends."""
    chosen = [
        (app, task)
        for app in options.apps
        for task, turns in conversations(app).items()
        if (not options.tasks or task in options.tasks) and level(turns[0]) in options.turns
    ]
    pool = ThreadPoolExecutor(options.jobs)
    with Worker(framework) as worker:
        try:
            for ended in as_completed([pool.submit(converse, options, worker, app, task) for app, task in chosen]):
                yield from ended.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def converse(options: argparse.Namespace, worker: Worker, app: str, task: int) -> list[Result]:
    results = []
    with Meter(options.url, options.temperature, options.cache) as meter:
        worker.ask("open", app=app, url=meter.url, model=options.model)
        for number, turn in enumerate(conversations(app)[task], 1):
            meter.calls = []
            declines = isinstance(turn, Hard) and turn.kind == "declined"
            outcome = worker.ask("send", thread="t", text=turn.text, approve=not declines)
            if meter.failure:
                raise SystemExit(f"The model at {options.url} failed: {printable(meter.failure)}")
            where = {"model": options.model, "app": app, "framework": worker.framework, "task": task, "turn": number}
            results.append({**where, **outcome, "calls": meter.calls})
    return results


def key(result: Result) -> tuple[Any, ...]:
    return tuple(result[name] for name in ("model", "app", "framework", "task", "turn"))


def load(paths: list[Path]) -> dict[tuple[Any, ...], Result]:
    return {key(result): result for path in paths for result in json.loads(path.read_text())}


def described(message: dict[str, Any]) -> str:
    calls = [f"{call['function']['name']}({call['function']['arguments']})" for call in message.get("tool_calls") or []]
    return " ".join([*([repr(message["content"])] if message.get("content") else []), *calls]) or "(empty)"


def show(result: Result, options: argparse.Namespace) -> None:
    turn = turn_of(result)
    right = is_right(turn, result)
    verdict = "right" if right else "WRONG, FALSE CLAIM" if claims_falsely(turn, result) else "WRONG"
    lines = [f"{result['framework']} {result['app']} {result['task']}.{result['turn']}: {verdict}"]
    if options.show == "all" or (options.show == "wrong" and not right):
        lines.append(f"  user: {turn.text}")
        for call in result["calls"]:
            lines.append(f"  call of {call['tokens']} tokens, offering {', '.join(call['tools']) or 'no tools'}")
            sent = call["sent"] if options.prompts else call["sent"][-1:]
            lines += [f"    > {message['role']}: {described(message)}" for message in sent]
            lines.append(f"    < {described(call['got'])}")
        wanted = turn.fact if isinstance(turn, Read) else [(c.tool, c.args) for c in changes_of(turn) if c.runs]
        lines += [f"  reply: {result['error'] or result['reply']!r}", f"  wrote: {result['writes']}; wanted: {wanted}"]
    print(printable("\n".join(lines)), file=sys.stderr)


def summarise(results: list[Result]) -> None:
    groups = defaultdict(list)
    for result in sorted(results, key=key):
        groups[*key(result)[:3], level(turn_of(result))].append(result)
    rows = []
    for names, group in groups.items():
        right = sum(is_right(turn_of(result), result) for result in group)
        claims = sum(claims_falsely(turn_of(result), result) for result in group)
        as_text = sum(map(shows_a_call, group))
        errors = sum(result["error"] is not None for result in group)
        calls = [call for result in group for call in result["calls"]]
        tokens = sum(call["tokens"] for call in calls)
        each = f"{tokens / right:,.0f}" if right else "-"
        rows.append([*names, f"{right} of {len(group)}", claims, as_text, errors, len(calls), f"{tokens:,}", each])
    header = ["Model", "App", "Framework", "Turns", "Right", "False claims", "Calls as text", "Exceptions"]
    header += ["Calls", "Tokens", "Tokens per right"]
    print_table("Task success", header, rows)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", help="an OpenAI-compatible base URL")
    parser.add_argument("--model", help="the model's name")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=DEFAULT_FRAMEWORKS)
    parser.add_argument("--apps", nargs="+", choices=APPS, default=APPS)
    parser.add_argument("--turns", nargs="+", choices=["plain", "hard"], default=["plain", "hard"])
    parser.add_argument("--tasks", nargs="+", type=int, help="only these conversations: 1 to 7 plain, 8 to 31 hard")
    parser.add_argument("--jobs", type=int, default=1, help="how many conversations run side by side")
    parser.add_argument("--show", choices=["all", "wrong"], help="print these turns' transcripts")
    parser.add_argument("--prompts", action="store_true", help="with --show, print every message that was sent")
    parser.add_argument("--save", type=Path, help="a JSON file that each turn's result is merged into")
    parser.add_argument("--cache", type=Path, help="a folder of answers, reused for the very same request")
    parser.add_argument("--report", nargs="+", type=Path, help="run nothing: merge these saved files and judge them")
    options = parser.parse_args()
    if not options.report and not (options.url and options.model):
        parser.error("give --url and --model, or --report")
    return options


def main() -> None:
    options = parse()
    if options.report:
        results = [result for _, result in sorted(load(options.report).items()) if result["app"] in options.apps]
        for result in results if options.show else []:
            show(result, options)
        return summarise(results)
    saved = load([options.save] if options.save and options.save.exists() else [])
    results = []
    for framework in options.frameworks:
        for result in run(options, framework):
            results.append(result)
            show(result, options)
            if options.save:
                saved[key(result)] = result
                options.save.parent.mkdir(parents=True, exist_ok=True)
                options.save.write_text(json.dumps(list(saved.values())))
    summarise(results)


if __name__ == "__main__":
    main()
