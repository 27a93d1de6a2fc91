"""Define the base classes of expression and statement trees, with traversal and rewriting."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from umlrl.ir.diagnostics import UNKNOWN_LOCATION, SourceLocation
from umlrl.ir.model.types import Type


@dataclass(frozen=True, eq=False)
class Node:
    """Represent an immutable tree node. Nodes compare by identity."""

    _: KW_ONLY
    location: SourceLocation = field(default=UNKNOWN_LOCATION, repr=False)

    def iter_children(self) -> Iterator[Node]:
        """Yield the direct children, including the variables that this node binds."""
        return iter(_collect_nodes(vars(self).values(), []))

    def walk(self) -> Iterator[Node]:
        """Yield this node and all its descendants in preorder."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += _collect_nodes(vars(node).values(), [])[::-1]

    def map_children(self, transform: Callable[[Any], Node]) -> Self:
        """Return a copy of this node with each child replaced by `transform(child)`."""
        copy = object.__new__(type(self))  # `dataclasses.replace` takes three times as long.
        vars(copy).update(
            {name: _map_nodes(value, transform) for name, value in vars(self).items()}
        )
        return copy


@dataclass(frozen=True, eq=False)
class Expression(Node):
    """Represent an expression with its static `type`. The subclasses are in `expressions`."""

    _: KW_ONLY
    type: Type


@dataclass(frozen=True, eq=False)
class Statement(Node):
    """Represent a statement. The subclasses are in `statements`."""


def _collect_nodes(values: Iterable[object], nodes: list[Node]) -> list[Node]:
    for value in values:
        if isinstance(value, Node):
            nodes.append(value)
        elif type(value) is tuple:
            _collect_nodes(value, nodes)
    return nodes


def _map_nodes(value: object, transform: Callable[[Any], Node]) -> Any:
    if isinstance(value, Node):
        return transform(value)
    return tuple(_map_nodes(item, transform) for item in value) if type(value) is tuple else value
