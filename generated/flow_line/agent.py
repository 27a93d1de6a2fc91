"""Q-learning for FlowLine.

The table Q has an entry for each valid action of each visited state. Each step does this:

    a = a random valid action with probability epsilon; else the one with the highest Q[s, a]
    s', r = the step of the model
    future = 0 if the episode has terminated, Q[s, a] if s' is s, else max(Q[s', b] for valid b)
    Q[s, a] += alpha * (r + gamma * future - Q[s, a])

An episode that is truncated at the horizon has not terminated, so its future still counts. A
self-loop bootstraps from its own Q-value, so that estimation error cannot make waiting forever the
greedy action. The loop is `run_q_learning` in the runtime's `agents/q_learning.py`, which is
compiled to machine code.

    policy = train(Settings(seed=1))
    policy.action(env.unwrapped.state)

`Settings` also selects other agents; `help(Settings)` describes each field. For this model:

    gamma defaults to 0.95
    an episode has at most 200 steps
    with mask=False, an invalid action has the reward -10.0
"""

from dataclasses import asdict
from os import PathLike

from umlrl.runtime import agents
from umlrl.runtime.agents import Settings
from umlrl.runtime.deployment.loading import load_policy
from umlrl.runtime.policies.policy import Policy

from . import PLANT

__all__ = ["Settings", "load", "train"]


def train(
    settings: Settings | None = None,
    parameters: dict[str, object] | None = None,
    warm: Policy | None = None,
) -> Policy:
    """Train an agent, and return its policy. Ctrl-C stops the run and returns the policy so far.

    Args:
        settings: The agent, its hyperparameters and the length of the run.
        parameters: Values for the model's parameters, by name.
        warm: An earlier policy to initialize the learner from.
    """
    plant = PLANT.with_parameters(parameters)
    return agents.train(plant, warm=warm, **asdict(settings or Settings()))


def load(
    file: str | PathLike[str], parameters: dict[str, object] | None = None
) -> Policy:
    """Read the policy in `file`, which `Policy.save` or the command `train` wrote."""
    return load_policy(file, PLANT.with_parameters(parameters))
