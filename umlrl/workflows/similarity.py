"""Local-global similarity of semantic graphs (Bergmann and Gil, 2014), found by A*.

Nodes of the query are mapped one to one onto nodes of the same class in the case, or onto nothing.
An edge whose ends are mapped onto the ends of an edge of its type scores the mean of their local
similarities. The best sum of all scores, over the number of the query's nodes and edges, is the
similarity.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count, product, starmap

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from umlrl.runtime.storage.arrays import IntArray
from umlrl.workflows.domain import WorkflowDomain
from umlrl.workflows.graph import DataNode, WorkflowGraph, WorkflowNode

DEFAULT_PAIR_BUDGET = 10_000_000
"""The number of node pairs that A* scores before it returns the best mapping found so far."""


_UNMAPPED, _TOLERANCE = -1, 1e-9

type _Matrix = NDArray[np.floating]
type _GraphNode = WorkflowNode | DataNode


@dataclass(frozen=True)
class GraphMatch:
    """The score of the best mapping that was found from a query graph to a case graph."""

    total: float
    """The sum of the scores."""
    upper_bound: float
    """The proven upper bound on the total of any mapping."""
    query_size: int
    case_size: int

    @property
    def is_exact(self) -> bool:
        """Whether `total` is proven to be optimal."""
        return self.upper_bound <= self.total + _TOLERANCE

    @property
    def similarity(self) -> float:
        """The total relative to the query's size. Unmatched parts of the case do not lower it."""
        return self.total / self.query_size

    @property
    def symmetric_similarity(self) -> float:
        """The total relative to both sizes, so that every unmatched node or edge lowers it."""
        return 2 * self.total / (self.query_size + self.case_size)


def match_graphs(
    query: WorkflowGraph,
    case: WorkflowGraph,
    domain: WorkflowDomain,
    pair_budget: int = DEFAULT_PAIR_BUDGET,
    min_total: float = 0.0,
) -> GraphMatch:
    """Map `query` onto `case`, until `pair_budget` is spent or no total can exceed `min_total`."""
    matcher = GraphMatcher(query, case, domain)
    return GraphMatch(*matcher.search_mapping(pair_budget, min_total), *matcher.sizes)


def build_adjacency(graph: WorkflowGraph) -> tuple[list[WorkflowNode | DataNode], _Matrix]:
    """Return the nodes of `graph`, and the adjacency matrix of its control and data flow.

    The classes of an edge's ends determine its type, so one matrix holds all types.
    """
    nodes: list[_GraphNode] = [*graph.nodes, *graph.data]
    indices = {node: index for index, node in enumerate(nodes)}
    edges = np.zeros((len(nodes), len(nodes)), np.float32)
    links: list[tuple[_GraphNode, _GraphNode]] = [*graph.flows, *graph.reads, *graph.writes]
    for source, target in links:
        edges[indices[source], indices[target]] = 1
    return nodes, edges


def _get_node_class(node: WorkflowNode | DataNode) -> str:
    return f"Data {node.item}" if isinstance(node, DataNode) else node.semantics.base_class


def _tabulate_similarity[T](
    get_similarity: Callable[[T, T], float], rows: list[T], columns: list[T]
) -> _Matrix:
    """Return the matrix of similarities, evaluating each distinct pair only once."""
    row_ids, column_ids = (dict(zip(dict.fromkeys(keys), count())) for keys in (rows, columns))
    values = list(starmap(get_similarity, product(row_ids, column_ids)))
    table = np.reshape(values, (len(row_ids), len(column_ids)))
    return table[np.ix_([row_ids[key] for key in rows], [column_ids[key] for key in columns])]


