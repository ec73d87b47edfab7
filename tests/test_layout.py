"""The package's shape, as docs/architecture.md states it."""

import ast
from pathlib import Path

import mentorgraph

PACKAGE = Path(mentorgraph.__file__).parent
LAYERS = [
    {"cli", "commands", "pytest_plugin", "demo", "web", "notebook", "display", "testing"},
    {"__init__"},
    {"mentor", "chat", "conversation", "approvals"},
    {"graph", "embedding_router"},
    {"gate"},
    {"storage"},
    {"openapi"},
    {"catalog"},
    {"errors", "user", "limits", "reply", "events", "text", "drivers"},
]
DEPTH = {place: depth for depth, layer in enumerate(LAYERS) for place in layer}


def imports():
    """Each import in the package, as the importing place and the dotted name."""
    for file in PACKAGE.rglob("*.py"):
        place = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
                yield from ((place, f"{node.module}.{alias.name}".split(".")) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((place, alias.name.split(".")) for alias in node.names)


def test_imports_point_down():
    own = [(place, name[1] if name[1:] else "") for place, name in imports() if name[0] == "mentorgraph"]
    assert [(a, b) for a, b in own if DEPTH.get(b, DEPTH["__init__"]) < DEPTH[a]] == []


def test_the_catalog_knows_no_langgraph():
    assert [name for place, name in imports() if place == "catalog" and name[0] == "langgraph"] == []


def test_no_private_name_of_langgraph_or_langchain_is_imported():
    theirs = [name for _, name in imports() if name[0].startswith(("langgraph", "langchain"))]
    assert theirs and [name for name in theirs if any(part.startswith("_") for part in name)] == []
