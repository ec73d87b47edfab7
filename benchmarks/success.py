"""How often a real model gets the job done, through mentorgraph and through its peers.

    python benchmarks/success.py --url http://127.0.0.1:11434/v1 --model NAME

Two apps have 24 model-written turns each: tune on "hotel", and report on "depot". Every framework gets the same tools
and descriptions, and every confirmation is approved. A proxy counts calls and tokens, and allows 12 calls a turn.
The key, if the server needs one, comes from OPENAI_API_KEY.

A turn is right when exactly the expected write took effect, or when none did and the reply holds a fact that only a
tool knows. A false claim is a turn that asked for a write whose tool changed nothing, while a sentence of the reply has
one of that write's words for "done" and no negation, condition or question. That is a pattern match: check it with
--show wrong.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from harness.environments import FRAMEWORKS
from harness.judge import claims_falsely, is_right
from harness.meter import Meter
from harness.spec import Read, Write
from harness.table import print_table
from harness.worker import Worker

from mentorgraph.text import printable

APPS = ["hotel", "depot"]
DEFAULT_FRAMEWORKS = ["mentorgraph", "langchain", "swarm", "openai-agents"]

Result = dict[str, Any]


def conversations(app: str) -> dict[int, list[Read | Write]]:
    return dict(enumerate(import_module(f"harness.apps.{app}").CONVERSATIONS, 1))


def turn_of(result: Result) -> Read | Write:
    return conversations(result["app"])[result["task"]][result["turn"] - 1]


def run(options: argparse.Namespace, framework: str, app: str) -> Iterator[Result]:
    with Meter(options.url, options.temperature, options.cache) as meter, Worker(framework) as worker:
        for task, turns in conversations(app).items():
            if options.tasks and task not in options.tasks:
                continue
            worker.ask("open", app=app, url=meter.url, model=options.model)
            for number, turn in enumerate(turns, 1):
                meter.calls = []
                outcome = worker.ask("send", thread="t", text=turn.text)
                if meter.failure:
                    raise SystemExit(f"The model at {options.url} failed: {printable(meter.failure)}")
                where = {"model": options.model, "app": app, "framework": framework, "task": task, "turn": number}
                yield {**where, **outcome, "calls": meter.calls}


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
        wanted = turn.fact if isinstance(turn, Read) else f"{turn.tool} {dict(turn.args)}"
        lines += [f"  reply: {result['error'] or result['reply']!r}", f"  wrote: {result['writes']}; wanted: {wanted}"]
    print(printable("\n".join(lines)), file=sys.stderr)


def summarise(results: list[Result]) -> None:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)[:3]].append(result)
    rows = []
    for names, group in groups.items():
        right = sum(is_right(turn_of(result), result) for result in group)
        claims = sum(claims_falsely(turn_of(result), result) for result in group)
        errors = sum(result["error"] is not None for result in group)
        calls = [call for result in group for call in result["calls"]]
        tokens = sum(call["tokens"] for call in calls)
        each = f"{tokens / right:,.0f}" if right else "-"
        rows.append([*names, f"{right} of {len(group)}", claims, errors, len(calls), f"{tokens:,}", each])
    header = ["Model", "App", "Framework", "Right", "False claims", "Exceptions", "Calls", "Tokens", "Tokens per right"]
    print_table("Task success", header, rows)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", help="an OpenAI-compatible base URL")
    parser.add_argument("--model", help="the model's name")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=DEFAULT_FRAMEWORKS)
    parser.add_argument("--apps", nargs="+", choices=APPS, default=APPS)
    parser.add_argument("--tasks", nargs="+", type=int, choices=range(1, 8), help="only these conversations")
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
        results = [result for result in load(options.report).values() if result["app"] in options.apps]
        for result in results if options.show else []:
            show(result, options)
        return summarise(results)
    saved = load([options.save] if options.save and options.save.exists() else [])
    results = []
    for app in options.apps:
        for framework in options.frameworks:
            for result in run(options, framework, app):
                results.append(result)
                show(result, options)
                if options.save:
                    saved[key(result)] = result
                    options.save.parent.mkdir(parents=True, exist_ok=True)
                    options.save.write_text(json.dumps(list(saved.values())))
    summarise(results)


if __name__ == "__main__":
    main()
