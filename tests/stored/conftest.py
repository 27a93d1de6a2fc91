import shutil

import pytest
from click.testing import CliRunner
from paths import SAFETY_CASES

from umlrl.cli import main


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    """Run `umlrl` in a directory that holds risky.use."""
    shutil.copy(SAFETY_CASES / "risky.use", tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(command, exit_code=0):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run
