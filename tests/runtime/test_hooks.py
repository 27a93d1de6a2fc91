"""Methods of a `Hooks` subclass that nothing would call."""

import warnings
from functools import cached_property

import pytest

from umlrl import ModelError, ModelWarning
from umlrl.runtime.hooks import Hooks


def test_unknown_method_warns_at_its_line():
    with pytest.warns(ModelWarning) as caught:

        class Custom(Hooks):
            def on_reset(self, env):
                env.step(0)

            def step(self, env):
                self.step(env)

    (warning,) = caught
    assert str(warning.message).startswith("`step` is not a hook and no hook calls it.")
    assert (warning.filename, warning.lineno) == (__file__, Custom.step.__code__.co_firstlineno)


@pytest.mark.parametrize("name", ["onreset", "on_Reset", "reset", "rewards", "rendr"])
def test_misspelled_hook_raises_with_its_location(name):
    with pytest.raises(ModelError, match=rf"test_hooks.py:\d+: `{name}` .* Did you mean"):
        type("Custom", (Hooks,), {name: lambda self, env: None})


def get_bonus(hooks):
    return hooks.compute_bonus()


def test_helpers_and_data_are_accepted():
    with warnings.catch_warnings(action="error"):

        class Custom(Hooks):
            rewards = (1, 2)

            def reward(self, env, reward, info):
                return sum(self.weigh_item(item) for item in self.rewards) + get_bonus(self)

            def weigh_item(self, item):
                return self.weight * item

            @cached_property
            def weight(self):
                return self.read_weight()

            @staticmethod
            def read_weight():
                return 10

            def compute_bonus(self):
                return 5

            def _unused(self): ...

    assert Custom().reward(None, 0, {}) == 35
