from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from umlrl.runtime.envs import thread_pool
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.envs.vector_environment import VectorEnvironment
from umlrl.runtime.storage.errors import ModelError

ENV_COUNT = 5


def assert_same_results(actual, expected):
    """Compare with the results of Gymnasium's `SyncVectorEnv`, whose infos have more keys."""
    for actual_array, expected_array in zip(actual[:-1], expected[:-1], strict=True):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)
    info, expected_info = actual[-1], expected[-1]
    present = expected_info["_action_mask"]
    for key in ("action_mask", "is_success"):
        np.testing.assert_array_equal(info[key][present], expected_info[key][present], strict=True)
    assert ("final_obs" in info) == ("final_obs" in expected_info)
    if "final_obs" in info:
        ended = expected_info["_final_obs"]
        assert (info["_final_obs"] == ended).all() and (info["_final_info"] == ended).all()
        final = [
            (np.stack(item["final_obs"][ended]), item["final_info"])
            for item in (info, expected_info)
        ]
        assert_same_results(*final)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", ["festo", "lake", "cartpole", "sysadmin", "flowline", "autoclave"])
def test_vector_environment_matches_single_environments(example, name, mode):
    single = partial(Environment, example(name), horizon=15, compiled=False)
    expected = SyncVectorEnv([single] * ENV_COUNT, autoreset_mode=mode)
    envs = VectorEnvironment(example(name), ENV_COUNT, horizon=15, autoreset_mode=mode)
    assert envs.observation_space == expected.observation_space
    assert envs.action_space == expected.action_space
    assert_same_results(envs.reset(seed=3), expected.reset(seed=3))
    envs.action_space.seed(0)
    for _ in range(60):
        actions = envs.action_space.sample()
        outcome = envs.step(actions)
        assert_same_results(outcome, expected.step(actions))
        if mode is AutoresetMode.DISABLED and (ended := outcome[2] | outcome[3]).any():
            assert_same_results(
                *(item.reset(options={"reset_mask": ended}) for item in (envs, expected))
            )
        assert (envs.action_masks() == np.stack(expected.call("action_masks"))).all()
    assert envs.states == list(expected.get_attr("state"))


def test_results_do_not_depend_on_the_thread_count(example, monkeypatch):
    monkeypatch.setattr(thread_pool, "_MIN_SECONDS_PER_THREAD", 1e-12)
    serial, threaded = (VectorEnvironment(example("festo"), 101, threads=n) for n in (1, 3))
    assert_same_results(serial.reset(seed=0), threaded.reset(seed=0))
    for actions in np.random.default_rng(0).integers(12, size=(50, 101)):
        assert_same_results(serial.step(actions), threaded.step(actions))
    threaded.close()
    threaded.close()


def test_state_option_applies_only_to_the_reset_mask(example):
    envs = VectorEnvironment(example("festo"), 3)
    envs.reset(options={"state": {"line.np": 3}})
    envs.reset(options={"state": {"line.np": 9}, "reset_mask": np.array([False, True, False])})
    assert [state["line.np"] for state in envs.states] == [3, 9, 3]


@pytest.mark.parametrize("actions", [[0, 12], [-1, 0], [0], [0.0, 1.0], 0])
def test_invalid_actions_raise_before_any_step(example, actions):
    envs = VectorEnvironment(example("festo"), 2)
    envs.reset(seed=0)
    before = envs.states
    with pytest.raises(ModelError, match="action"):
        envs.step(actions)
    assert envs.states == before


def test_step_after_termination_raises_without_autoreset(example):
    envs = VectorEnvironment(example("sysadmin"), 2, horizon=1, autoreset_mode="Disabled")
    envs.reset()
    assert envs.step([0, 0])[3].all()
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0])


@pytest.mark.parametrize("threads", [1, 4])
def test_runtime_error_raises_and_requires_a_reset(example, monkeypatch, threads):
    monkeypatch.setattr(thread_pool, "_MIN_SECONDS_PER_THREAD", 1e-12)
    envs = VectorEnvironment(example("flowline"), 64, {"crew.repairChance": 2}, threads=threads)
    _, info = envs.reset(seed=0)
    with pytest.raises(ModelError, match=r"(?s)crew\.repair\(\).*crew\.job = s\d"):
        for _ in range(200):
            last_valid = info["action_mask"].cumsum(axis=1).argmax(axis=1)
            info = envs.step(last_valid)[4]
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(last_valid)
