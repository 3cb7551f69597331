import os

import pytest
import tenacity

from situ_agent import Situ, VisionModel
from situ_agent.models.served import faults
from tests.support.server import FakeVllm

LIVE_ENVIRONMENT = {name: value for name, value in os.environ.items() if name.startswith("SITU_")}


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """No test reaches a server that the developer's shell names, or waits out a real backoff."""
    for name in list(os.environ):
        if name.startswith(("SITU_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(faults, "BACKOFF", tenacity.wait_fixed(0.01))


@pytest.fixture
def server():
    with FakeVllm() as running:
        yield running


@pytest.fixture
def make(server):
    """Builds a Situ on the test's server."""
    return lambda **settings: Situ(VisionModel.connect(server.url), **settings)
