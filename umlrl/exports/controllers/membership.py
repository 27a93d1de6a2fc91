"""Build the decision diagram by which a controller recognizes the states that it can answer."""

import numpy as np

from umlrl.exports.controllers.decision_tree import build_size_error
from umlrl.exports.inputs import ControllerInput, Number
from umlrl.runtime.storage.arrays import IntArray

MAX_ROWS = 100_000

type MembershipRow = tuple[Number, Number, int, int]


def build_membership_diagram(
    inputs: list[ControllerInput], levels: IntArray
) -> list[MembershipRow]:
    """Return a decision diagram that accepts exactly the states that are the columns of `levels`.

    A row is (low, high, then, otherwise). The first row tests the first input. If that is within
    the bounds, row `then` tests the next input; if not, row `otherwise` tests the same one again,
    and -1 there rejects the state.
    """
    levels = levels[:, np.lexsort(levels[::-1])].astype(np.int32)
    is_new_prefix = np.ones((len(inputs) + 1, levels.shape[1]), bool)
    is_new_prefix[0, 1:] = False
    is_new_prefix[1:, 1:] = np.logical_or.accumulate(levels[:, 1:] != levels[:, :-1])
    rows: dict[tuple[int, Number, Number, int, int], int] = {}
    next_rows = np.full(levels.shape[1], -1)
    for depth, input_ in reversed(list(enumerate(inputs))):
        # One entry for each distinct prefix of a state, up to and including this input.
        is_entry, highs = is_new_prefix[depth + 1], input_.highs
        level, starts_node = levels[depth, is_entry], is_new_prefix[depth, is_entry]
        successors = np.nextafter(highs, np.inf) if input_.kind == "real" else np.add(highs, 1)
        is_adjacent = np.asarray(input_.lows)[level[1:]] == successors[level[:-1]]
        continues_run = np.append(False, is_adjacent & (next_rows[1:] == next_rows[:-1]))
        starts = np.flatnonzero(starts_node | ~continues_run)
        ends = np.append(starts[1:], len(level)) - 1
        runs = np.column_stack([level[starts], level[ends], next_rows[starts], starts_node[starts]])
        heads, otherwise = [], -1
        for first, last, then, is_head in reversed(runs.tolist()):
            key = depth, input_.lows[first], highs[last], then, otherwise
            otherwise = rows.setdefault(key, len(rows))
            if is_head:
                heads.append(otherwise)
                otherwise = -1
        next_rows = np.array(heads[::-1])
        if len(rows) > MAX_ROWS:
            raise build_size_error(f"it takes over {MAX_ROWS:,} rows to recognize its states")
    # The rows were built from the last input, so the root is the last one.
    index = [*reversed(range(len(rows))), -1]
    return [(low, high, index[then], index[other]) for _, low, high, then, other in reversed(rows)]
