"""Provide the Gymnasium environment of a plant, driven by a SimPy clock."""

import math
import operator
from collections.abc import Mapping
from functools import partial
from typing import Any, SupportsIndex

import gymnasium
import numpy as np
import simpy
from gymnasium.envs.registration import EnvSpec

from ..core.metadata import MdpMetadata
from ..core.plant import Plant
from ..core.state import EPISODE_RUNNING, EPISODE_TIMEOUT, draw_rng_state
from ..core.variables import NONE, Value
from ..storage.arrays import BoolArray, Float32Array
from ..storage.errors import ModelError, create_unknown_name_error
from .clock import advance_clock, resynchronize_clock
from .driver import (
    INPUT_ARGUMENT,
    INPUT_REQUEST,
    REQUEST_BEGIN_STEP,
    REQUEST_FINISH_STEP,
    REQUEST_FIRE_EVENT,
    REQUEST_REFRESH,
    REQUEST_RESET,
    REQUEST_RESET_IN_PLACE,
    REQUEST_STEP,
    StepDriver,
)
from .observation import ObservationEncoder

type Info = dict[str, Any]

WARM_UP_STEPS = 500
"""The step count after which an environment compiles its model, unless it runs in real time."""

WARM_UP_WORK = 20_000
"""A large plant compiles sooner, once CPython has run this many actions, events and checks."""

_UNPICKLED = {"_clock", "_request", "_results", "_info_cache", "_observation", "_mask", "_flags"}


