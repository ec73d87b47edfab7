"""The frameworks under comparison, and the virtual environment that each peer runs in."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HOME = Path(os.environ.get("MENTORGRAPH_BENCHMARK_HOME") or Path.home() / ".cache" / "mentorgraph-benchmarks")

OPENAI = "openai==3.77.0"
LANGCHAIN = ["langchain==1.7.1", "langchain-openai==1.8.11", "langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0"]
REQUIREMENTS = {
    "langchain": [*LANGCHAIN, OPENAI],
    "swarm": ["langgraph-swarm==0.1.0", *LANGCHAIN, OPENAI],
    "openai-agents": ["openai-agents==0.30.0", OPENAI],
    "pydantic-ai": ["pydantic-ai-slim[openai]==2.85.0", OPENAI],
}


@dataclass(frozen=True)
class Framework:
    module: str
    environment: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


FRAMEWORKS = {
    "mentorgraph": Framework("ours"),
    "mentorgraph-routed": Framework("ours", options={"routing": "coordinator"}),
    "mentorgraph-follow-ups": Framework("ours", options={"follow_ups": True, "routing": "coordinator"}),
    "mentorgraph-local-router": Framework("ours", options={"routing": "local"}),
    "mentorgraph-model-router": Framework("ours", options={"routing": "model"}),
    "langchain": Framework("langchain_subagents", "langchain"),
    "langchain-exit": Framework("langchain_subagents", "langchain", {"durability": "exit"}),
    "swarm": Framework("swarm", "swarm"),
    "openai-agents": Framework("openai_agents", "openai-agents"),
    "pydantic-ai": Framework("pydantic_agents", "pydantic-ai"),
}


def python_for(framework: str) -> str:
    """The interpreter to run a framework in. A peer's is installed on first use, with uv if that is on PATH."""
    name = FRAMEWORKS[framework].environment
    if name is None:
        return sys.executable
    folder = HOME / f"{name}-py{sys.version_info.major}.{sys.version_info.minor}"
    python = str(folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    installed, wanted = folder / "installed.txt", "\n".join(REQUIREMENTS[name])
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing {name} into {folder}", file=sys.stderr)
        uv = shutil.which("uv")
        subprocess.run(
            [sys.executable, "-m", "venv", "--clear", *(["--without-pip"] if uv else []), folder], check=True
        )
        install = [uv, "pip", "install", "--compile-bytecode", "-p", python] if uv else [python, "-m", "pip", "install"]
        subprocess.run([*install, "-q", *REQUIREMENTS[name]], check=True)
        installed.write_text(wanted)
    return python
