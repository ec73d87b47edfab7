"""The Cases tutorial as recordings of the scripted demo, replayed on its real actions."""

import pytest

from mentorgraph.demo.cases import CaseStore, build
from mentorgraph.testing import ScriptedModel


@pytest.fixture
def replay_mentor():
    with build(ScriptedModel(), CaseStore()) as mentor:
        yield mentor


@pytest.fixture
def replay_options():
    return {"real_actions": True}
