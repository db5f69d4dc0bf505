import pytest

from hierwrap.policies.llm.finetune import Settings, finetune
from tests.policies.llm.tiny import KINDS, tiny_model


@pytest.fixture(scope="session", params=KINDS)
def model(request):
    return tiny_model(request.param)


@pytest.fixture(scope="session")
def lessons():
    return [("up", "north"), ("down there", "south"), ("right", "go east")]


@pytest.fixture(scope="session")
def adapter(model, lessons, tmp_path_factory):
    """An adapter that has learnt the lessons."""
    settings = Settings(epochs=100, learning_rate=1e-2)
    return finetune(model, lessons, tmp_path_factory.mktemp("adapter"), settings)
