"""Runs docs/examples/server under `langgraph dev`, on loopback."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from support.subservers import free_port, running

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "server"
COMMAND = os.environ.get("MENTORGRAPH_TEST_LANGGRAPH") or shutil.which("langgraph")
SETTINGS = {
    "SAM_TOKEN": "token-of-sam",
    "ALEX_TOKEN": "token-of-alex",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "1",
    "LANGSMITH_TRACING": "false",
}

# So that one server shows both the example's guard, and what the graph does on a host that has none.
CARELESS_HOST = """
ACCOUNTS["token-of-unguarded-alex"] = {**ACCOUNTS["token-of-alex"], "unguarded": True}

@auth.on(resources="threads", actions=["create_run", "read"])
async def unless_unguarded(ctx, value):
    return "unguarded" in ctx.user or await own_threads_only(ctx, value)
"""
WHOLE_DEMO = """
from mentorgraph.demo.cases import CaseStore, build
from mentorgraph.demo.script import scripted_model

graph = build(scripted_model(), CaseStore(), database="ledger.db").compile()
"""


@contextmanager
def serve_example(folder):
    """Gives the server's URL."""
    for name in ("app.py", "auth.py"):
        shutil.copy(EXAMPLE / name, folder)
    config = json.loads((EXAMPLE / "langgraph.json").read_text())
    config["graphs"]["demo"] = "./whole_demo.py:graph"
    (folder / "langgraph.json").write_text(json.dumps(config))
    (folder / "whole_demo.py").write_text(WHOLE_DEMO)
    with (folder / "auth.py").open("a") as auth:
        auth.write(CARELESS_HOST)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [COMMAND, "dev", "--no-browser", "--no-reload", "--port", str(port), "--n-jobs-per-worker", "10"]
    # Only these variables, so that no key in the environment can switch on a real model or an upload.
    with running(command, f"{url}/ok", folder, {"PATH": os.environ["PATH"], "HOME": str(folder), **SETTINGS}):
        yield url
