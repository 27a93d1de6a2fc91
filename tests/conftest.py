import os
import tempfile

import pytest
from paths import MODELS, ROOT


def pytest_configure(config):
    # Workers inherit the directory, so that each kernel is compiled once for the whole run.
    if "UMLRL_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="umlrl-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["UMLRL_CACHE"] = cache.name


@pytest.fixture(scope="session")
def corpus():
    directory = ROOT.parent / "shared" / "corpus"
    if not directory.is_dir():
        pytest.skip("the corpus of other tools' files is not beside this checkout")
    return directory


@pytest.fixture(scope="session")
def models():
    return MODELS


@pytest.fixture
def model_file(tmp_path):
    """Return a function that writes a USE model, with an optional SOIL script next to it."""

    def write(text, soil=None):
        if soil is not None:
            (tmp_path / "model.soil").write_text(soil, encoding="utf-8")
        (tmp_path / "model.use").write_text(text, encoding="utf-8")
        return tmp_path / "model.use"

    return write


@pytest.fixture
def written(model_file):
    from plants import InlineModel

    return lambda text, soil=None, **settings: InlineModel(model_file(text, soil), **settings)


@pytest.fixture
def inline_model(written):
    return written
