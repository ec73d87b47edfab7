"""The package's shape, as docs/architecture.md states it."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import mentorgraph

PACKAGE = Path(mentorgraph.__file__).parent
LAYERS = [
    {"cli", "commands", "pytest_plugin", "demo", "web", "mcp", "middleware", "notebook", "display", "testing"},
    {"__init__"},
    {"mentor", "options", "operations", "approvals", "direct", "chat", "conversation"},
    {"graph", "embedding_router"},
    {"hosting"},
    {"llm"},
    {"transcript"},
    {"gate"},
    {"storage"},
    {"catalog", "openapi"},
    {"limits", "reply", "events", "texts", "concurrency"},
    {"markup"},
    {"errors", "user", "text"},
]
DEPTH = {place: depth for depth, layer in enumerate(LAYERS) for place in layer}
FILES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imports():
    """Each import in the package, deferred ones too, as the importing module and the dotted name."""
    for module, file in FILES.items():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
                yield from ((module, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)


IMPORTS = list(imports())
OWN = {
    (module, name if name in FILES else name.rpartition(".")[0])
    for module, name in IMPORTS
    if name.split(".")[0] == "mentorgraph"
}


def place(module):
    return [*module.split("."), "__init__"][1]


def test_imports_point_down():
    assert [(a, b) for a, b in OWN if DEPTH[place(b)] < DEPTH[place(a)]] == []


def test_no_module_is_loaded_by_name_from_a_lower_layer():
    """Only a way in may load by name, as it finds commands and the user's own app, and the top level's lazy names."""
    loaders = ("import_module", "__import__", "pkgutil", "runpy", 'modules["mentorgraph')
    places = {place(module) for module, file in FILES.items() if any(map(file.read_text("utf-8").count, loaders))}
    assert places - LAYERS[0] == {"__init__"}
    assert all(DEPTH[home.split(".")[0]] > DEPTH["__init__"] for home in mentorgraph._HOMES.values())


def test_no_files_import_each_other_in_a_circle_inside_a_folder_either():
    order = TopologicalSorter()
    for module, imported in OWN:
        order.add(module, imported)
    assert len(list(order.static_order())) > 100


@pytest.mark.parametrize("folder", ["catalog", "gate", "llm", "transcript"])
def test_these_know_no_langgraph(folder):
    assert [(a, name) for a, name in IMPORTS if place(a) == folder and name.startswith("langgraph")] == []


def test_other_assistants_reach_the_gate_without_the_graph():
    assert [(a, b) for a, b in OWN if place(a) in ("mcp", "middleware") and place(b) == "graph"] == []


def test_only_the_gate_changes_a_live_record():
    changes = ("ledger.save", "ledger.amend", "ledger.count_in_turn", "gate.save")
    changers = {place(module) for module, file in FILES.items() if any(map(file.read_text("utf-8").count, changes))}
    assert changers - {"testing"} == {"gate"}  # a replay lets time pass in its scratch ledger


def test_no_private_name_of_langgraph_or_langchain_is_imported():
    theirs = [name.split(".") for _, name in IMPORTS if name.startswith(("langgraph", "langchain"))]
    assert theirs and [name for name in theirs if any(part.startswith("_") for part in name)] == []


def test_the_top_level_stays_small():
    assert len(mentorgraph.__all__) < 35
