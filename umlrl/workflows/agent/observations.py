"""Encode the agent's observations: embeddings of the workflow graph, and features of each action.

Nodes are embedded by simple graph convolution (Wu et al., 2019): their bags of words are propagated
along the control and data flow once for each problem, and the network learns from the result.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from umlrl.workflows.domain import NodeSemantics
from umlrl.workflows.graph import DataNode, WorkflowGraph, WorkflowNode
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.lookahead import MAX_DISTANCE, LookaheadEstimate, StepLookahead
from umlrl.workflows.problem import AdaptationProblem, EditOperation, ItemStates
from umlrl.workflows.similarity import build_adjacency
from umlrl.workflows.traversal import TraversalAction, WorkflowTraversal

MAX_ACTION_COUNT = 24
"""The size of the action space. Beyond it, the actions with most estimated edits are dropped."""
ACTION_WORD_COUNT, ACTION_FEATURE_COUNT = 6, 15
CONTEXT_CHANNEL_COUNT = 8
"""The number of vocabulary-sized vectors in the context.

They embed the node, its predecessors, its successors, their successors, all later nodes, the
whole graph, the excluded resources and the current item states.
"""
SUFFIX_DECAY = 0.85
"""The discount per node in the embedding of all later nodes."""

# Stored agents have these strings in their vocabularies.
WORD_FORBIDDEN, WORD_BRANCH_END, WORD_AUXILIARY = "breaks a rule", "end of a branch", "only helps"

type AdaptationObservation = dict[str, NDArray[np.float32 | np.int16]]
type _Decision = tuple[list[TraversalAction], AdaptationObservation]


def stack_observations(observations: Sequence[AdaptationObservation]) -> AdaptationObservation:
    """Return `observations` as one batch, along a new first axis."""
    return {name: np.stack([row[name] for row in observations]) for name in observations[0]}


def build_vocabulary(library: OperandLibrary, graphs: Iterable[WorkflowGraph]) -> list[str]:
    """Return the sorted words of `library` and `graphs`, after the padding word at index 0."""
    words = {WORD_FORBIDDEN, WORD_BRANCH_END, *(f"uses {name}" for name in library.resources)}
    for graph in graphs:
        words.update(word for part in build_adjacency(graph)[0] for word in _get_words(part))
    return ["", *sorted(words)]


def _get_words(part: WorkflowNode | DataNode | NodeSemantics) -> list[str]:
    if isinstance(part, DataNode):
        return [f"{part.item} at {part.state}"]
    semantics = part.semantics if isinstance(part, WorkflowNode) else part
    if semantics.base_class != "Task":
        return [semantics.kind]
    purpose = semantics.purpose
    activity = WORD_AUXILIARY if purpose is None else re.split(r"[(,]", purpose)[0]
    return [activity, *(f"uses {name}" for name in sorted(semantics.resources))]


def _compute_features(
    traversal: WorkflowTraversal, action: TraversalAction, estimate: LookaheadEstimate, excess: int
) -> list[float]:
    """Return the features of `action`, which needs `excess` more edits than the best action."""
    node, operands = traversal.site.node, action.operands
    is_replacing = node is not None and action.operation == "replace"
    return [
        *(action.operation == operation for operation in get_args(EditOperation)),
        len(action.edits),
        node.semantics.get_similarity(operands[-1].semantics) if node and is_replacing else 0,
        node is not None and node.semantics.is_auxiliary,
        min(estimate.distance, 6) / 3,
        min(estimate.edit_count, 6) / 3,
        estimate.distance == 0,
        estimate.edit_count == 0,
        estimate.distance == MAX_DISTANCE,
        min(excess, 4) / 2,
        excess == 0,
        traversal.insertion_count / 4,
    ]


class TraversalEncoder:
    """Encodes the traversals of one problem. Words outside `vocabulary` are ignored."""

    def __init__(self, problem: AdaptationProblem, vocabulary: Sequence[str]) -> None:
        self.problem, self.lookahead = problem, StepLookahead(problem)
        self._word_indices = {word: index for index, word in enumerate(vocabulary)}
        parts, edges = build_adjacency(problem.graph)
        bags = np.array([self._encode_words(self._get_node_words(part)) for part in parts])
        forward, backward = (
            matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1) for matrix in (edges, edges.T)
        )
        successors = forward @ bags
        embeddings = np.stack([bags, backward @ bags, successors, forward @ successors], axis=1)
        rows = {part: row for row, part in enumerate(parts)}
        shape = len(problem.sites), CONTEXT_CHANNEL_COUNT, len(vocabulary)
        self._static_context = np.zeros(shape, np.float32)
        self._static_context[:, 5] = np.sqrt(embeddings.mean(axis=(0, 1)))
        self._static_context[:, 6] = self._encode_words(f"uses {name}" for name in problem.excluded)
        suffix = np.zeros(len(vocabulary))
        for site in reversed(problem.sites):
            channels = self._static_context[site.index]
            channels[4] = suffix
            if site.node:
                channels[:4] = embeddings[rows[site.node]]
                suffix = SUFFIX_DECAY * suffix + channels[:4].mean(axis=0)
            else:
                channels[0] = self._encode_words([WORD_BRANCH_END])
        self._cache: dict[Hashable, _Decision] = {}

    def get_observation(self, traversal: WorkflowTraversal) -> _Decision:
        """Return the available actions, and an observation with one row for each of them."""
        join_states = traversal.join_states.values()
        key = traversal.index, traversal.state, traversal.insertion_count, *join_states
        if key not in self._cache:
            self._cache[key] = self._compute_observation(traversal)
        return self._cache[key]

    def _compute_observation(self, traversal: WorkflowTraversal) -> _Decision:
        rows = []
        for action in traversal.list_actions():
            estimate = self.lookahead.estimate_action(traversal, action)
            rows.append((action, estimate, len(action.edits) + estimate.edit_count))
        rows.sort(key=lambda row: (bool(row[0].operands), row[2]))
        del rows[MAX_ACTION_COUNT:]
        min_total = min(total for *_, total in rows)
        features = np.zeros((MAX_ACTION_COUNT, ACTION_FEATURE_COUNT), np.float32)
        word_indices = np.zeros((MAX_ACTION_COUNT, ACTION_WORD_COUNT), np.int16)
        for row, (action, estimate, total) in enumerate(rows):
            features[row] = _compute_features(traversal, action, estimate, total - min_total)
            words = self._get_state_words(action.state)
            words += _get_words(action.operands[-1].semantics) if action.operands else []
            indices = self._get_indices(words)[-ACTION_WORD_COUNT:]
            word_indices[row, : len(indices)] = indices
        context = self._static_context[traversal.index].copy()
        context[7] = self._encode_words(self._get_state_words(traversal.state))
        actions = [action for action, *_ in rows]
        return actions, {"context": context.ravel(), "numbers": features, "words": word_indices}

    def _get_node_words(self, part: WorkflowNode | DataNode) -> list[str]:
        is_allowed = isinstance(part, DataNode) or self.problem.is_allowed(part.semantics)
        return _get_words(part) + ([] if is_allowed else [WORD_FORBIDDEN])

    def _get_state_words(self, state: ItemStates) -> list[str]:
        return [*_get_words(data) for data in map(DataNode, self.problem.items, state, strict=True)]

    def _get_indices(self, words: Iterable[str]) -> list[int]:
        return [self._word_indices[word] for word in words if word in self._word_indices]

    def _encode_words(self, words: Iterable[str]) -> NDArray[np.float32]:
        bag = np.zeros(len(self._word_indices), np.float32)
        bag[self._get_indices(words)] = 1
        return bag
