import pytest
from support.apis import Recorder


@pytest.fixture
def server():
    with Recorder() as server:
        yield server
