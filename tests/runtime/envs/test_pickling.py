"""Environments, plants and policies can be copied, and sent to other processes."""

import copy
import os
import pickle
import subprocess
import sys

import gymnasium
import pytest
from gymnasium.utils.env_checker import data_equivalence
from paths import ROOT

from umlrl.runtime.agents import train
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.envs.vector_environment import VectorEnvironment
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.storage.errors import ModelError

GENERATED = ROOT / "generated"

SUBPROCESS_SCRIPT = """
import pickle, sys
envs = pickle.load(sys.stdin.buffer)
print([[env.step(0)[1:4] for _ in range(30)] + [env.state] for env in envs])
"""


@pytest.fixture(params=["deepcopy", "pickle"])
def duplicate(request):
    if request.param == "deepcopy":
        return copy.deepcopy
    return lambda value: pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("compiled", [False, True])
def test_copied_environment_is_independent_and_has_the_same_trajectory(
    example, duplicate, compiled
):
    def run_steps(env):
        steps = [env.step(env.action_space.sample()) for _ in range(150)]
        return [*steps, env.unwrapped.state, env.reset(), env.unwrapped.clock.now]

    inner = Environment(example("festo"), {"line.failureChance": 0.3}, compiled=compiled)
    env = gymnasium.wrappers.TimeLimit(inner, 40)
    assert data_equivalence(duplicate(env).reset(seed=3), env.reset(seed=3))
    env.action_space.seed(0)
    env.step(0)
    copied, before = duplicate(env), inner.state
    copied_trajectory = run_steps(copied)
    assert (inner.state, copied.unwrapped.compiled) == (before, compiled)
    assert data_equivalence(run_steps(env), copied_trajectory)
    with pytest.raises(ModelError, match="shares its clock"):
        duplicate(env)


def test_copied_environment_reports_the_reward_of_a_fired_event(tank, duplicate):
    env = Environment(tank)
    env.reset(seed=0)
    env.step(0)
    env.fire("tank.leak()")
    step = duplicate(env).step(0)
    assert step[1] == -4
    assert data_equivalence(step, env.step(0))


def test_copied_vector_environment_has_the_same_trajectory(tank, duplicate):
    def run_steps(envs):
        return [envs.step(envs.action_space.sample()) for _ in range(60)]

    envs = VectorEnvironment(tank, 3, {"tank.leakChance": 0.2})
    envs.reset(seed=1)
    envs.action_space.seed(0)
    run_steps(envs)
    assert data_equivalence(run_steps(duplicate(envs)), run_steps(envs))


def test_copied_plant_keeps_its_shield(tank, duplicate):
    assert duplicate(tank.with_shield()).shield == tank.with_shield().shield


def test_policy_is_copied_with_its_plant(example, duplicate):
    policy = train(example("festo").with_parameters({"line.failureChance": 0.3}), steps=5000)
    copied = duplicate(policy)
    assert (copied.training, copied.is_stale) == (policy.training, False)
    assert evaluate(copied, 100) == evaluate(policy, 100)


def test_pickled_environment_runs_in_a_process_without_model_or_cache(
    example, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(GENERATED)
    monkeypatch.setattr("gymnasium.register", lambda *_, **__: None)
    from festo.env import Env

    envs = [Environment(example("festo"), {"line.failureChance": 0.3}), Env()]
    for env in envs:
        env.reset(seed=4)
    path = os.pathsep.join([str(GENERATED), *sys.path])
    output = subprocess.check_output(
        [sys.executable, "-c", SUBPROCESS_SCRIPT],
        input=pickle.dumps(envs),
        env=os.environ | {"UMLRL_CACHE": str(tmp_path), "PYTHONPATH": path},
    )
    expected = [[env.step(0)[1:4] for _ in range(30)] + [env.state] for env in envs]
    assert output.decode().strip() == str(expected)
    for name in [name for name in sys.modules if name.partition(".")[0] == "festo"]:
        del sys.modules[name]
