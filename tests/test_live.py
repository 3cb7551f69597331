"""Runs only where SITU_BASE_URL names a real server."""

import pytest

from situ_agent import Situ, cli
from tests.conftest import LIVE_ENVIRONMENT
from tests.test_embedded import circle

pytestmark = pytest.mark.skipif("SITU_BASE_URL" not in LIVE_ENVIRONMENT, reason="SITU_BASE_URL is not set")


@pytest.fixture(autouse=True)
def live(isolated, monkeypatch):
    for name, value in LIVE_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def test_the_server_passes_its_check():
    assert cli.run(["check"]) == 0


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_a_plain_question_is_answered(preset):
    image = circle("blue").resize((800, 600))
    result = Situ(preset=preset).ask(image, "What colour is the circle?", ["red", "blue", "green"])
    assert (result.answer, result.notes) == ("blue", [])
