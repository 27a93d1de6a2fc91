"""Run small models that tests define inline, and enumerate the exact outcomes of their steps."""

from collections import Counter
from itertools import compress
from operator import itemgetter

import pytest

import umlrl
from umlrl.api import load_plant
from umlrl.runtime.core.stepper import COMMAND_ADVANCE, run_command
from umlrl.runtime.core.support.sampling import advance_enumeration, begin_enumeration


class InlineModel:
    """A model in a temporary directory, which runs in CPython."""

    def __init__(self, path, parameters=None):
        self.path = path
        self.plant = load_plant(path, parameters=parameters)
        self.metadata = self.plant.metadata
        self.env = umlrl.make(path, parameters=parameters, compiled=False)
        self.actions = self.env.action_names
        self.variables = {
            variable.name: str(variable.domain) for variable in self.metadata.variables
        }

    def reset_to(self, **state):
        """Reset to `state`, in which `a_x` stands for the variable `a.x`."""
        self.env.reset(seed=0, options={"state": to_dotted_names(state)})
        return self

    def list_valid_actions(self):
        return list(compress(self.actions, self.env.action_masks()))

    def step(self, action="noAction"):
        """Take a step and return its reward. `terminated`, `truncated` and `info` hold the rest."""
        _, reward, self.terminated, self.truncated, self.info = self.env.step(action)
        return reward

    def __getitem__(self, name):
        return self.env.state[name]

    def enumerate_outcomes(self, action, *names):
        """Return the probability of each tuple of `names` (variables or "reward") after a step."""
        state, probabilities = self.plant.create_state(), Counter()
        begin_enumeration(state)
        while True:
            state.set_variables(self.env.state, from_instance=True)
            run_command(state, COMMAND_ADVANCE, self.actions.index(action))
            values = state.read_values(self.metadata.variables) | {"reward": state.reward}
            probabilities[itemgetter(*names)(values)] += state.probability
            if not advance_enumeration(state):
                return pytest.approx(dict(probabilities))


def to_dotted_names(state):
    return {name.replace("_", "."): value for name, value in state.items()}
