"""models/sysadmin against a value iteration on the formulas of the RDDL domain."""

import numpy as np
import pytest

import umlrl

CONNECTED = [(1, 4), (1, 9), (2, 8), (3, 4), (3, 9), (4, 5), (5, 7)]
CONNECTED += [(6, 4), (6, 8), (7, 9), (8, 6), (8, 10), (9, 6), (10, 2)]


def test_values_match_the_rddl_formulas(models):
    codes, bits = np.arange(1024), 1 << np.arange(10)
    running = codes[:, None] & bits > 0
    connected = np.zeros((10, 10))
    connected[tuple(np.transpose(CONNECTED) - 1)] = 1
    up_probability = np.where(
        running, 0.45 + 0.5 * (1 + running @ connected) / (1 + connected.sum(0)), 0.05
    )
    transitions = np.ones((1024, 1024))
    for c in range(10):
        transitions *= np.where(
            running[:, c], up_probability[:, c, None], 1 - up_probability[:, c, None]
        )
    # A reboot sets one bit of whichever state would have come.
    successors = codes[:, None] | np.append(0, bits)
    rewards = running.sum(1)[:, None] - np.append(0, np.full(10, 0.75))
    values = np.zeros(1024)
    for _ in range(400):
        values = (rewards + 0.95 * (transitions @ values[successors])).max(1)

    solution = umlrl.solve(models / "sysadmin" / "sysadmin.use")
    assert solution.n_states == 1024
    states = ({f"c{c}.running": bool(up) for c, up in enumerate(row, 1)} for row in running)
    assert [solution.value(state) for state in states] == pytest.approx(values, abs=1e-4)
