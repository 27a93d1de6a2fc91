"""models/cartpole against the trajectories of Gymnasium's CartPole."""

import random

import gymnasium
import numpy as np
import pytest

import umlrl

NAMES = ["cart.position", "cart.velocity", "cart.angle", "cart.spin"]


@pytest.fixture(scope="module")
def env(models):
    return umlrl.make(models / "cartpole" / "cartpole.use")


def act_randomly(rng, state):
    return rng.randrange(2)


def hold_tilt(rng, state):
    """Hold the pole at a tilt, so that the cart runs off its track."""
    return int(state[2] + 0.3 * state[3] > 0.05)


def balance_pole(rng, state):
    return int(np.dot(state, [0.05, 0.15, 1, 0.3]) > 0)


@pytest.mark.parametrize(
    ("control", "truncated"), [(act_randomly, False), (hold_tilt, False), (balance_pole, True)]
)
def test_trajectories_match_gymnasium(env, control, truncated):
    reference, rng = gymnasium.make("CartPole-v1"), random.Random(0)
    for seed in range(5):
        env.reset(seed=seed)
        reference.reset(seed=seed)
        done = (False, False)
        while not any(done):
            # The pole is unstable, so rounding would grow if the two were not resynchronized.
            state = reference.unwrapped.state = np.array([env.unwrapped.state[n] for n in NAMES])
            action = control(rng, state)
            _, reward, *done, _ = reference.step(action)
            assert env.step(action)[1:4] == (reward, *done)
            actual = [env.unwrapped.state[name] for name in NAMES]
            assert actual == pytest.approx(reference.unwrapped.state, abs=1e-12)
        assert done == [not truncated, truncated]


def test_starts_are_uniform_around_rest(env):
    env.reset(seed=0)
    starts = np.array([env.reset() and list(env.unwrapped.state.values()) for _ in range(2000)])
    assert np.abs(starts).max() <= 0.05
    assert np.cov(starts.T) == pytest.approx(np.eye(4) * 0.1**2 / 12, abs=1e-4)


def test_parameters_match_gymnasium_constants(models):
    """Friction against the motion is, to Gymnasium, a weaker or a stronger push."""
    drift = {"cartMass": 4.5, "poleMass": 1.7, "halfLength": 1.25, "friction": 3.0}
    parameters = {f"cart.{name}": value for name, value in drift.items()}
    env = umlrl.make(models / "cartpole" / "drifting.use", parameters=parameters)
    reference, rng = gymnasium.make("CartPole-v1").unwrapped, random.Random(0)
    vars(reference).update(masspole=1.7, total_mass=6.2, length=1.25, polemass_length=1.7 * 1.25)
    for seed in range(5):
        env.reset(seed=seed)
        reference.reset(seed=seed)
        terminated = False
        while not terminated:
            reference.state = np.array([env.unwrapped.state[name] for name in NAMES])
            action = rng.randrange(2)
            reference.force_mag = 10 - 3.0 * np.sign(reference.state[1]) * (2 * action - 1)
            _, reward, terminated, *_ = reference.step(action)
            assert env.step(action)[1:3] == (reward, terminated)
            actual = [env.unwrapped.state[name] for name in NAMES]
            assert actual == pytest.approx(reference.state, abs=1e-12)
