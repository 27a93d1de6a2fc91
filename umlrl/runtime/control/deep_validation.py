"""Validate a deep policy's action in a triggered state by rollouts, before it is executed."""

import numpy as np

from ..core.state import EPISODE_FAILURE, EPISODE_RUNNING, State, draw_rng_state
from ..core.stepper import COMMAND_EVALUATE_STATE, COMMAND_STEP, call_interpreted, run_command
from ..deep.policy import DeepPolicy
from ..verification.shield import is_covered_by_shield
from .simulation_learner import MAX_ROLLOUT_STEPS

DEEP_ROLLOUT_COUNT = 20


class DeepPolicyValidator:
    """Follows `policy` wherever one of DEEP_ROLLOUT_COUNT rollouts reaches a safe state."""

    def __init__(self, policy: DeepPolicy, seed: int) -> None:
        self._policy, self._rollout_state = policy, policy.plant.create_state()
        self._rng_state = int(draw_rng_state(np.random.default_rng(seed)))

    def select_validated_action(self, state: State) -> str | None:
        """Return the policy's action in the evaluated `state`, or None if no rollout recovers."""
        if not state.is_safe:
            if self._policy.plant.shield is not None and not is_covered_by_shield(state):
                return None
            self._rollout_state.rng_state = self._rng_state
            for _ in range(DEEP_ROLLOUT_COUNT):
                if call_interpreted(self._run_rollout, self._rollout_state, state):
                    break
            else:
                return None
        return state.metadata.actions[self._policy.select_action(state)]

    def _run_rollout(self, state: State, start: State) -> bool:
        """Set `state` to `start`, and return whether one rollout reaches a safe state."""
        slot_count = start.variable_slot_count
        state.ints[:slot_count], state.has_failed = start.ints[:slot_count], 0
        run_command(state, COMMAND_EVALUATE_STATE, 0)
        for _ in range(min(state.metadata.task.horizon, MAX_ROLLOUT_STEPS)):
            termination = run_command(state, COMMAND_STEP, self._policy.select_action(state))
            if state.is_safe or termination != EPISODE_RUNNING:
                return bool(state.is_safe) and termination != EPISODE_FAILURE
        return False
