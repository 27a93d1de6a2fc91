"""Provide many environments of one plant, which compiled code steps together."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from ..core.plant import Plant
from ..core.state import draw_rng_state
from ..core.variables import Value
from ..storage.arrays import BoolArray, Float32Array, FloatArray
from ..storage.errors import ModelError
from .batch import ACTION_GIVEN_START, ACTION_SAMPLE_START, ACTION_SKIP, EnvironmentBatch
from .environment import Info, create_observation_space, get_state_option, validate_horizon
from .observation import ObservationEncoder
from .thread_pool import BatchThreadPool

# Looking up an enum member takes a measurable part of a small batch's step.
_SAME_STEP, _DISABLED = AutoresetMode.SAME_STEP, AutoresetMode.DISABLED


class VectorEnvironment(gymnasium.vector.VectorEnv[Float32Array, Any, Any]):
    """A batch in which environment `i`, reset with `seed`, equals a single one with `seed + i`.

    Args:
        plant: The plant to run. It may have no hooks that change its behavior.
        num_envs: The number of environments.
        parameters: Values for the plant's `@Parameter` attributes.
        autoreset_mode: When an environment whose episode has ended is reset.
        horizon: The step limit of an episode, in place of the model's.
        max_episode_steps: The same, as `gymnasium.make_vec` passes it. The lower limit applies.
        threads: The maximum thread count, by default one per core. Results do not depend on it.
        shield: Whether to mask the actions that risk an avoidable failure.
        render_mode: Must be None.
    """

    def __init__(
        self,
        plant: Plant,
        num_envs: int = 1,
        parameters: Mapping[str, Any] | None = None,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        horizon: float | None = None,
        max_episode_steps: int | None = None,
        threads: int | None = None,
        shield: bool = False,
        render_mode: None = None,
    ) -> None:
        plant.require_no_hooks()
        if num_envs < 1:
            raise ModelError(f"num_envs must be at least 1, not {num_envs}")
        if render_mode is not None:
            raise ModelError('only single environments render: use vectorization_mode="sync"')
        self.plant, self.num_envs = plant.with_parameters(parameters), num_envs
        if shield:
            self.plant = self.plant.with_shield()
        metadata = self.plant.metadata
        validate_horizon(metadata, horizon)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        encoder = ObservationEncoder(metadata)
        self.action_names, self.observation_names = list(metadata.actions), encoder.names
        self.single_action_space = gymnasium.spaces.Discrete(len(metadata.actions))
        self.single_observation_space = create_observation_space(encoder)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

        limits = [limit for limit in (horizon, max_episode_steps) if limit is not None]
        step_limit = int(min(2**62, *(limits or [metadata.task.horizon])))
        self._batch = EnvironmentBatch(metadata, num_envs, step_limit)
        self._max_threads, self._all_true = threads, np.ones(num_envs, np.bool_)
        self._is_seeded = self._is_ready = False
        self._bind_buffers(encoder)

    def _bind_buffers(self, encoder: ObservationEncoder) -> None:
        batch = self._batch
        self._pool = BatchThreadPool(self.plant, encoder, batch, self._max_threads)
        self._actions, self._rng_states = np.asarray(batch.actions), np.asarray(batch.rng_states)
        self._unsigned_actions = self._actions.view(np.uint64)
        self._rewards = np.asarray(batch.rewards)
        self._terminated, self._truncated, self._succeeded = (
            np.asarray(flags).view(np.bool_)
            for flags in (batch.terminated, batch.truncated, batch.succeeded)
        )
        self._slots, self._masks = (
            np.asarray(rows).reshape(self.num_envs, -1) for rows in (batch.slots, batch.masks)
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._bind_buffers(ObservationEncoder(self.plant.metadata))

    @property
    def states(self) -> list[dict[str, Value]]:
        """The values of the variables in each environment."""
        self._require_reset()
        state, states = self._pool.state, []
        for slots in self._slots:
            np.asarray(state.ints)[: len(slots)] = slots
            states.append(state.read_values(self.plant.metadata.variables))
        return states

    def action_masks(self) -> BoolArray:
        """Return whether each action is valid, with a row for each environment."""
        self._require_reset()
        return self._masks.astype(np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Float32Array, Info]:
        """Start episodes, and return the observations and `info` of all environments.

        Args:
            seed: The seed of environment 0, or one seed for each environment.
            options: May have "state", as for a single environment, and "reset_mask", which selects
                the environments to reset.

        Raises:
            ModelError: An option or the number of seeds is invalid.
        """
        initial_state, selected = get_state_option(options, "reset_mask"), self._all_true
        if options and "reset_mask" in options:
            selected = self._validate_array(options["reset_mask"], "b", "reset_mask", "booleans")
            if not selected.all():
                self._require_reset()
        if initial_state is not None:
            state = self._pool.state
            state.set_variables(initial_state, from_instance=True)
            self._slots[selected] = state.ints[: state.variable_slot_count]
        self._seed_environments(seed, selected)
        action = ACTION_SAMPLE_START if initial_state is None else ACTION_GIVEN_START
        return self._start_episodes(selected, action), self._build_info()

    def step(
        self, actions: ArrayLike
    ) -> tuple[Float32Array, FloatArray, BoolArray, BoolArray, Info]:
        """Take one of `actions`, which are indices, in each environment.

        Returns:
            The observations, the rewards, `terminated`, `truncated` and `info`.

        Raises:
            ModelError: `actions` is malformed or out of range, or the model has a runtime error.
        """
        self._require_reset()
        self._actions[:] = self._validate_array(actions, "iub", "actions", "integers")
        # As an unsigned number, a negative action is too large as well. `max` is slower to call.
        largest = self._actions.item(self._unsigned_actions.argmax())
        if not 0 <= largest < len(self.action_names):
            raise ModelError(f"an action is one of 0..{len(self.action_names) - 1}, not {largest}")
        if self.autoreset_mode is not _DISABLED:
            self._pool.load_starts()
        elif self._terminated.any() or self._truncated.any():
            raise gymnasium.error.ResetNeeded('reset ended episodes with options["reset_mask"]')
        observations, rewards, info = self._run_batch(), self._rewards.copy(), self._build_info()
        terminated, truncated = self._terminated.copy(), self._truncated.copy()
        if self.autoreset_mode is _SAME_STEP and (ended := terminated | truncated).any():
            final_obs = np.full(self.num_envs, None, object)
            final_obs[ended] = np.fromiter(observations[ended], object)
            final_info = {k: v & ended if k[0] == "_" else v for k, v in info.items()}
            observations = self._start_episodes(ended, ACTION_SAMPLE_START)
            info = self._build_info() | {"final_obs": final_obs, "final_info": final_info}
            info |= {"_final_obs": ended, "_final_info": ended.copy()}
        return observations, rewards, terminated, truncated, info

    def close_extras(self, **_: object) -> None:
        """Stop the worker threads."""
        self._pool.close()

    def _seed_environments(
        self, seed: int | Sequence[int | None] | None, selected: BoolArray
    ) -> None:
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        if seed is not None and len(seed) != self.num_envs:
            raise ModelError(f"there are {len(seed)} seeds for {self.num_envs} environments")
        if not self._is_seeded:
            self._rng_states[:] = draw_rng_state(self.np_random, self.num_envs)
            self._is_seeded = True
        for env, env_seed in enumerate(() if seed is None else seed):
            if selected[env] and env_seed is not None:
                self._rng_states[env] = draw_rng_state(seeding.np_random(int(env_seed))[0])

    def _start_episodes(self, selected: BoolArray, reset_action: int) -> Float32Array:
        if reset_action == ACTION_SAMPLE_START:
            self._pool.load_starts()
        self._actions[:] = np.where(selected, reset_action, ACTION_SKIP)
        return self._run_batch()

    def _run_batch(self) -> Float32Array:
        self._is_ready = False  # An error or a KeyboardInterrupt leaves the batch partly stepped.
        observations = self._pool.run()
        self._is_ready = True
        return observations

    def _build_info(self) -> Info:
        return {
            "action_mask": self._masks.copy(),
            "_action_mask": self._all_true.copy(),
            "is_success": self._succeeded.copy(),
            "_is_success": self._all_true.copy(),
        }

    def _validate_array(
        self, values: ArrayLike, dtype_kinds: str, name: str, expected: str
    ) -> NDArray[Any]:
        array = np.asarray(values)
        if array.shape != (self.num_envs,) or array.dtype.kind not in dtype_kinds:
            actual = f"{array.dtype} of shape {array.shape}"
            raise ModelError(f"{name} must be {self.num_envs} {expected}, not {actual}")
        return array

    def _require_reset(self) -> None:
        if not self._is_ready:
            raise gymnasium.error.ResetNeeded("call reset() first")
