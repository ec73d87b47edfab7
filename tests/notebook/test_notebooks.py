"""Each notebook, in a real kernel."""

import copy
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def results(cells):
    """What the cells printed, and the outcomes that they displayed."""
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    html = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    badges = re.findall(r">(done|refused|rejected|invalid|failed|ok|approved|not approved|waits for [^<]*)<", html)
    return "".join(output.get("text", "") for output in outputs), badges


@each_notebook
def test_it_gives_its_saved_results_and_again_when_the_cells_are_run_again(path, tmp_path):
    saved = nbformat.read(path, as_version=4)
    twice = copy.deepcopy(saved)
    twice.cells += copy.deepcopy(saved.cells)
    NotebookClient(twice, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    half = len(saved.cells)
    assert results(twice.cells[:half]) == results(twice.cells[half:]) == results(saved.cells) != ("", [])


@each_notebook
def test_it_has_one_line_to_change_and_no_machines_path(path):
    notebook = nbformat.read(path, as_version=4)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert (
        len(re.findall(r"^model = .*# to go live", code, re.MULTILINE)) == len(re.findall(r"^model\b", code, re.M)) == 1
    )
    text = re.sub(r"base64,[\w+/=]+", "", nbformat.writes(notebook))
    assert not re.search(r"(?<![\w.:/<])/(\w+/)+\w|[A-Z]:\\\\\w+\\\\|site-packages", text)
