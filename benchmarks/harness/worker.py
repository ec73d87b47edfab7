"""Runs one framework in a process of its own, and takes orders as lines of JSON."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import defaultdict
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from harness.environments import FRAMEWORKS, python_for

BENCHMARKS = Path(__file__).parent.parent


class Worker:
    """The parent's end. `ask("send", ...)` calls that method of `Service` in the child.

    Each thread that asks has a `Service` and a thread of its own there, so conversations can run side by side.
    """

    def __init__(self, framework: str) -> None:
        self.framework = framework
        self._folder = tempfile.TemporaryDirectory(prefix="benchmark-")
        self._process = subprocess.Popen(
            [python_for(framework), "-m", "harness.worker", framework, self._folder.name],
            cwd=BENCHMARKS,
            env={**os.environ, "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._writing, self._reading = threading.Lock(), threading.Condition()
        self._answers: dict[int, Any] = {}
        self._has_stopped = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def ask(self, order: str, **args: Any) -> Any:
        asker = threading.get_ident()
        with self._writing, suppress(BrokenPipeError):
            print(json.dumps([asker, order, args]), file=self._process.stdin, flush=True)
        with self._reading:
            self._reading.wait_for(lambda: asker in self._answers or self._has_stopped)
            if asker in self._answers:
                return self._answers.pop(asker)
        raise SystemExit(f"The worker for {self.framework} stopped, with exit status {self._process.wait()}.")

    def _read(self) -> None:
        for asker, answer in map(json.loads, self._process.stdout):
            with self._reading:
                self._answers[asker] = answer
                self._reading.notify_all()
        with self._reading:
            self._has_stopped = True
            self._reading.notify_all()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.terminate()
        self._reader.join()
        with suppress(BrokenPipeError):
            self._process.communicate()
        self._folder.cleanup()


class Service:
    def __init__(self, framework: str, home: str) -> None:
        self.framework, self.home = FRAMEWORKS[framework], home
        self.module = import_module(f"harness.frameworks.{self.framework.module}")

    def open(self, app: str, url: str, model: str) -> float:
        """Build the app afresh, on empty storage. Gives the CPU seconds that the framework took."""
        self.app = import_module(f"harness.apps.{app}").build()
        self.folder = Path(tempfile.mkdtemp(dir=self.home))
        started = time.process_time()
        self.runner = self.module.Runner(self.app, url, model, self.folder, **self.framework.options)
        return time.process_time() - started

    def stored(self) -> int:
        """The database's bytes, as they would be with its write-ahead log folded in."""
        with closing(sqlite3.connect(self.folder / "app.db")) as database:
            return database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]

    def send(self, thread: str, text: str, approve: bool = True) -> dict[str, Any]:
        """One turn, with every confirmation approved, or every one declined."""
        reply, error, written = "", None, len(self.app.journal)
        started = time.process_time()
        try:
            reply = self.runner.send(thread, text, approve)
        except Exception as failure:
            error = f"{type(failure).__name__}: {failure}"
        cpu = time.process_time() - started
        return {"reply": reply, "error": error, "writes": self.app.journal[written:], "cpu": cpu}


def main(framework: str, home: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    writing = threading.Lock()

    def serve(service: Service, orders: SimpleQueue) -> None:
        try:
            while True:
                asker, order, args = orders.get()
                answer = json.dumps([asker, getattr(service, order)(**args)])
                with writing:
                    print(answer, file=answers, flush=True)
        except Exception:
            traceback.print_exc()
            os._exit(1)  # or the parent would wait for ever

    def new_thread() -> SimpleQueue:
        orders = SimpleQueue()
        threading.Thread(target=serve, args=(Service(framework, home), orders), daemon=True).start()
        return orders

    threads = defaultdict(new_thread)
    for order in map(json.loads, sys.stdin):
        threads[order[0]].put(order)


if __name__ == "__main__":
    main(*sys.argv[1:])
