"""Variants of a plant."""

from umlrl.runtime.envs.environment import Environment


def test_with_instance_keeps_real_values_and_starts_there(example):
    plant = example("cartpole")
    source = Environment(plant, compiled=False)
    source.reset(seed=1)
    state = plant.create_state()
    state.set_variables(source.state, from_instance=True)
    variant = plant.with_instance(state)
    env = Environment(variant, compiled=False)
    env.reset(seed=2)
    assert env.state == variant.instance_state == source.state != plant.instance_state
