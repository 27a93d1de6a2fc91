"""Expose adaptation as a Gymnasium environment. An episode is one traversal of one workflow."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from umlrl.workflows.agent.observations import (
    MAX_ACTION_COUNT,
    AdaptationObservation,
    TraversalEncoder,
)
from umlrl.workflows.graph import WorkflowGraph
from umlrl.workflows.problem import AdaptationProblem, WorkflowEdit
from umlrl.workflows.similarity import match_graphs
from umlrl.workflows.traversal import TraversalAction, WorkflowTraversal

VIOLATION_REWARDS = {"structure": -1.0, "domain": -0.5}
"""An action that violates a rule also ends the episode, without a final reward."""
REWARD_ADVANCE = 0.002
"""The reward for passing a site without a violation. An insertion passes no site."""
REWARD_REPAIR = 0.05
"""The reward for deleting or replacing a task that violates a domain rule."""
REWARD_PER_EDIT = -0.05


def compute_step_reward(traversal: WorkflowTraversal, action: TraversalAction) -> float:
    """Return the reward for taking `action` at the current site of `traversal`."""
    if action.violation:
        return VIOLATION_REWARDS[action.violation]
    node, is_advance = traversal.site.node, action.operation != "add"
    is_repair = is_advance and node is not None and not traversal.problem.is_allowed(node.semantics)
    bonus = REWARD_ADVANCE * is_advance + REWARD_REPAIR * is_repair
    return bonus + REWARD_PER_EDIT * len(action.edits)


@lru_cache(maxsize=10_000)
def compute_final_reward(problem: AdaptationProblem, edits: tuple[WorkflowEdit, ...]) -> float:
    """Return the symmetric similarity to the original, which penalizes redundant tasks too."""
    adapted = WorkflowGraph(problem.apply_edits(edits))
    return match_graphs(problem.graph, adapted, problem.domain, pair_budget=0).symmetric_similarity


class AdaptationEnv(gym.Env[AdaptationObservation, int]):
    """Action `i` selects `actions[i]`. The action mask hides only the padding rows."""

    def __init__(self, encoders: Sequence[TraversalEncoder]) -> None:
        self._encoders = encoders
        _, sample = encoders[0].get_observation(WorkflowTraversal(encoders[0].problem))
        self.action_space = spaces.Discrete(MAX_ACTION_COUNT)  # type: ignore[assignment]
        self.observation_space = spaces.Dict(  # type: ignore[assignment]
            {name: spaces.Box(0, 32767, array.shape, array.dtype) for name, array in sample.items()}
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[AdaptationObservation, dict[str, Any]]:
        """Start a traversal of a uniformly sampled problem."""
        super().reset(seed=seed)
        self._encoder = self._encoders[int(self.np_random.integers(len(self._encoders)))]
        self.traversal = WorkflowTraversal(self._encoder.problem)
        self.actions, self._observation = self._encoder.get_observation(self.traversal)
        return self._get_observation_and_info()

    def step(self, action: int) -> tuple[AdaptationObservation, float, bool, bool, dict[str, Any]]:
        """Apply the action with the index `action`. A violation terminates the episode."""
        traversal, selected = self.traversal, self.actions[action % len(self.actions)]
        reward = compute_step_reward(traversal, selected)
        if not selected.violation:
            traversal.apply_action(selected)
            if traversal.is_finished:
                reward += compute_final_reward(traversal.problem, tuple(traversal.edits))
            else:
                self.actions, self._observation = self._encoder.get_observation(traversal)
        observation, info = self._get_observation_and_info()
        return observation, reward, bool(selected.violation) or traversal.is_finished, False, info

    def _get_observation_and_info(self) -> tuple[AdaptationObservation, dict[str, Any]]:
        observation = {name: array.copy() for name, array in self._observation.items()}
        return observation, {"action_mask": np.arange(MAX_ACTION_COUNT) < len(self.actions)}
