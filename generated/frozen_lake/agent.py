"""Q-learning for FrozenLake.

The table Q has an entry for each valid action of each state that was visited. Each step does this:

    a = a valid action at random, with chance epsilon; else the one with the highest Q[s, a]
    s', r = the step of the model
    future = 0 if the episode has ended, Q[s, a] if s' is s, else max(Q[s', b] for each valid b)
    Q[s, a] += alpha * (r + gamma * future - Q[s, a])

An episode that is cut off at the horizon has not ended, so its future still counts. A step that
changes nothing is valued as if it were repeated, so that waiting for ever can't pass for the best
action. The loop itself is `learn` in the runtime's `agents/q_learning.py`, and runs as machine
code.

    policy = train(Settings(seed=1))
    policy.action(env.unwrapped.state)
"""

from dataclasses import asdict, dataclass
from os import PathLike

from umlrl.runtime import agents
from umlrl.runtime.policies import Policy

from . import PLANT


@dataclass(frozen=True)
class Settings:
    """None leaves a setting to the learner, which fits it to the model."""

    agent: str = "q-learning"
    """Or "dyna", which also plans with the model, "policy-gradient", "dqn", "ppo" or "sac"."""
    seed: int = 0
    """The same seed gives the same policy."""
    steps: int | None = None
    """How many steps to take; with no `episodes` either, until its returns reach a plateau."""
    episodes: int | None = None
    """How many episodes to run, each of at most 100 steps."""
    alpha: float | None = None
    """A constant learning rate, in place of one that falls from 1 as an action is tried."""
    gamma: float | None = None
    """The discount, in place of the model's 0.99."""
    epsilon: float | None = None
    """The chance of a random action in a new state, in place of 1."""
    decay: bool = True
    """Whether epsilon decays as a state is visited."""
    initial: float | None = None
    """The value of an untried action, in place of one so high that each action gets tried."""
    mask: bool = True
    """Without the mask, invalid actions are taken too, and earn -10.0."""
    shield: bool = False
    """Whether to mask the actions that risk an avoidable failure too."""
    planning: int = 30
    """Simulated steps for each real one, for Dyna."""
    width: int | None = None
    """The neurons in each hidden layer of a deep agent."""


def train(
    settings: Settings | None = None,
    parameters: dict[str, object] | None = None,
    warm: Policy | None = None,
) -> Policy:
    """Learn a policy, afresh or from an earlier one. Ctrl-C stops, and gives what was learned."""
    plant = PLANT.with_parameters(parameters)
    return agents.train(plant, warm=warm, **asdict(settings or Settings()))


def load(
    file: str | PathLike[str], parameters: dict[str, object] | None = None
) -> Policy:
    """Read a policy that `Policy.save` or the command `train` wrote."""
    return Policy.load(file, PLANT.with_parameters(parameters))
