"""Form ensembles by exclusive selection, partitioning or clustering, with SciPy and scikit-learn.

Each heuristic is a deterministic function of its bids, so a plant that uses one can be solved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...storage.arrays import BoolArray, FloatArray, IntArray
from ...storage.extras import import_ensembles_module, limit_to_one_thread
from ..buffers import Int64Buffer
from ..variables import INT64_MAX, NONE
from .heuristic_protocol import (
    HEURISTIC_CLUSTER,
    HEURISTIC_PARTITION,
    REQUEST_ANSWERED,
    REQUEST_BIDS,
    REQUEST_GROUPS,
    REQUEST_HEURISTIC,
)

MAX_MATCHING_SIZE = 500_000
"""The count of (position, candidate) pairs up to which matching, in cubic time, beats an LP."""
SILHOUETTE_SAMPLE_SIZE = 500
"""A silhouette score takes time quadratic in its point count."""

type _Groups = Sequence[IntArray | None]
"""For each bid its members, or None if its ensemble cannot be formed."""


@dataclass(frozen=True)
class Bid:
    """One ensemble's request for members. Its arrays are stored as bytes to make it hashable."""

    candidate_bytes: bytes
    min_size: int
    max_size: int
    value_bytes: bytes

    @property
    def candidates(self) -> IntArray:
        """The objects that may become members."""
        return np.frombuffer(self.candidate_bytes, np.int64)

    @property
    def values(self) -> FloatArray:
        """The candidates' utilities or coordinates, decoded from the heap's words, or zeros."""
        words = np.frombuffer(self.value_bytes or bytes(len(self.candidate_bytes)), np.int64)
        return np.where(words < 0, words ^ INT64_MAX, words).view(np.float64)


def solve_request(heap: Int64Buffer, request: int) -> None:
    """Fill the member lists of the request at the index `request` of `heap`."""

    def get_items(handle: int) -> Int64Buffer:
        return heap[handle + 1 : handle + 1 + heap[handle]]

    bid_lists = map(get_items, get_items(heap[request + REQUEST_BIDS]))
    bids = tuple(
        Bid(get_items(candidates).tobytes(), min_size, max_size, get_items(values).tobytes())
        for candidates, min_size, max_size, values in bid_lists
    )
    handles, words = get_items(heap[request + REQUEST_GROUPS]), np.asarray(heap)
    for i, group in enumerate(_form_groups(heap[request + REQUEST_HEURISTIC], bids)):
        if group is None:
            handles[i] = NONE
        else:
            words[handles[i] : handles[i] + 1 + len(group)] = [len(group), *group]
    heap[request + REQUEST_ANSWERED] = 1


@lru_cache(maxsize=256)
def _form_groups(heuristic: int, bids: tuple[Bid, ...]) -> _Groups:
    """Return the members for each of `bids`, which are in descending order of priority."""
    if heuristic == HEURISTIC_CLUSTER:
        return _cluster_candidates(bids)
    feasible = {
        i: b for i, b in enumerate(bids) if b.min_size <= min(b.max_size, len(b.candidates))
    }
    while feasible:
        assigned = _assign_candidates(list(feasible.values()), heuristic)
        groups = dict(zip(feasible, assigned, strict=True))
        undersized = [i for i, bid in feasible.items() if len(groups[i]) < bid.min_size]
        if not undersized:
            return [groups.get(i) for i in range(len(bids))]
        # The earlier bids have priority, so the first undersized one cannot be formed with them.
        del feasible[undersized[0]]
    return [None] * len(bids)


class _Pairs(NamedTuple):
    """Arrays with an item for each candidate of each bid."""

    bids: IntArray
    objects: IntArray
    utilities: FloatArray


def _assign_candidates(bids: Sequence[Bid], heuristic: int) -> list[IntArray]:
    """Solve an assignment of candidates to the positions of the ensembles.

    A position has an integer weight, and all utilities sum to less than 1. So utilities only break
    ties among the assignments that fill the most important positions, and the most positions.
    """
    candidates = np.concatenate([bid.candidates for bid in bids])
    objects, object_indices = np.unique(candidates, return_inverse=True)
    if not len(objects):
        return [objects] * len(bids)
    sizes = [len(bid.candidates) for bid in bids]
    halves = np.concatenate([bid.values for bid in bids]) / 2  # Their range cannot overflow.
    utilities = (halves - halves.min()) / (np.ptp(halves) or 1.0) / (len(objects) + 1)
    pairs = _Pairs(np.repeat(np.arange(len(bids)), sizes), object_indices, utilities)
    base_weight = max(sizes) if heuristic == HEURISTIC_PARTITION else 1
    weights = [_weigh_positions(bid, len(bids) - i, base_weight) for i, bid in enumerate(bids)]
    is_small = sum(map(len, weights)) * len(objects) <= MAX_MATCHING_SIZE
    is_selected = (_solve_by_matching if is_small else _solve_by_linear_program)(pairs, weights)
    selections = np.split(is_selected, np.cumsum(sizes)[:-1])
    return list(map(_sort_by_utility, bids, selections, strict=True))


