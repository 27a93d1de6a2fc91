"""Run policy iteration with bounded effort, for discounts that are very close to 1."""

from typing import override

import numpy as np
lazy from scipy.sparse import csc_array, eye_array
lazy from scipy.sparse.linalg import spsolve

from ..jit.loops import call_compiled
from .policy_iteration import PolicyIteration
from .sweeps import ValueFunction, build_policy_matrix

MAX_IMPROVEMENTS = 50
MAX_SWEEPS = 2000
"""The limit for one evaluation. A slowly mixing chain would need 1 / (1 - discount) sweeps."""

MAX_FACTORED_NODES = 100_000
"""Up to this size, sparse LU factorization replaces sweeps once they have reached MAX_SWEEPS."""


class InexactPolicyIteration(PolicyIteration):
    """Stops at `target_residual` or at its limits, so the caller must check the result."""

    target_residual = 0.0
    _remaining_sweeps = MAX_SWEEPS

    @property
    @override
    def tolerance(self) -> float:
        return max(self.target_residual, 1e-15 * float(np.abs(self.arrival_values).max()))

    @override
    def optimize(self) -> ValueFunction:
        for round_number in range(1, MAX_IMPROVEMENTS):
            self.values.margin = self.tolerance / 4
            changed_count = self.improve_policy()
            if self.values.residual <= self.tolerance:
                return self.values
            if self._remaining_sweeps > 0 or self.graph.node_count > MAX_FACTORED_NODES:
                self._remaining_sweeps = MAX_SWEEPS
                if changed_count:
                    self.evaluate_policy(self.values.residual / 20, max_cycles=round_number)
                else:
                    self.evaluate_policy()
            else:
                self._solve_linear_system()
                if not changed_count:
                    break
        self.improve_policy()
        return self.values

    @override
    def _run_sweeps(self, sweep_count: int) -> bool:
        self._remaining_sweeps -= sweep_count
        return self._remaining_sweeps <= 0 or super()._run_sweeps(sweep_count)

    def _solve_linear_system(self) -> None:
        """Set the arrival values to those of the current policy."""
        values, size = self.values, self.graph.node_count
        call_compiled(build_policy_matrix, self.graph, values)
        order, constants = np.asarray(values.order), np.empty(size)
        constants[order] = np.asarray(values.constant)[:size]
        rows = np.repeat(order, np.asarray(values.entry_counts)[:size])
        columns = np.asarray(values.column)[: len(rows)]
        coefficients = np.asarray(values.coefficient)[: len(rows)]
        matrix = csc_array((coefficients, (rows, columns)), shape=(size, size))
        self.arrival_values[:] = spsolve(eye_array(size, format="csc") - matrix, constants)
