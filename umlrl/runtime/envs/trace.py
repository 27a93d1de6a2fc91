"""Record one episode step by step, as data and as text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..core.plant import Plant
from ..core.variables import NONE, Value, format_value
from ..storage.errors import ModelError
from ..storage.text import format_count
from .environment import Environment


class SupportsAction(Protocol):
    """A policy or controller that `simulate_episode` can run."""

    def action(self, state: Any, /) -> str:
        """Return the name of the action to take in `state`."""


@dataclass(frozen=True)
class TraceStep:
    """One step of an episode, with the values of its `info`."""

    time: float
    action: str
    invalid: str
    """Why the action was rejected, or ""."""
    events: tuple[str, ...]
    changes: dict[str, Value]
    """The new values of the variables that changed."""
    reward: float
    rewards: dict[str, float]
    failing: tuple[str, ...]
    outputs: tuple[str, ...] = ()


@dataclass
class Trace:
    """An episode. `dataclasses.asdict` converts it to JSON data."""

    start: dict[str, Value]
    failing: tuple[str, ...]
    steps: list[TraceStep] = field(default_factory=list)
    ending: str = ""
    """One of "success", "failure" and "truncated"."""
    total_reward: float = 0.0

    def __str__(self) -> str:
        return "\n".join(self._format_lines())

    def _format_lines(self) -> Iterator[str]:
        values, failing = dict(self.start), self.failing
        yield "start"
        yield from (f"    {name} = {format_value(value)}" for name, value in values.items())
        yield from (f"    fails: {name}" for name in failing)
        for number, step in enumerate(self.steps, 1):
            parts = ", ".join(f"{name} {value:+g}" for name, value in step.rewards.items())
            yield f"step {number}, {step.time:g} s: {step.action}"
            if step.invalid:
                yield f"    invalid: {step.invalid}"
            yield from (f"    event: {name}" for name in step.events)
            yield from (f"    output: {name}" for name in step.outputs)
            for name, value in step.changes.items():
                yield f"    {name}: {format_value(values[name])} -> {format_value(value)}"
            yield from (f"    holds: {name}" for name in failing if name not in step.failing)
            yield from (f"    fails: {name}" for name in step.failing if name not in failing)
            yield f"    reward {step.reward:g}" + (f" ({parts})" if parts else "")
            values, failing = values | step.changes, step.failing
        if self.ending:
            count = format_count(len(self.steps), "step")
            yield f"{self.ending} after {count}, with a total reward of {self.total_reward:g}"


def simulate_episode(
    plant: Plant,
    policy: SupportsAction | None = None,
    seed: int | None = 0,
    steps: int | None = None,
    state: Mapping[str, Any] | None = None,
) -> Trace:
    """Run one episode in CPython, and return its trace.

    Args:
        plant: The plant to run.
        policy: Chooses the actions. By default they are random valid ones.
        seed: The seed of the environment and of the random actions.
        steps: The step limit, by default the model's horizon.
        state: The initial values of variables. By default a start is sampled.

    Raises:
        ModelError: The model or the policy fails. The message includes the trace so far.
    """
    if steps is not None and plant.metadata.steps_left_slot != NONE:
        steps = min(steps, plant.metadata.task.horizon)
    env = Environment(plant, horizon=steps, compiled=False)
    _, info = env.reset(seed=seed, options={"state": state})
    trace = Trace(env.state, info["failing"], ending="truncated" if steps == 0 else "")
    try:
        _run_episode(env, policy, trace)
    except ModelError as error:
        raise ModelError(f"{error}\n\nThe episode so far:\n{trace}") from None
    return trace


def _run_episode(env: Environment, policy: SupportsAction | None, trace: Trace) -> None:
    previous_state = trace.start
    while not trace.ending:
        if policy is None:
            valid_actions = np.flatnonzero(env.action_masks())
            action = env.action_names[
                env.np_random.choice(valid_actions) if len(valid_actions) else 0
            ]
        else:
            action = policy.action(dict(previous_state))
        _, reward, terminated, truncated, info = env.step(action)
        next_state = env.state
        changes = {
            name: value for name, value in next_state.items() if value != previous_state[name]
        }
        details = {key: info[key] for key in ("invalid", "events", "outputs", "rewards", "failing")}
        trace.steps.append(TraceStep(env.time, action, changes=changes, reward=reward, **details))
        trace.total_reward += reward
        if terminated or truncated:
            outcome = "success" if info["is_success"] else "failure"
            trace.ending = "truncated" if truncated else outcome
        previous_state = next_state
