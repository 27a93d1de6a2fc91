"""A generated package works through Gymnasium's registry, and with hooks in its `custom.py`."""

import importlib
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from umlrl.runtime.assembly import create_plant
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.envs.vector_environment import VectorEnvironment
from umlrl.runtime.hooks import Hooks
from umlrl.runtime.storage.errors import ModelError

ENV_ID = "umlrl/Tank-v0"

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def package(tank_file):
    command = [sys.executable, "-m", "umlrl", "generate", tank_file, "-o", tank_file.parent]
    subprocess.run(command, check=True, capture_output=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tank_file.parent)
        yield importlib.import_module("tank")
    del gymnasium.registry[ENV_ID]
    for name in [name for name in sys.modules if name.partition(".")[0] == "tank"]:
        del sys.modules[name]


def count_episode_steps(env, action):
    env.reset(seed=0)
    return next(n for n in range(1, 100) if np.all(env.step(action)[3]))


@pytest.mark.parametrize(
    ("settings", "steps"), [({}, 20), ({"max_episode_steps": 30}, 30), ({"horizon": 5}, 5)]
)
def test_gymnasium_truncates_at_the_configured_limit(package, settings, steps):
    assert count_episode_steps(gymnasium.make(ENV_ID, **settings), 0) == steps
    envs = gymnasium.make_vec(ENV_ID, 2, **settings)
    assert isinstance(envs, VectorEnvironment)
    assert count_episode_steps(envs, [0, 0]) == steps


def test_registered_environment_passes_the_gymnasium_checker(package):
    env = gymnasium.make(f"tank:{ENV_ID}", parameters={"tank.leakChance": 1})
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    check_env(env.unwrapped)
    env.reset()
    assert env.step(0)[4]["events"] == ("tank.leak()",)
    assert env.get_wrapper_attr("action_masks")().tolist() == [True, False, True, True, True]


def test_vector_wrapper_records_episode_statistics(package):
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec(ENV_ID, 2))
    envs.reset(seed=0)
    infos = [envs.step(np.array([action, 0]))[4] for action in (3, 1, 1)]
    assert infos[-1]["_episode"].tolist() == infos[-1]["is_success"].tolist() == [True, False]
    assert infos[-1]["episode"]["r"][0] == -1 - 1.5 + 9.5


class Custom(Hooks):
    def on_reset(self, env):
        env.state = {"tank.speed": "fast"}

    def reward(self, env, reward, info):
        return reward - env.state["tank.level"]


@pytest.mark.parametrize("compiled", [False, True])
def test_hooks_set_the_start_and_shape_the_reward(tank, compiled):
    plant = create_plant(tank.metadata, tank.state_class, tank.steps, Custom)
    env = Environment(plant, compiled=compiled)
    assert env.reset()[1]["action_mask"][1] == 1
    outcomes = [env.step(action) for action in (0, 1)]
    assert [(r, info["rewards"]["custom"]) for _, r, *_, info in outcomes] == [(-5, -4), (-4.5, -3)]
    with pytest.raises(ModelError, match="`on_reset` and `reward`"):
        VectorEnvironment(plant)
