import pytest


@pytest.fixture(autouse=True)
def _on_loopback(no_certificates):
    """Every provider here is a server of the tests' own."""
