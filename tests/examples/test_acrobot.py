"""models/acrobot against the trajectories of Gymnasium's Acrobot."""

import gymnasium
import numpy as np
import pytest

import umlrl

GYMNASIUM_NAMES = {
    "upperLength": "LINK_LENGTH_1",
    "upperCentre": "LINK_COM_POS_1",
    "upperMass": "LINK_MASS_1",
    "lowerMass": "LINK_MASS_2",
}
DRIFT = {"upperLength": 1.25, "upperCentre": 0.7, "upperMass": 1.5, "lowerMass": 1.2}


@pytest.mark.parametrize("drift", [{}, DRIFT])
def test_trajectories_match_gymnasium(models, drift):
    parameters = {f"arm.{name}": value for name, value in drift.items()}
    env = umlrl.make(models / "acrobot" / "acrobot.use", parameters=parameters)
    reference = gymnasium.make("Acrobot-v1")
    vars(reference.unwrapped).update(
        {GYMNASIUM_NAMES[name]: value for name, value in drift.items()}
    )
    for seed, swings in enumerate([True, True, True, False]):
        env.reset(seed=seed)
        reference.reset(seed=seed)
        assert np.abs(list(env.unwrapped.state.values())).max() <= 0.1
        done = (False, False)
        while not any(done):
            # The arm is chaotic, so rounding would grow if the two were not resynchronized.
            state = reference.unwrapped.state = np.array(list(env.unwrapped.state.values()))
            action = 2 * int(state[3] > 0) if swings else 1
            _, reward, *done, _ = reference.step(action)
            assert env.step(action)[1:4] == (reward, *done)
            assert list(env.unwrapped.state.values()) == pytest.approx(
                reference.unwrapped.state, abs=1e-9
            )
        assert done == [swings, not swings]


def test_fast_states_wrap_and_clip_alike(models):
    env, reference = (
        umlrl.make(models / "acrobot" / "acrobot.use"),
        gymnasium.make("Acrobot-v1").unwrapped,
    )
    rng, names = np.random.default_rng(0), ["shoulder", "elbow", "shoulderSpin", "elbowSpin"]
    for state in rng.uniform(-1, 1, (200, 4)) * [0.9, 3.14, 12.5, 28]:
        env.reset(
            options={"state": {f"arm.{n}": x for n, x in zip(names, state.tolist(), strict=True)}}
        )
        reference.state, action = state, rng.integers(3)
        assert env.step(action)[1:3] == reference.step(action)[1:3]
        assert list(env.unwrapped.state.values()) == pytest.approx(reference.state, abs=1e-6)
