"""A real app that this project did not write: Prefect's server."""

import os

import httpx
import pytest
from support.apis import Assistant
from support.subservers import free_port, running

pytestmark = pytest.mark.slow

PYTHON = os.environ.get("MENTORGRAPH_TEST_PREFECT")
SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT__SERVER_WEBSERVER_ONLY": "1",
}


@pytest.fixture
def prefect(tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [PYTHON, "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app", "--port", str(port)]
    with running(command, f"{url}/health", tmp_path, {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **SETTINGS}):
        yield url


@pytest.mark.skipif(not PYTHON, reason="Prefect: set MENTORGRAPH_TEST_PREFECT to a Python that has it")
@pytest.mark.filterwarnings("ignore:create_flow_run_input")
def test_a_variable_is_created_listed_changed_and_deleted_by_chat(prefect):
    description = httpx.get(f"{prefect}/openapi.json", trust_env=False, timeout=60).json()
    api = Assistant(description, base_url=prefect, rules={"read_*": {"read_only": True}})

    def stored():
        variables = httpx.post(f"{prefect}/variables/filter", trust_env=False).json()
        return [(variable["name"], variable["value"], variable["tags"]) for variable in variables]

    assert api.run("create_variable", name="region", value="eu", tags=["prod"]) == "done" and api.shown
    assert api.run("create_variable", name="region", value="us") == "failed" and "already exists" in api.told
    assert api.run("read_variables", variables={"name": {"like_": "reg"}}) == "done" and not api.shown
    assert "prod" in api.told
    assert api.run("update_variable_by_name", name="region", value={"zone": 2}) == "done"
    assert stored() == [("region", {"zone": 2}, ["prod"])]
    assert api.run("delete_variable_by_name", name="region") == "done" and stored() == []