def _weigh_positions(bid: Bid, priority: int, base_weight: int) -> IntArray:
    """Weight the required positions highest, and the optional ones down from `base_weight`."""
    positions = np.arange(min(bid.max_size, len(bid.candidates)))
    optional_weights = np.maximum(base_weight - positions, 1)
    return np.where(positions < bid.min_size, base_weight + priority, optional_weights)


def _solve_by_matching(pairs: _Pairs, weights: list[IntArray]) -> BoolArray:
    """Return which `pairs` a maximum-weight matching of objects to positions selects."""
    utilities = np.full((len(weights), pairs.objects.max() + 1), -np.inf)
    utilities[pairs.bids, pairs.objects] = pairs.utilities
    position_bids = np.repeat(np.arange(len(weights)), list(map(len, weights)))
    gains = (np.concatenate(weights)[:, None] + utilities[position_bids]).clip(0.0)
    optimize = import_ensembles_module("scipy.optimize")
    positions, objects = optimize.linear_sum_assignment(gains, maximize=True)
    object_bids = np.full(utilities.shape[1], NONE)
    object_bids[objects] = np.where(gains[positions, objects] > 0.0, position_bids[positions], NONE)
    is_selected: BoolArray = object_bids[pairs.objects] == pairs.bids
    return is_selected


def _solve_by_linear_program(pairs: _Pairs, weights: list[IntArray]) -> BoolArray:
    """Return the same by a linear program, with one variable for a bid's equal positions.

    It is a network flow problem, so the vertex at which the simplex method ends is integral.
    """
    levels, counts = zip(*(np.unique(x, return_counts=True) for x in weights), strict=True)
    level_bids = np.repeat(np.arange(len(weights)), list(map(len, levels)))
    pair_count, object_count = len(pairs.objects), pairs.objects.max() + 1
    variable_count = pair_count + len(level_bids)
    signs = np.repeat([1.0, -1.0], [pair_count, len(level_bids)])
    balances = signs, ([*pairs.bids, *level_bids], np.arange(variable_count))
    memberships = np.ones(pair_count), (pairs.objects, np.arange(pair_count))
    upper_bounds = np.concatenate([np.ones(pair_count), *counts])
    sparse = import_ensembles_module("scipy.sparse")
    solution = import_ensembles_module("scipy.optimize").linprog(
        -np.concatenate([pairs.utilities, *levels]) * (object_count + 1),
        A_ub=sparse.coo_array(memberships, (object_count, variable_count)),
        b_ub=np.ones(object_count),
        A_eq=sparse.coo_array(balances, (len(weights), variable_count)),
        b_eq=np.zeros(len(weights)),
        bounds=np.column_stack([np.zeros(variable_count), upper_bounds]),
        method="highs-ds",
        options={"presolve": False},
    )
    is_selected: BoolArray = solution.x[:pair_count] > 0.5
    return is_selected


def _sort_by_utility(bid: Bid, is_member: BoolArray) -> IntArray:
    return bid.candidates[is_member][np.argsort(-bid.values[is_member], kind="stable")]


def _cluster_candidates(bids: Sequence[Bid]) -> _Groups:
    """Cluster each distinct set of candidates, and assign the clusters to its bids by size."""
    competing_bids: dict[bytes, list[int]] = {}
    for i, bid in enumerate(bids):
        if len(bid.candidates):
            competing_bids.setdefault(bid.candidate_bytes, []).append(i)
    groups: list[IntArray | None] = [None] * len(bids)
    assigned: list[int] = []
    for indices in competing_bids.values():
        bid = bids[indices[0]]
        is_free = ~np.isin(bid.candidates, assigned)
        members, points = bid.candidates[is_free], bid.values.reshape(len(is_free), -1)[is_free]
        labels = _compute_cluster_labels(points, len(indices))
        clusters = [members[labels == label] for label in dict.fromkeys(labels)]
        for i, cluster in zip(indices, sorted(clusters, key=len, reverse=True), strict=False):
            if len(cluster) >= bids[i].min_size:
                groups[i] = cluster
                assigned.extend(cluster)
    return groups


def _compute_cluster_labels(points: FloatArray, max_k: int) -> IntArray:
    """Run k-means for each k up to `max_k`, and return the labels with the best silhouette."""
    best_score, best_labels = 0.0, np.zeros(len(points), int)
    sample = np.random.default_rng(0).permutation(len(points))[:SILHOUETTE_SAMPLE_SIZE]
    with limit_to_one_thread():
        for k in range(2, min(max_k, len(sample) - 1, len(np.unique(points, axis=0))) + 1):
            k_means = import_ensembles_module("sklearn.cluster").KMeans(k, n_init=3, random_state=0)
            labels = k_means.fit(points).labels_
            if len(set(labels[sample])) > 1:
                metrics = import_ensembles_module("sklearn.metrics")
                if (score := metrics.silhouette_score(points[sample], labels[sample])) > best_score:
                    best_score, best_labels = score, labels
    return best_labels
