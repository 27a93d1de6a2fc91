"""A memoized fold over trees, so that querying every subtree takes linear time in total."""

from collections.abc import Callable, Hashable, Iterable

from umlrl.ir.model.trees import Node


class SubtreeCache[T: Hashable]:
    """A function from a tree to the union of `get_items(node)` over all its nodes."""

    def __init__(self, get_items: Callable[[Node], Iterable[T]]) -> None:
        self._get_items = get_items
        self._cache: dict[Node, frozenset[T]] = {}

    def __call__(self, tree: Node) -> frozenset[T]:
        results = self._cache
        if tree not in results:
            for node in reversed([node for node in tree.walk() if node not in results]):
                children = (results[child] for child in node.iter_children())
                results[node] = frozenset(self._get_items(node)).union(*children)
        return results[tree]
