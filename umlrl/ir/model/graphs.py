"""Compute reachability and cycles in directed graphs, such as inheritance and call graphs."""

from collections.abc import Callable, Iterable, Mapping, Sequence


def find_reachable[T](starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> dict[T, None]:
    """Return `starts` and all nodes reachable from them, as keys in a deterministic order."""
    visited = dict.fromkeys(starts)
    pending = list(visited)
    while pending:
        for node in successors(pending.pop()):
            if node not in visited:
                visited[node] = None
                pending.append(node)
    return visited


def find_cyclic_components[T](graph: Mapping[T, Sequence[T]]) -> list[list[T]]:
    """Return the strongly connected components that have a cycle, in the order of `graph`."""
    predecessors: dict[T, list[T]] = {node: [] for node in graph}
    for node, successors in graph.items():
        for successor in filter(graph.__contains__, successors):
            predecessors[successor].append(node)
    components, assigned = [], set[T]()
    for node in graph:
        if node not in assigned:
            descendants = find_reachable(graph[node], lambda vertex: graph.get(vertex, ()))
            if node in descendants:
                members = descendants.keys() & find_reachable([node], predecessors.__getitem__)
                components.append([vertex for vertex in graph if vertex in members])
                assigned |= members
    return components
