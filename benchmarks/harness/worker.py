"""Runs one framework in a process of its own, and takes orders as lines of JSON."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from harness.environments import FRAMEWORKS, python_for

BENCHMARKS = Path(__file__).parent.parent


class Worker:
    """The parent's end. `ask("send", ...)` calls that method of `Service` in the child."""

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

    def ask(self, order: str, **args: Any) -> Any:
        with suppress(BrokenPipeError):
            print(json.dumps([order, args]), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"The worker for {self.framework} stopped, with exit status {self._process.wait()}.")
        return json.loads(line)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.terminate()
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


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    service = Service(*sys.argv[1:])
    for line in sys.stdin:
        order, args = json.loads(line)
        print(json.dumps(getattr(service, order)(**args)), file=answers, flush=True)
