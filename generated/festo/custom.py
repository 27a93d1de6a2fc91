"""Your own Python for Festo. Regenerating the package preserves this file."""

from umlrl.runtime.hooks import Hooks


class Custom(Hooks):
    """Define any of these methods; each environment has its own instance.

        def on_reset(self, env):
            '''Set `env.state`, or start SimPy processes on `env.clock` that call `env.fire`.'''

        def reward(self, env, reward, info):
            '''Return a step's reward, in place of the model's.'''

        def render(self, env):
            '''Return the text of `env.render()`.'''

    They run in the Gymnasium environment and in `simulate`. Training, evaluating, solving and the
    vector environment are compiled from the model alone, so they raise an error if `on_reset`
    or `reward` is defined. Behavior that they should see belongs in the model.
    """
