"""models/mountaincar against the trajectories of Gymnasium's MountainCar."""

import gymnasium
import numpy as np
import pytest

import umlrl

DRIFT = {"force": 0.0012, "gravity": 0.003, "goalVelocity": 0.02}


def push_with_motion(rng, state):
    """Push along the motion, which also runs into the wall on the left."""
    return 2 * int(state[1] > 0)


def act_randomly(rng, state):
    return rng.integers(3)


@pytest.mark.parametrize("drift", [{}, DRIFT])
@pytest.mark.parametrize(
    ("control", "truncated"), [(push_with_motion, False), (act_randomly, True)]
)
def test_trajectories_match_gymnasium(models, drift, control, truncated):
    parameters = {f"car.{name}": value for name, value in drift.items()}
    env = umlrl.make(models / "mountaincar" / "mountaincar.use", parameters=parameters)
    reference, rng = gymnasium.make("MountainCar-v0"), np.random.default_rng(0)
    vars(reference.unwrapped).update(
        zip(["force", "gravity", "goal_velocity"], drift.values(), strict=False)
    )
    for seed in range(5):
        env.reset(seed=seed)
        reference.reset(seed=seed)
        reference.unwrapped.state = start = list(env.unwrapped.state.values())
        assert -0.6 <= start[0] <= -0.4 and start[1] == 0
        done = (False, False)
        while not any(done):
            action = control(rng, reference.unwrapped.state)
            _, reward, *done, _ = reference.step(action)
            assert env.step(action)[1:4] == (reward, *done)
            assert list(env.unwrapped.state.values()) == pytest.approx(
                reference.unwrapped.state, abs=1e-9
            )
        assert done == [not truncated, truncated]
