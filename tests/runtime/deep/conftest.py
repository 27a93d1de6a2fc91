import pytest
from runtime.agents.plants import get_trained_policy

from umlrl.runtime.agents.settings import DEEP_AGENTS


@pytest.fixture(scope="session", params=DEEP_AGENTS)
def policy(request):
    """Each agent, briefly trained on FESTO."""
    return get_trained_policy("festo", request.param, 6_000)