class GraphMatcher:
    """A* over partial mappings. The heuristic assigns the other nodes optimally, with edge bounds.

    An edge adds half of each end's local similarity to that end. So a mapping's total is the sum
    over its node pairs of `similarity * (1 + preserved_edge_count / 2)`.
    """

    def __init__(self, query: WorkflowGraph, case: WorkflowGraph, domain: WorkflowDomain) -> None:
        query_nodes, self.query_edges = build_adjacency(query)
        case_nodes, self.case_edges = build_adjacency(case)
        self.sizes = (
            len(query_nodes) + int(self.query_edges.sum()),
            len(case_nodes) + int(self.case_edges.sum()),
        )
        class_indices: dict[str, int] = defaultdict(count().__next__)
        classes = [
            np.array([class_indices[_get_node_class(node)] for node in nodes])
            for nodes in (query_nodes, case_nodes)
        ]
        self.is_same_class = classes[0][:, None] == classes[1]
        query_count, case_count = len(query.nodes), len(case.nodes)
        self.local_similarity = np.zeros(self.is_same_class.shape)
        self.local_similarity[:query_count, :case_count] = _tabulate_similarity(
            lambda one, other: one.get_similarity(other),
            *([node.semantics for node in graph.nodes] for graph in (query, case)),
        )
        self.local_similarity[query_count:, case_count:] = _tabulate_similarity(
            lambda one, other: (
                domain.get_state_similarity(*one, other[1]) if one[0] == other[0] else 0.0
            ),
            *([(data.item, data.state) for data in graph.data] for graph in (query, case)),
        )
        edges = csr_array(self.query_edges)
        self._directions = [(edges, self.case_edges), (edges.T, self.case_edges.T)]
        self._class_indicators = [
            np.eye(len(class_indices), dtype=np.float32)[indices] for indices in classes
        ]

    def compute_total(self, mapping: IntArray) -> float:
        """Return the total of `mapping`, which holds a case index or -1 for each query node."""
        return float(self._compute_scores(mapping).sum())

    def search_mapping(self, pair_budget: int, min_total: float) -> tuple[float, float]:
        """Return the best total that was found, and an upper bound on the total of any mapping."""
        bounds, mapping = self._compute_bounds({})
        best, serials = self._improve_locally(mapping), count(1)
        queue: list[tuple[float, int, dict[int, int]]] = [
            (-float(_select_mapped(bounds, mapping).sum()), 0, {})
        ]
        while queue and -queue[0][0] > max(best, min_total) + _TOLERANCE and pair_budget > 0:
            bound, _, fixed = queue[0]
            bounds, mapping = self._compute_bounds(fixed)
            best = max(best, self._improve_locally(mapping))
            node, choices = self._select_branching_node(fixed, bounds, mapping)
            pair_budget -= len(choices) * self.local_similarity.size
            if pair_budget < 0:
                break
            heappop(queue)
            for choice in choices if len(fixed) < len(mapping) else ():
                extended = fixed | {node: choice}
                estimate = float(_select_mapped(*self._compute_bounds(extended)).sum())
                if estimate > best + _TOLERANCE:
                    heappush(queue, (max(-estimate, bound), -next(serials), extended))
        return best, max(best, -queue[0][0]) if queue else best

    def _compute_scores(self, mapping: IntArray) -> _Matrix:
        is_mapped = (mapping != _UNMAPPED).astype(np.float32)
        image_edges = self.case_edges[np.ix_(mapping, mapping)]
        preserved = self.query_edges * image_edges * np.outer(is_mapped, is_mapped)
        weights: _Matrix = 1 + (preserved.sum(axis=0) + preserved.sum(axis=1)) / 2
        return _select_mapped(self.local_similarity, mapping) * weights

    def _compute_bounds(self, fixed: dict[int, int]) -> tuple[_Matrix, IntArray]:
        """Return an upper bound on each pair's score given `fixed`, and its best assignment."""
        open_rows, open_columns = (
            np.ones(size, np.float32) for size in self.local_similarity.shape
        )
        partial_mapping = np.full(len(open_rows), _UNMAPPED)
        partial_mapping[list(fixed)] = list(fixed.values())
        open_rows[list(fixed)] = open_columns[partial_mapping[partial_mapping != _UNMAPPED]] = 0
        preserved = np.zeros(self.local_similarity.shape, np.float32)
        for query_edges, case_edges in self._directions:
            preserved += query_edges @ _get_image_neighbors(case_edges, partial_mapping)
            query_degrees = query_edges @ (open_rows[:, None] * self._class_indicators[0])
            case_degrees = case_edges @ (open_columns[:, None] * self._class_indicators[1])
            preserved += np.minimum(query_degrees[:, None], case_degrees).sum(axis=2)
        bounds = self.local_similarity * (1 + preserved / 2)
        mapping = self._solve_assignment(bounds * np.outer(open_rows, open_columns))
        mapping[open_columns[mapping] == 0] = _UNMAPPED
        mapping[list(fixed)] = list(fixed.values())
        return bounds, mapping

    def _solve_assignment(self, scores: _Matrix) -> IntArray:
        # A pair with a zero score may still preserve an edge, which scores for its neighbor.
        rows, columns = linear_sum_assignment(scores + self.is_same_class * 1e-12, maximize=True)
        mapping, is_same_class = np.full(len(scores), _UNMAPPED), self.is_same_class[rows, columns]
        mapping[rows[is_same_class]] = columns[is_same_class]
        return mapping

    def _improve_locally(self, mapping: IntArray) -> float:
        """Reassign all nodes given their neighbors' images while the total rises; return it."""
        best = self.compute_total(mapping)
        while True:
            scores = self.local_similarity.copy()
            mapped_similarity = _select_mapped(self.local_similarity, mapping)[:, None]
            for query_edges, case_edges in self._directions:
                neighbors = _get_image_neighbors(case_edges, mapping)
                scores += (
                    self.local_similarity * (query_edges @ neighbors)
                    + query_edges @ (mapped_similarity * neighbors)
                ) / 2
            mapping = self._solve_assignment(scores * self.is_same_class)
            if (total := self.compute_total(mapping)) <= best + _TOLERANCE:
                return best
            best = total

    def _select_branching_node(
        self, fixed: dict[int, int], bounds: _Matrix, mapping: IntArray
    ) -> tuple[int, list[int]]:
        """Return the unfixed node around which `bounds` is loosest, and its candidate images."""
        excess = _select_mapped(bounds, mapping) - self._compute_scores(mapping)
        is_fixed = np.zeros(len(excess))
        is_fixed[list(fixed)] = 1
        priority = excess + (self.query_edges + self.query_edges.T) @ (excess * (1 + is_fixed))
        node = int(np.where(is_fixed, -1, priority).argmax())
        used = set(fixed.values())
        images = np.flatnonzero(self.is_same_class[node]).tolist()
        return node, [*(image for image in images if image not in used), _UNMAPPED]


def _get_image_neighbors(edges: _Matrix, mapping: IntArray) -> _Matrix:
    """Return, for each query node, which case nodes have an edge to its image under `mapping`."""
    return np.where((mapping != _UNMAPPED)[:, None], edges.T[mapping], 0)


def _select_mapped(scores: _Matrix, mapping: IntArray) -> _Matrix:
    return np.where(mapping != _UNMAPPED, scores[np.arange(len(mapping)), mapping], 0)
