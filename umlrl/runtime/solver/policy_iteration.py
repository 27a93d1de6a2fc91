"""Run modified policy iteration with extrapolation, accurate to about eight digits."""

from itertools import count

import numpy as np

from ..jit.loops import call_compiled
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..storage.arrays import FloatArray, IntArray
from ..storage.progress import ProgressCallback, ignore_progress
from .sweeps import ValueFunction, build_policy_matrix, improve_choices, run_sweeps

PRECISION = 1e-8
"""The error allowed in a value, relative to the largest reward, or to 10 if that is less."""

CYCLE_LENGTH = 5
"""The number of successive differences that one extrapolation uses."""

BLOCK_SIZE = 2048
"""Dot products are summed in blocks, which stay in the CPU cache and keep BLAS to one thread."""

MAX_EXTRAPOLATED_ROUNDS = 200


class PolicyIteration:
    """Alternates greedy improvement of the choices with partial evaluation of them."""

    def __init__(
        self,
        graph: TransitionGraph,
        discount: float,
        progress: ProgressCallback[str] = ignore_progress,
    ) -> None:
        self.graph, self.values, self.progress = graph, ValueFunction(graph, discount), progress
        self.arrival_values = np.asarray(self.values.arrival_value)
        self.chosen = np.asarray(self.values.chosen)
        rewards = graph.get_column("state_reward"), graph.rewards
        self.reward_scale = max(map(_get_max_magnitude, rewards)) or 1.0
        # A sweep computes the chance nodes from the states, so only the states are extrapolated.
        is_chance = graph.get_column("termination") == CHANCE_NODE
        self._states = np.flatnonzero(~is_chance) if is_chance.any() else slice(None)
        self._scratch = np.empty(graph.node_count - int(is_chance.sum()))
        block_count = -(-len(self._scratch) // BLOCK_SIZE)
        self._deltas = np.zeros((CYCLE_LENGTH, block_count, BLOCK_SIZE), np.float32)
        """In units of `reward_scale`, so that their squares fit single precision."""

    @property
    def tolerance(self) -> float:
        """The residual at which the values meet PRECISION, or the limit of float64."""
        required = PRECISION * min(self.reward_scale, 10.0) * (1.0 - self.values.discount)
        magnitude = max(_get_max_magnitude(self.arrival_values), self.reward_scale)
        return max(required, 1e-14 * magnitude)

    def optimize(self) -> ValueFunction:
        """Return the optimal choices and their values. The discount must be below 1."""
        values = self.values
        for round_number in count(1):
            values.margin = self.tolerance / 4
            changed_count = self.improve_policy()
            if values.residual <= self.tolerance:
                break
            # Extrapolation is fast, but only plain value iteration is guaranteed to converge.
            if round_number > MAX_EXTRAPOLATED_ROUNDS:
                continue
            if changed_count:
                self.evaluate_policy(values.residual / 20, max_cycles=round_number)
            else:
                self.evaluate_policy()
        return values

    def evaluate_choices(self, chosen: IntArray) -> ValueFunction:
        """Return the values of the policy that takes the choice `chosen[node]` at each node."""
        self.chosen[:] = chosen
        self.evaluate_policy()
        self.values.margin = np.inf  # Fills `values.value` without changing any choice.
        self.improve_policy()
        return self.values

    def improve_policy(self) -> int:
        """Run one greedy sweep, and return the number of nodes whose choice changed."""
        changed_count = call_compiled(improve_choices, self.graph, self.values)
        self.progress(f"solving: residual {self.values.residual:.1e}")
        return changed_count

    def evaluate_policy(self, target: float = 0.0, max_cycles: int = 2**62) -> None:
        """Sweep until the residual is at most `target`, and extrapolate after each cycle."""
        call_compiled(build_policy_matrix, self.graph, self.values)
        scratch, states, values = self._scratch, self._states, self.arrival_values
        deltas = self._deltas.reshape(CYCLE_LENGTH, -1)[:, : len(scratch)]
        stride, min_residual = 2, np.inf
        for _ in range(max_cycles):
            self.values.margin = max(target, self.tolerance / 2)
            for delta in deltas:
                scratch[:] = values[states]
                if self._run_sweeps(stride):
                    return
                scratch -= values[states]
                np.multiply(scratch, -1.0 / self.reward_scale, out=delta)
            # The first delta has weight 0, so its row can hold the weighted sum of the others.
            np.einsum("k,kn->n", self._compute_correction_weights()[1:], deltas[1:], out=deltas[0])
            values[states] -= np.multiply(deltas[0], np.float64(self.reward_scale), out=scratch)
            # If extrapolation stalls, more sweeps per delta eventually reduce the residual.
            stride *= 1 if self.values.residual < 0.8 * min_residual else 2
            min_residual = min(min_residual, self.values.residual)

    def _run_sweeps(self, sweep_count: int) -> bool:
        """Sweep in calls that are short enough for Ctrl-C. Return whether the values converged."""
        chunk_size = 10_000_000 // self.graph.node_count + 1
        return any(
            call_compiled(run_sweeps, self.values, min(chunk_size, sweep_count - first))
            for first in range(0, sweep_count, chunk_size)
        )

    def _compute_correction_weights(self) -> FloatArray:
        """Return the fraction of each delta to subtract, by reduced rank extrapolation.

        This selects the affine combination of a cycle's iterates that has the least residual.
        """
        blocks = self._deltas.transpose(1, 0, 2)
        products = np.vecdot(blocks[:, None], blocks[:, :, None]).sum(axis=0, dtype=np.float64)
        products += np.diag(products.diagonal() * 1e-7 + np.finfo(float).tiny)
        weights = np.linalg.lstsq(products / products.max(), np.ones(CYCLE_LENGTH), rcond=1e-15)[0]
        return np.asarray((np.cumsum(weights) - weights) / weights.sum(), np.float32)


def _get_max_magnitude(numbers: FloatArray) -> float:
    return float(max(numbers.max(initial=0), -numbers.min(initial=0)))
