"""Evaluate learned estimates, each stored as one decision tree in `State.estimate_trees`.

That table starts with the root of each estimate, or NONE until it is trained. A node is four
numbers: an input, a threshold, and the children for an input at most and above the threshold.
A leaf has NONE as its input, and the prediction as its threshold.
"""

import math

from ..state import State
from ..variables import NONE

TREE_INPUT, TREE_THRESHOLD, TREE_LEFT, TREE_RIGHT = range(4)


def predict_estimate(state: State, estimate: int) -> float:
    """Return the prediction of `estimate` for `estimate_inputs`, or NaN if it is untrained."""
    node = int(state.estimate_trees[estimate])
    if node == NONE:
        return math.nan
    while state.estimate_trees[node + TREE_INPUT] != NONE:
        goes_left = (
            state.estimate_inputs[int(state.estimate_trees[node + TREE_INPUT])]
            <= state.estimate_trees[node + TREE_THRESHOLD]
        )
        node = int(state.estimate_trees[node + (TREE_LEFT if goes_left else TREE_RIGHT)])
    return state.estimate_trees[node + TREE_THRESHOLD]
