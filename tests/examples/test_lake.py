"""models/lake against the transition table of Gymnasium's FrozenLake."""

import runpy

import pytest
from examples.exact import compute_optimal_values
from gymnasium.envs.toy_text.frozen_lake import MAPS, FrozenLakeEnv

import umlrl

LARGE = [
    "SFFFHHFFFFFF",
    "FFFFHHFHHHFH",
    "FFFFFFFHFFFF",
    "HFFFFFFHFFFF",
    "FFFFHFFFFHFF",
    "FFFFFHFFFFFF",
    "FFFHHHFHFFFF",
    "FHFHFFFFFFFF",
    "FFFHFFFFFFFF",
    "FHFFHFHFFFFF",
    "FHFFHFFFFFFF",
    "FFFFFFFFFFHG",
]
INSTANCES = [
    ("lake.soil", LARGE, False),
    ("4x4.soil", MAPS["4x4"], True),
    ("8x8.soil", MAPS["8x8"], True),
]


def to_variables(tile_index, rows):
    return {"agent.tile": "r{}c{}".format(*divmod(tile_index, len(rows[0])))}


@pytest.mark.parametrize(("instance", "rows", "slippery"), INSTANCES)
def test_instance_file_equals_script_output(models, instance, rows, slippery):
    commands = runpy.run_path(models / "lake" / "instance.py")["generate_commands"]
    assert list(commands(rows, slippery)) == (models / "lake" / instance).read_text().splitlines()


@pytest.mark.parametrize(("instance", "rows", "slippery"), INSTANCES)
def test_steps_match_gymnasium_transition_table(models, instance, rows, slippery):
    table = FrozenLakeEnv(desc=rows, is_slippery=slippery).P
    env = umlrl.make(models / "lake" / "lake.use", models / "lake" / instance)
    assert env.unwrapped.action_names == [
        f"agent.move({d})" for d in ("left", "down", "right", "up")
    ]
    env.reset(seed=0)
    for tile_index in (n for n, letter in enumerate("".join(rows)) if letter in "SF"):
        for action, outcomes in table[tile_index].items():
            seen = set()
            for _ in range(40 if slippery else 1):
                env.reset(options={"state": to_variables(tile_index, rows)})
                _, reward, terminated, _, _ = env.step(action)
                seen.add((env.unwrapped.state["agent.tile"], reward, terminated))
            assert seen == {
                (to_variables(n, rows)["agent.tile"], r, end) for _, n, r, end in outcomes
            }


@pytest.mark.parametrize("slippery", [False, True])
def test_values_match_gymnasium_transition_table(models, slippery):
    table = FrozenLakeEnv(desc=LARGE, is_slippery=slippery).P

    def list_choices(tile_index):
        for outcomes in table[tile_index].values():
            yield [(p, None if end else n, reward) for p, n, reward, end in outcomes]

    solution = umlrl.solve(models / "lake" / "lake.use", parameters={"lake.slippery": slippery})
    for tile_index, value in compute_optimal_values(0, list_choices, 0.99).items():
        assert solution.value(to_variables(tile_index, LARGE)) == pytest.approx(value, abs=1e-6)
