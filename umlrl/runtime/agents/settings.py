"""Define the settings of a training run, from which `train` and `sweep` get their options."""

from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, Self

from ..storage.errors import ModelError, create_unknown_name_error
lazy from ..core.metadata import Task

DEEP_AGENTS = ("dqn", "ppo", "sac")
AGENTS = ("q-learning", "dyna", "policy-gradient", *DEEP_AGENTS)
MAX_COUNT = 2**62
"""The largest integer setting, which also stands for no limit."""


def _declare_field[T](
    default: T, kind: type | tuple[str, ...], help: str, low: float = 0, high: float = MAX_COUNT
) -> T:
    return field(default=default, metadata={"kind": kind, "help": help, "range": (low, high)})


@dataclass(frozen=True)
class Settings:
    """The agent, its hyperparameters and the length of its training run.

    A field that is None gets a value that is derived from the model.

    Attributes:
        agent: "q-learning", "dyna" or "policy-gradient", which are tabular; or "dqn", "ppo" or
            "sac", which need the `deep` extra.
        seed: The same seed gives the same policy.
        steps: The step limit. With no `episodes` either, the run stops at a plateau.
        episodes: The episode limit.
        alpha: A constant learning rate, instead of a decaying one.
        gamma: The discount, instead of the model's.
        epsilon: The probability of a random action in a new state, instead of 1.
        decay: Whether epsilon decays with the visits to a state.
        initial: The Q-value of an untried action, instead of an optimistic one.
        mask: Whether to mask invalid actions. Otherwise they are taken and penalized.
        shield: Whether to also mask the actions that risk an avoidable failure.
        planning: The number of simulated steps per real step, for "dyna".
        width: The number of neurons in each hidden layer of a deep agent.

    Raises:
        ModelError: If a value has the wrong type or is out of range.
    """

    agent: str = _declare_field(
        AGENTS[0], AGENTS, "The first three are tabular; the others need the deep extra."
    )
    seed: int = _declare_field(0, int, "The same seed gives the same policy.")
    steps: int | None = _declare_field(None, int, "Step limit.  [default: until a plateau]", 1)
    episodes: int | None = _declare_field(None, int, "Episode limit.", 1)
    alpha: float | None = _declare_field(
        None, float, "Constant learning rate.  [default: decays with each update]", 1e-9, 1
    )
    gamma: float | None = _declare_field(None, float, "Discount.  [default: the model's]", 0, 1)
    epsilon: float | None = _declare_field(
        None, float, "Probability of a random action in a new state.  [default: 1]", 0, 1
    )
    decay: bool = _declare_field(True, bool, "Whether epsilon decays with the visits to a state.")
    initial: float | None = _declare_field(
        None, float, "Q-value of an untried action.  [default: optimistic]", -1e300, 1e300
    )
    mask: bool = _declare_field(True, bool, "Without the mask, invalid actions are penalized.")
    shield: bool = _declare_field(False, bool, "Also mask actions that risk an avoidable failure.")
    planning: int = _declare_field(30, int, "Simulated steps per real step, for dyna.", 1, 10**4)
    width: int | None = _declare_field(
        None, int, "Neurons in each hidden layer of a deep agent.  [default: 64]", 1, 4096
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value, kind = setting.name, getattr(self, setting.name), setting.metadata["kind"]
            if value is None and setting.default is None:
                continue
            if kind in (int, float):
                number = _convert_number(name, value, kind, *setting.metadata["range"])
                object.__setattr__(self, name, number)
            elif kind is bool:
                if not isinstance(value, bool):
                    raise ModelError(f"Invalid {name}={value!r}: expected true or false.")
            elif value not in kind:
                raise create_unknown_name_error(name, value, kind)
        if self.width and self.agent not in DEEP_AGENTS:
            agents = ", ".join(DEEP_AGENTS)
            raise ModelError(f"{self.agent} does not support `width`: it applies to {agents}.")

    def get_discount(self, task: Task) -> float:
        """Return the discount with which an agent that bootstraps learns `task`."""
        if task.objective == "horizon":  # `steps_left` rules out cycles, so 1 is safe.
            return task.discount if self.gamma is None else self.gamma
        return task.get_learning_discount(self.gamma)

    @classmethod
    def from_keywords(cls, **values: Any) -> Self:
        """Create settings from a user's keywords. An unknown name raises ModelError."""
        names = [setting.name for setting in fields(cls)]
        for name in values.keys() - set(names):
            raise create_unknown_name_error("setting", name, names)
        return cls(**values)


def _convert_number(name: str, value: Any, kind: type[float], low: float, high: float) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and low <= value <= high and (kind is float or value == int(value)):
        return kind(value)
    bounds = f"of at least {low}" if high == MAX_COUNT else f"from {low} to {high}"
    expected = "an integer" if kind is int else "a number"
    raise ModelError(f"Invalid {name}={value!r}: expected {expected} {bounds}.")
