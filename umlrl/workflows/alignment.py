"""Align a retrieved case with the production steps of a query, before the edit search."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import permutations, product

from umlrl.workflows.graph import (
    GatewayBlock,
    TaskOperand,
    WorkflowBody,
    WorkflowGraph,
    WorkflowNode,
    WorkflowPart,
    is_terminating,
    iter_nodes,
)
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.problem import AdaptationProblem, Unadaptable
from umlrl.workflows.search import find_optimal_edits

MAX_PERMUTED_BRANCH_COUNT = 4
"""The branches of a block with more than this many are matched only in the query's order."""

type Alignment = tuple[float, tuple[tuple[int, int, WorkflowPart], ...]]
"""A score, and for each matched pair the query's index, the case's index and the merged part."""


def align_case(
    case: WorkflowGraph, query: WorkflowGraph, library: OperandLibrary, excluded: frozenset[str]
) -> WorkflowGraph:
    """Return `case` with all steps of `query` in order, and no others that change the product.

    Raises:
        Unadaptable: The query needs a block or a step that the cases do not have.
    """
    if (alignment := _align_bodies(case.body, query.body, library)) is None:
        raise Unadaptable("The gateway blocks of the case do not match those of the query.")
    matched = {query_index: part for query_index, _, part in alignment[1]}
    body = _apply_alignment(case.body, alignment)
    low = 1
    for index, part in enumerate(query.body):
        if index in matched:
            low = body.index(matched[index]) + 1
        elif isinstance(part, WorkflowNode) and part.semantics.purpose is not None:
            following = (body.index(matched[later]) for later in matched if later > index)
            high = next(following, len(body) - 1)
            step = _build_step(part, None, library)
            if part.semantics.changes_product:
                high = max(low, min(high, _find_end_of_product_changes(case.body, body)))
            low = _find_best_index(body, step, range(low, high + 1), library, excluded) + 1
            body = (*body[: low - 1], step, *body[low - 1 :])
    return WorkflowGraph(body)


def _build_step(
    query_node: WorkflowNode, case_node: WorkflowNode | None, library: OperandLibrary
) -> WorkflowNode:
    """Return a task for the step `query_node`, on its resources and similar to `case_node`."""
    required, template = query_node.semantics, (case_node or query_node).semantics
    is_reusable = template.purpose == required.purpose and required.resources <= template.resources
    if case_node and is_reusable:
        return case_node
    if not (operands := library.get_substitutes(required)):
        raise Unadaptable(f"No task in the case base can perform `{required.label}`.")

    def get_rank(operand: TaskOperand) -> tuple[bool, float]:
        candidate = operand.semantics
        return required.resources <= candidate.resources, template.get_similarity(candidate)

    best = max(operands, key=get_rank)
    return WorkflowNode(case_node.id if case_node else "", best.semantics, best)


def _align_bodies(
    case: WorkflowBody, query: WorkflowBody, library: OperandLibrary
) -> Alignment | None:
    """Return the best order-preserving matching of parts, by dynamic programming.

    Every block of the query, and every block of the case that changes the product, must match.
    """
    rows = [(index, part) for index, part in enumerate(query) if _has_steps(part)]
    columns = [(index, part) for index, part in enumerate(case) if _has_steps(part)]
    table: dict[tuple[int, int], Alignment] = {(0, 0): (0.0, ())}

    def update_cell(cell: tuple[int, int], alignment: Alignment) -> None:
        if cell not in table or alignment[0] > table[cell][0]:
            table[cell] = alignment

    for row, column in product(range(len(rows) + 1), range(len(columns) + 1)):
        if (prefix := table.get((row, column))) is None:
            continue
        query_index, query_part = rows[row] if row < len(rows) else (0, None)
        case_index, case_part = columns[column] if column < len(columns) else (0, None)
        if isinstance(query_part, WorkflowNode):
            update_cell((row + 1, column), prefix)
        if case_part and (isinstance(case_part, WorkflowNode) or not _changes_product(case_part)):
            update_cell((row, column + 1), prefix)
        for score, part in _iter_matches(query_part, case_part, library):
            pairs = (*prefix[1], (query_index, case_index, part))
            update_cell((row + 1, column + 1), (prefix[0] + score, pairs))
    return table.get((len(rows), len(columns)))


def _iter_matches(
    query: WorkflowPart | None, case: WorkflowPart | None, library: OperandLibrary
) -> Iterator[tuple[float, WorkflowPart]]:
    """Yield the score and the merged part for each way in which two parts match."""
    if isinstance(query, WorkflowNode) and isinstance(case, WorkflowNode):
        if score := query.semantics.get_similarity(case.semantics):
            yield score, _build_step(query, case, library)
    elif isinstance(query, GatewayBlock) and isinstance(case, GatewayBlock):
        count = len(query.branches)
        is_same_kind = query.split.semantics.kind == case.split.semantics.kind
        if not is_same_kind or count != len(case.branches) or bool(query.join) != bool(case.join):
            return
        can_permute = count <= MAX_PERMUTED_BRANCH_COUNT
        alignments = {
            (i, j): alignment
            for i, j in product(range(count), repeat=2)
            if query.guards[i] == case.guards[j] and (can_permute or i == j)
            if is_terminating(query.branches[i]) == is_terminating(case.branches[j])
            if (alignment := _align_bodies(case.branches[j], query.branches[i], library))
            if len(alignment[1]) == sum(map(_has_steps, query.branches[i]))
        }
        for order in permutations(range(count)) if can_permute else [range(count)]:
            selected = [alignments[i, j] for j, i in enumerate(order) if (i, j) in alignments]
            if len(selected) == count:
                branches = tuple(map(_apply_alignment, case.branches, selected, strict=True))
                yield sum(score for score, _ in selected), replace(case, branches=branches)


def _apply_alignment(case: WorkflowBody, alignment: Alignment) -> WorkflowBody:
    matched = {case_index: part for _, case_index, part in alignment[1]}
    return tuple(
        matched.get(index, part)
        for index, part in enumerate(case)
        if index in matched or not _changes_product(part)
    )


def _find_end_of_product_changes(case: WorkflowBody, body: WorkflowBody) -> int:
    """Return the index in `body` of the first step after the last product change of `case`.

    A step such as a review belongs after all changes to the product.
    """
    changes = (index for index, part in enumerate(case) if _changes_product(part))
    last = max(changes, default=len(case))
    after = (body.index(part) for part in case[last + 1 :] if _has_steps(part) and part in body)
    return next(after, len(body) - 1)


def _find_best_index(
    body: WorkflowBody,
    step: WorkflowNode,
    indices: range,
    library: OperandLibrary,
    excluded: frozenset[str],
) -> int:
    costs = {}
    for index in indices:
        graph = WorkflowGraph((*body[:index], step, *body[index:]))
        with suppress(Unadaptable):
            edits = find_optimal_edits(AdaptationProblem(graph, library, excluded))
            costs[index] = sum(edit.cost for edit in edits)
    return min(costs, key=costs.__getitem__, default=indices[0])


def _has_steps(part: WorkflowPart) -> bool:
    return any(node.semantics.purpose is not None for node in iter_nodes((part,)))


def _changes_product(part: WorkflowPart) -> bool:
    return any(node.semantics.changes_product for node in iter_nodes((part,)))