class Environment(gymnasium.Env[Float32Array, Any]):
    """A plant that takes one action in each tick.

    Args:
        plant: The plant to run.
        parameters: Values for its `@Parameter` attributes.
        clock: A SimPy environment to share with other processes.
        horizon: The step limit of an episode, in place of the model's.
        compiled: True compiles the model at once. False always runs it in CPython, where a debugger
            can follow it. None compiles it after a warm-up. The trajectories are the same.
        shield: Whether to mask the actions that risk an avoidable failure.
        render_mode: "ansi" or None.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012
    action_space: gymnasium.spaces.Discrete[np.int64]

    def __init__(
        self,
        plant: Plant,
        parameters: Mapping[str, Any] | None = None,
        *,
        clock: simpy.Environment | None = None,
        horizon: float | None = None,
        compiled: bool | None = None,
        shield: bool = False,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "ansi"):
            # Stable-Baselines3 requests pixels, and falls back only on a TypeError.
            raise TypeError(f"render_mode can be 'ansi' or None, not {render_mode!r}")
        self.plant = plant.with_parameters(parameters)
        if shield:
            self.plant = self.plant.with_shield()
        metadata = self.plant.metadata
        validate_horizon(metadata, horizon)
        self.render_mode = render_mode
        self.horizon = metadata.task.horizon if horizon is None else horizon
        self.hooks = plant.hooks()
        self._driver = driver = StepDriver(self.plant.without_hooks())
        self.action_names, self.event_names = list(metadata.actions), list(metadata.events)
        self.observation_names = driver.encoder.names
        self.action_space = gymnasium.spaces.Discrete(len(metadata.actions))
        self.observation_space = create_observation_space(driver.encoder)
        settings = {"horizon": horizon, "compiled": compiled, "render_mode": render_mode}
        self.spec = EnvSpec(plant.id, partial(Environment, self.plant), kwargs=settings)

        self._clock, self._is_clock_shared = clock or simpy.Environment(), clock is not None
        element_count = len(metadata.actions) + len(metadata.events) + len(metadata.checks)
        self._steps_until_compile = min(WARM_UP_STEPS, WARM_UP_WORK // element_count + 1)
        if compiled is not None or isinstance(clock, simpy.RealtimeEnvironment):
            self._steps_until_compile = 0
        self._tick = self._first_tick = self._clock_tick = 0
        self._last_tick = 0.0
        self._action_indices: dict[object, int] = {}
        self._forced_events: list[str] = []
        self._seeding_generator: np.random.Generator | None = None
        self._has_starts = self._bypasses_clock = False
        self._has_outputs = bool(metadata.outputs)
        self._has_reward_hook = plant.hooks.is_overridden("reward")
        self._bind_buffers()
        if compiled:
            driver.compile()

    def _bind_buffers(self) -> None:
        """Store references to the driver's buffers, since each attribute lookup slows `step`."""
        driver = self._driver
        self._request, self._results = driver.buffer.request, driver.buffer.words
        self._info_cache, self._observation = driver.info_cache, np.asarray(driver.encoder.rows)
        self._mask = np.asarray(driver.state.mask)
        self._flags = self._mask.view(np.bool_)

    def __repr__(self) -> str:
        return f"<Environment of {self.plant.metadata.name}>"

    def __getstate__(self) -> dict[str, Any]:
        """Let `pickle` and `deepcopy` create an environment with the same future trajectory."""
        if self._is_clock_shared:
            raise ModelError("An environment that shares its clock can't be copied or pickled.")
        return {name: value for name, value in vars(self).items() if name not in _UNPICKLED}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._clock, self._clock_tick = simpy.Environment(), 0
        self._has_starts = self._bypasses_clock = False
        self._bind_buffers()

    @property
    def state(self) -> dict[str, Value]:
        """The values of the variables. Assigning a dict sets the variables that it names."""
        return self._driver.state.read_values(self.plant.metadata.variables)

    @state.setter
    def state(self, values: Mapping[str, Any]) -> None:
        self._require_reset()
        self._driver.state.set_variables(values, from_instance=False)
        self._driver.run_request(REQUEST_REFRESH)

    @property
    def clock(self) -> simpy.Environment:
        """The SimPy environment, which `step` runs for one tick. A reset does not rewind it."""
        if bypassed_ticks := self._tick - self._clock_tick:
            advance_clock(self._clock, bypassed_ticks * self.plant.metadata.task.tick)
        self._clock_tick, self._is_clock_shared, self._bypasses_clock = self._tick, True, False
        return self._clock

    @property
    def compiled(self) -> bool:
        """Whether the model is running as machine code."""
        return self._driver.engine is not None

    @property
    def time(self) -> float:
        """The simulated seconds since the last reset."""
        return (self._tick - self._first_tick) * self.plant.metadata.task.tick

    def action_masks(self) -> BoolArray:
        """Return whether each action is valid in the current state."""
        self._require_reset()
        return self._flags.copy()

    def fire(self, event: str) -> bool:
        """Fire `event` now, regardless of its probability.

        The step in progress, or else the next one, reports its name and its reward.

        Returns:
            Whether the event was enabled, and so fired.

        Raises:
            ModelError: `event` is not in `event_names`.
        """
        self._require_reset()
        if event not in self.event_names:
            raise create_unknown_name_error("event", event, self.event_names)
        has_fired = self._driver.run_request(REQUEST_FIRE_EVENT, self.event_names.index(event)) == 0
        if has_fired:
            self._forced_events.append(event)
            self._bypasses_clock = False
        return has_fired

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Float32Array, Info]:
        """Start an episode, and return its first observation and `info`.

        Args:
            seed: Restarts the random stream. None continues it.
            options: May have "state", a dict of initial values; other variables are then as in the
                instance. Without it, the task's start distribution is sampled.

        Raises:
            ModelError: An option or the given state is invalid.
        """
        driver, initial_state = self._driver, get_state_option(options)
        super().reset(seed=seed)
        if self._seeding_generator is not self.np_random:
            self._seeding_generator = self.np_random
            driver.set_fields(rng_state=int(draw_rng_state(self.np_random)))
        if initial_state is not None:
            driver.state.set_variables(initial_state, from_instance=True)
        elif not self._has_starts:
            driver.set_fields(**self.plant.start_distribution.state_fields)
            self._has_starts = True
        driver.run_request(REQUEST_RESET if initial_state is None else REQUEST_RESET_IN_PLACE)
        if not self._action_indices:
            for index, name in enumerate(self.action_names):
                self._action_indices[index] = self._action_indices[name] = index
        self._first_tick, self._last_tick = self._tick, self._tick + self.horizon
        self._forced_events.clear()
        if self._is_clock_shared:
            resynchronize_clock(self._clock)
        self.hooks.on_reset(self)
        return self._observation.copy(), self._get_reward_and_info()[1]

    def step(self, action: SupportsIndex | str) -> tuple[Float32Array, float, bool, bool, Info]:
        """Take `action`, an index or a name, and let one tick pass.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`. Both flags are set
            when `steps_left` reaches 0, under the objective "horizon".

        Raises:
            ModelError: `action` is unknown, or the model has a runtime error.
        """
        try:
            index = self._action_indices[action]
        except KeyError, TypeError:
            index = self._resolve_action(action)
        if self._bypasses_clock:
            # No other process uses the clock, so the whole step is one compiled call.
            self._request[INPUT_REQUEST], self._request[INPUT_ARGUMENT] = REQUEST_STEP, index
            if (status := self._driver.call()) < 0:
                raise self._driver.take_error()
            self._tick += 1
            reward, info = self._get_reward_and_info()
        else:
            status, reward, info = self._step_with_clock(index)
        terminated = status != EPISODE_RUNNING
        truncated = status == EPISODE_TIMEOUT if terminated else self._tick >= self._last_tick
        return self._observation.copy(), reward, terminated, truncated, info

    def render(self) -> Any:
        """Return the state as text, or None if there is no `render_mode`."""
        return self.hooks.render(self) if self.render_mode else None

    def _step_with_clock(self, action: int) -> tuple[int, float, Info]:
        driver = self._driver
        if self._clock.active_process:
            raise ModelError("`step` runs the clock, so a SimPy process can't call it; use `fire`")
        driver.run_request(REQUEST_BEGIN_STEP, action)
        advance_clock(self._clock, self.plant.metadata.task.tick)
        self._tick += 1
        self._clock_tick += 1
        status = driver.run_request(REQUEST_FINISH_STEP)
        reward, info = self._get_reward_and_info()
        info["events"] = (*self._forced_events, *info["events"])
        self._forced_events.clear()
        if self._has_reward_hook:
            shaped_reward = float(self.hooks.reward(self, reward, info))
            if shaped_reward != reward:
                info["rewards"]["custom"], reward = shaped_reward - reward, shaped_reward
        self._steps_until_compile -= 1
        if self._steps_until_compile == 0:
            driver.compile()
        needs_clock = self._is_clock_shared or self._has_reward_hook
        self._bypasses_clock = self.compiled and not needs_clock
        return status, reward, info

    def _get_reward_and_info(self) -> tuple[float, Info]:
        key = self._results.tobytes()
        reward, info = self._info_cache.get(key) or self._driver.build_info(key)
        info = info.copy()
        info["action_mask"], info["rewards"] = self._mask.copy(), info["rewards"].copy()
        if self._has_outputs:
            info["outputs"] = self._driver.get_outputs()
        return reward, info

    def _resolve_action(self, action: Any) -> int:
        """Return the index of an action that is given as an array, or raise the right error."""
        self._require_reset()
        if isinstance(action, str):
            raise create_unknown_name_error("action", action, self.action_names)
        try:
            return self._action_indices[operator.index(np.squeeze(action))]
        except KeyError, TypeError:
            last = len(self.action_names) - 1
            raise ModelError(f"an action is a name or one of 0..{last}, not {action!r}") from None

    def _require_reset(self) -> None:
        if not self._action_indices:
            raise gymnasium.error.ResetNeeded("call reset() first")


def create_observation_space(encoder: ObservationEncoder) -> gymnasium.Space[Any]:
    """Create the space of the observations that `encoder` writes."""
    low, high = np.array(encoder.bounds, np.float32).reshape(-1, 2).T
    return gymnasium.spaces.Box(low, high)


def validate_horizon(metadata: MdpMetadata, horizon: float | None) -> None:
    """Raise ModelError if `steps_left` would end episodes before a finite `horizon`."""
    limit = metadata.task.horizon
    if metadata.steps_left_slot != NONE and horizon is not None and limit < horizon < math.inf:
        raise ModelError(
            f'Invalid horizon={horizon}: with objective="horizon", episodes end after at most '
            f"{limit:,} steps. Change `horizon` in the model's @Task."
        )


def get_state_option(options: Mapping[str, Any] | None, *other_keys: str) -> Any:
    """Return `options["state"]` or None. A key not among `other_keys` raises ModelError."""
    if not options:
        return None
    for key in options.keys() - {"state", *other_keys}:
        raise create_unknown_name_error("option", key, ["state", *other_keys])
    return options.get("state")
