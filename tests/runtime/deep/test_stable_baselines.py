"""Stable-Baselines3 on a generated package, with the lines of that package's README."""

import re
import sys
from textwrap import dedent

import pytest
import torch
from click.testing import CliRunner
from runtime.agents.plants import get_model_path

from umlrl.cli import main


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.filterwarnings("ignore:.*Monitor")
def test_readme_examples_run_with_stable_baselines(tmp_path, monkeypatch, one_thread):
    arguments = ["generate", str(get_model_path("belt")), "-o", str(tmp_path)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    monkeypatch.syspath_prepend(tmp_path)
    readme, namespace = (tmp_path / "conveyor" / "README.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], namespace)
    blocks = re.findall(r"^    from s(?:b3|table).*\n(?:(?:    .*)?\n)*", readme, re.M)
    agents = []
    for block in blocks:
        exec(dedent(block).replace("100_000", "1"), namespace)
        agents.append(type(namespace["model"]).__name__)
        assert (
            namespace["model"].num_timesteps
            and namespace["action"] in namespace["env"].action_space
        )
    assert agents == ["PPO", "MaskablePPO"]
    observation, predict = namespace["observation"], namespace["model"].predict
    for mask in ([True, False], [False, True]):
        assert mask[predict(observation, action_masks=torch.tensor(mask).numpy())[0]]
    del sys.modules["conveyor"]
