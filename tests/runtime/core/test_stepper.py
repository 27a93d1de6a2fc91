"""Every way to select the phases of a step gives the same result."""

import pytest

from umlrl import ModelError
from umlrl.runtime.core import stepper
from umlrl.runtime.core.stepper import call_interpreted, run_command
from umlrl.runtime.jit.engine import create_engine

DRAIN, RUN_SLOW = 1, 3


def create_evaluated_state(plant):
    state = plant.create_state()
    run_command(state, stepper.COMMAND_EVALUATE_STATE, 0)
    return state


def take_snapshot(state):
    return state.ints.tolist(), state.mask.tolist(), state.reward, state.rng_state


@pytest.mark.parametrize(("action", "encoded_action"), [(RUN_SLOW, RUN_SLOW), (DRAIN, ~DRAIN)])
@pytest.mark.parametrize(
    "commands",
    [
        (stepper.COMMAND_ADVANCE, stepper.COMMAND_EVALUATE_STEP),
        (stepper.COMMAND_APPLY_ACTION, stepper.COMMAND_FINISH_STEP),
        (stepper.PHASE_ACTION, stepper.PHASE_TIME, stepper.PHASE_MASK, stepper.PHASE_TERMINATION),
    ],
)
def test_split_step_equals_whole_step(tank, commands, action, encoded_action):
    plant = tank.with_parameters({"tank.leakChance": 1})
    expected, actual = create_evaluated_state(plant), create_evaluated_state(plant)
    status = run_command(expected, stepper.COMMAND_STEP, action)
    assert [run_command(actual, command, encoded_action) for command in commands][-1] == status
    assert take_snapshot(actual) == take_snapshot(expected)
    assert expected.reward == (-4 if action == RUN_SLOW else -14)


def test_compiled_and_interpreted_errors_have_the_same_message(tank):
    plant = tank.with_parameters({"tank.leakChance": 1.5})
    with pytest.raises(ModelError, match=r"tank\.leak\(\)") as interpreted:
        call_interpreted(run_command, plant.create_state(), stepper.COMMAND_ADVANCE, 0)
    with pytest.raises(ModelError) as compiled:
        create_engine(plant).run_command(stepper.COMMAND_ADVANCE, 0)
    assert str(compiled.value) == str(interpreted.value)
