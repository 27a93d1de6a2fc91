"""Value iteration that is independent of umlrl."""

import numpy as np


def compute_optimal_values(start, list_choices, discount):
    """Return the optimal value of each state that is reachable from `start`.

    `list_choices(state)` yields for each action a list of (probability, next state, reward), where
    the next state is None if the episode ends.
    """
    states, indices = [start], {None: -1, start: 0}
    owners, rows = [], []
    for state in states:
        for outcomes in list_choices(state):
            for probability, successor, reward in outcomes:
                if successor not in indices:
                    indices[successor] = len(states)
                    states.append(successor)
                rows.append((len(owners), indices[successor], probability, reward))
            owners.append(indices[state])
    choice, target, probability, reward = map(np.array, zip(*rows, strict=True))
    first_choices = np.searchsorted(owners, range(len(states)))
    values = np.zeros(len(states))
    while True:
        returns = reward + discount * np.append(values, 0)[target]
        best = np.maximum.reduceat(np.bincount(choice, probability * returns), first_choices)
        if np.abs(best - values).max() < 1e-10:
            return dict(zip(states, best, strict=True))
        values = best
