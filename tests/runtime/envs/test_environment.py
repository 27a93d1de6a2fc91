import copy
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from umlrl.runtime.envs.environment import WARM_UP_STEPS, Environment
from umlrl.runtime.storage.errors import ModelError

EXAMPLES = ["festo", "lake", "cartpole", "sysadmin", "flowline", "plant6", "autoclave"]


@pytest.fixture(params=[False, True], ids=["cpython", "kernel"])
def env(request, tank):
    env = Environment(tank, compiled=request.param)
    env.reset(seed=0)
    env.step("noAction")  # From its second step on, a compiled one bypasses its clock.
    env.reset(seed=0)
    return env


def run_episodes(env, actions):
    yield env.reset(seed=7), env.state
    for action in actions:
        outcome = env.step(action)
        yield outcome, env.state
        if outcome[2] or outcome[3]:
            yield env.reset(), env.state


@pytest.mark.parametrize("name", EXAMPLES)
def test_gymnasium_checker_has_no_warning(example, name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(Environment(example(name), render_mode="ansi"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_seed_gives_the_same_trajectory_interpreted_and_compiled(example, name):
    envs = [Environment(example(name), compiled=compiled) for compiled in (False, True, None)]
    actions = np.random.default_rng(0).integers(envs[0].action_space.n, size=3 * WARM_UP_STEPS)
    for expected, *others in zip(*(run_episodes(env, actions) for env in envs), strict=True):
        assert expected[0][0] in envs[0].observation_space
        assert all(data_equivalence(expected, other, exact=True) for other in others)
    assert [env.compiled for env in envs] == [False, True, True]


def test_step_info_has_reward_parts_mask_and_rejection(env):
    assert env.action_names[:3] == ["noAction", "tank.drain()", "tank.run(off)"]
    assert env.action_masks().tolist() == [True, False, True, True, True]
    _, reward, terminated, truncated, info = env.step("tank.drain()")
    assert (reward, terminated, truncated) == (-11.0, False, False)
    assert info["rewards"] == {"invalid": -10.0, "step": -1.0}
    assert "pumping" in info["invalid"]
    assert len(info["failing"]) == 1 and "Low" in info["failing"][0]

    info = env.step(np.array(3))[4]
    assert (info["invalid"], info["action_mask"].dtype) == ("", np.int8)
    assert info["action_mask"].tolist() == [1] * 5
    assert env.step(1)[1:4] == (-1.5, False, False)
    _, reward, terminated, _, info = env.step(np.int32(1))
    assert (reward, terminated, info["is_success"], info["failing"]) == (9.5, True, True, ())
    assert env.time == pytest.approx(0.4)


def test_observation_is_scaled_or_one_hot(env):
    state = {"tank.level": 2, "tank.speed": "fast", "tank.drained": 70}
    observation, _ = env.reset(options={"state": state})
    assert dict(zip(env.observation_names, observation.tolist(), strict=True)) == {
        "tank.level": 0.25,
        "tank.speed=off": 0,
        "tank.speed=slow": 0,
        "tank.speed=fast": 1,
        "tank.leaking=false": 1,
        "tank.leaking=true": 0,
        "tank.drained": 70,
    }


def test_optional_link_has_a_column_for_none(example):
    env = Environment(example("flowline"))
    observation, _ = env.reset(seed=0)
    set_columns = [name for name, x in zip(env.observation_names, observation, strict=True) if x]
    assert {f"{name}=none" for name, value in env.state.items() if value is None} < set(set_columns)
    assert any(name.endswith("=none") for name in set_columns)


def test_mutating_step_results_does_not_affect_later_steps(env):
    first = env.step(0)
    expected = copy.deepcopy(first)
    first[0][:], first[4]["action_mask"][:] = 9, 9
    first[4]["rewards"].clear()
    first[4].clear()
    assert data_equivalence(env.step(0), expected)


def test_horizon_truncates_with_no_extra_reward(env, tank):
    assert [env.step(0)[1:4] for _ in range(20)][-2:] == [(-1, False, False), (-1, False, True)]
    short_env = Environment(tank, horizon=2)
    short_env.reset()
    assert [short_env.step(0)[3] for _ in range(2)] == [False, True]


def test_reset_takes_omitted_variables_from_the_instance(env):
    env.step("tank.run(fast)")
    env.reset(options={"state": {"tank.level": 3}})
    assert (env.state["tank.level"], env.state["tank.speed"]) == (3, "off")
    env.state = {"tank.speed": "slow"}
    assert (env.state["tank.level"], env.action_masks()[1]) == (3, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {"tank.level": 6}}, "tank.level can't be 6: its range is 1..5"),
        ({"state": {"tank.levle": 2}}, "Did you mean `tank.level`"),
        ({"state": {"tank.speed": "slwo"}}, "Did you mean `slow`"),
        ({"state": [1, 2]}, "a state is a dict"),
        ({"stat": {}}, "Did you mean `state`"),
    ],
)
def test_invalid_reset_options_raise_and_change_nothing(env, options, message):
    env.step("tank.run(fast)")
    before = env.state
    with pytest.raises(ModelError, match=message):
        env.reset(options=options)
    assert env.state == before


@pytest.mark.parametrize("action", [5, -1, 1.5, None, [0, 1], "tank.drian()"])
def test_unknown_action_raises(env, action):
    with pytest.raises(ModelError, match="action"):
        env.step(action)


def test_step_before_reset_raises(tank):
    with pytest.raises(gymnasium.error.ResetNeeded):
        Environment(tank).step(0)


@pytest.mark.parametrize("compiled", [False, True])
def test_parameters_change_event_probabilities(tank, compiled):
    env = Environment(tank, {"tank.leakChance": 1}, compiled=compiled)
    env.reset()
    _, reward, _, _, info = env.step(0)
    assert (reward, info["events"], len(info["failing"])) == (-4, ("tank.leak()",), 2)


@pytest.mark.parametrize("compiled", [False, True])
def test_runtime_error_names_the_element_and_the_state(tank, compiled):
    env = Environment(tank, {"tank.leakChance": 1.5}, compiled=compiled)
    env.reset(options={"state": {"tank.leaking": True}})
    env.step(0)
    for _ in range(2):
        env.reset()
        with pytest.raises(ModelError, match=r"(?s)1\.5.*tank\.leak\(\).*tank\.level = 4"):
            env.step(0)


def test_reset_without_a_seed_continues_the_random_stream(example):
    env = Environment(example("cartpole"))
    first, second = env.reset(seed=1)[0], env.reset()[0]
    assert (first != second).all()
    env.np_random = np.random.default_rng(1)
    assert (env.reset()[0] == first).all() and (env.reset()[0] == second).all()
