import shutil

import pytest
from click.testing import CliRunner

from umlrl.cli import main


@pytest.fixture
def umlrl(tmp_path, monkeypatch, models):
    """Return a function that runs the CLI in a directory with festo.use and its instance."""
    for name in ("festo.use", "festo.soil"):
        shutil.copy(models / "festo" / name, tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run
