import pytest
from runtime.control.cases import BROKEN

import umlrl


@pytest.fixture(scope="session")
def festo(models):
    return models / "festo" / "festo.use"


@pytest.fixture(scope="session")
def learned(festo, tmp_path_factory):
    """A knowledge base with all FESTO states, and its learning statistics. Copy it to change it."""
    path = tmp_path_factory.mktemp("knowledge") / "festo.db"
    with umlrl.Controller(festo, knowledge=path) as controller:
        return path, controller.decide(BROKEN).learning
