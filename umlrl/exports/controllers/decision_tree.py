"""Induce an exact decision tree for the states that have an action."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal

import numpy as np

from umlrl.exports.inputs import ControllerInput
from umlrl.runtime.storage.arrays import IntArray
from umlrl.runtime.storage.errors import ModelError

MAX_LEAVES = 100_000

CANDIDATE_TEST_COUNT = 4
"""The number of best-ranked tests whose subtrees are grown, to keep the one with fewest leaves."""
SPLIT_BUDGET = 15_000
"""The number of splits to spend on that. It is a count, so every machine builds the same tree."""

type SplitOperator = Literal["<=", ">", "==", "!="]
_OPPOSITE: dict[SplitOperator, SplitOperator] = {"<=": ">", "==": "!="}


@dataclass(frozen=True)
class SplitTest:
    """A comparison of the input with the index `input` to one of its levels."""

    input: int
    operator: SplitOperator
    level: int


@dataclass
class DecisionTree:
    """The first branch whose test holds decides, and `answer` applies if none does.

    A branch is the smaller side of its split, so the nesting depth is at most log2 of the leaves.
    """

    branches: list[tuple[SplitTest, DecisionTree]]
    answer: int

    @property
    def leaf_count(self) -> int:
        """The number of leaves."""
        return 1 + sum(tree.leaf_count for _, tree in self.branches)


@dataclass
class _TreeNode:
    states: IntArray
    test: SplitTest | None = None
    passing_index: int = 0
    """The index of the node for the states that pass the test. The others go to the next node."""
    size: int = 1


def induce_tree(inputs: list[ControllerInput], levels: IntArray, answers: IntArray) -> DecisionTree:
    """Return a tree that gives each state its answer. No two columns of `levels` may be equal."""
    builder = _TreeBuilder(inputs, levels, answers)
    nodes = builder.grow_tree(np.arange(len(answers)))
    builder.shrink_tree(nodes)
    return _nest_nodes(nodes, 0, answers)


def _nest_nodes(nodes: list[_TreeNode], index: int, answers: IntArray) -> DecisionTree:
    branches = []
    while test := nodes[index].test:
        inner, index = nodes[index].passing_index, nodes[index].passing_index + 1
        if nodes[inner].size > nodes[index].size:
            inner, index = index, inner
            test = SplitTest(test.input, _OPPOSITE[test.operator], test.level)
        branches.append((test, _nest_nodes(nodes, inner, answers)))
    return DecisionTree(branches, int(answers[nodes[index].states[0]]))


class _TreeBuilder:
    """Splits by entropy. A tree is a list of nodes, since a chain of tests can be very long."""

    def __init__(self, inputs: list[ControllerInput], levels: IntArray, answers: IntArray) -> None:
        self.inputs, self.levels = inputs, levels
        distinct_answers, self.labels = np.unique(answers, return_inverse=True)
        self.label_count = len(distinct_answers)
        level_counts = [len(input_.lows) for input_ in inputs]
        self.level_offsets = np.cumsum([0, *level_counts[:-1]])[:, None]
        self.cell_inputs = np.repeat(np.arange(len(inputs)), level_counts)
        self.is_ordered = np.array([input_.is_ordered for input_ in inputs])
        self.is_discrete = np.array([input_.kind != "real" for input_ in inputs])
        counts = np.arange(len(answers) + 1)
        # Rounded to integers, so that every machine breaks ties between tests in the same way.
        self.n_log_n = np.rint(counts * np.log2(np.maximum(counts, 1)) * 2**16).astype(np.int64)
        self.split_count = 0
        self._cached_tests: dict[bytes, list[SplitTest]] = {}

    def grow_tree(self, states: IntArray, root_test: SplitTest | None = None) -> list[_TreeNode]:
        """Return a tree for `states`, which starts with `root_test` if that is given."""
        nodes = [_TreeNode(states)]
        for node in nodes:
            node.test = root_test or next(iter(self._get_best_tests(node.states)), None)
            root_test = None
            if test := node.test:
                row = self.levels[test.input, node.states]
                passes = row <= test.level if test.operator == "<=" else row == test.level
                node.passing_index = len(nodes)
                nodes += _TreeNode(node.states[passes]), _TreeNode(node.states[~passes])
            if len(nodes) > 2 * MAX_LEAVES:
                raise build_size_error(f"its tree has over {MAX_LEAVES:,} leaves")
        _update_sizes(nodes)
        return nodes

    def shrink_tree(self, nodes: list[_TreeNode]) -> None:
        """From the root down, replace each subtree by a smaller one with another first test."""
        self.split_count, queue = 0, [0]
        for index in queue:
            node = nodes[index]
            if node.size > 2 and self.split_count + CANDIDATE_TEST_COUNT * node.size < SPLIT_BUDGET:
                tests = [test for test in self._get_best_tests(node.states) if test != node.test]
                for subtree in (self.grow_tree(node.states, test) for test in tests):
                    if subtree[0].size < nodes[index].size:
                        for subtree_node in subtree:
                            subtree_node.passing_index += len(nodes) - 1
                        nodes[index] = subtree[0]
                        nodes += subtree[1:]
            if nodes[index].test:
                queue += nodes[index].passing_index, nodes[index].passing_index + 1
        _update_sizes(nodes)

    def _get_best_tests(self, states: IntArray) -> list[SplitTest]:
        """Return the tests that best separate the answers of `states`; none if they are equal."""
        labels = self.labels[states]
        if (labels == labels[0]).all():
            return []
        self.split_count += 1 + len(states) // 500
        # Trees with different first tests share many of their small sets of states.
        key = blake2b(states, digest_size=16).digest()
        if key not in self._cached_tests:
            self._cached_tests[key] = self._rank_tests(states, labels)
        return self._cached_tests[key]

    def _rank_tests(self, states: IntArray, labels: IntArray) -> list[SplitTest]:
        """Rank a `<=` and an `==` test for each cell, which is one level of one input."""
        state_cells = self.levels[:, states] + self.level_offsets
        if len(self.cell_inputs) > 4 * state_cells.size:  # Most cells do not occur here.
            cells, state_cells = np.unique(state_cells, return_inverse=True)
        else:
            cells = np.arange(len(self.cell_inputs))
        width, n_log_n = self.label_count, self.n_log_n
        keys = (state_cells * width + labels).ravel()
        histogram = np.bincount(keys, minlength=len(cells) * width).reshape(-1, width)
        occurs = histogram.any(axis=1)
        cells, histogram = cells[occurs], histogram[occurs]
        inputs, totals = self.cell_inputs[cells], np.bincount(labels, minlength=width)
        # Each input's counts add up to the totals, so one running sum serves them all.
        passing = np.concatenate([histogram.cumsum(axis=0) - inputs[:, None] * totals, histogram])
        passing_counts = passing.sum(axis=1)
        entropies = n_log_n[passing_counts] + n_log_n[len(states) - passing_counts]
        entropies -= (n_log_n[passing] + n_log_n[totals - passing]).sum(axis=1)
        # Equality is not tried where `<=`, or equality with the other of two values, is equivalent.
        is_same_input = np.concatenate([[False], inputs[1:] == inputs[:-1], [False]])
        is_inner = is_same_input[:-1] & is_same_input[1:] & self.is_discrete[inputs]
        is_first_of_two = (np.bincount(inputs)[inputs] == 2) & is_same_input[1:]
        is_ordered = self.is_ordered[inputs]
        is_tried = np.concatenate([is_ordered, np.where(is_ordered, is_inner, ~is_first_of_two)])
        candidates = np.flatnonzero(is_tried & (passing_counts < len(states)))
        ranked, tests = candidates[np.argsort(entropies[candidates], kind="stable")], []
        for candidate in ranked[:CANDIDATE_TEST_COUNT].tolist():
            is_equality, index = divmod(candidate, len(cells))
            level = int(cells[index] - self.level_offsets[inputs[index], 0])
            tests.append(SplitTest(int(inputs[index]), "==" if is_equality else "<=", level))
        return tests


def _update_sizes(nodes: list[_TreeNode]) -> None:
    for node in reversed(nodes):
        if node.test:
            node.size = nodes[node.passing_index].size + nodes[node.passing_index + 1].size


def build_size_error(reason: str) -> ModelError:
    """Return the error for a policy that is too large to export, because of `reason`."""
    return ModelError(
        f"The policy is too large for a controller: {reason}. Narrow the ranges, or use fewer "
        "objects or bins; or run the policy itself, with umlrl.load_policy."
    )
