"""Detect and remove `@pre`, which several kinds of expression can carry."""

from dataclasses import replace
from typing import Any

from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.trees import Node


def is_at_pre(node: Node) -> bool:
    """Return whether `node` itself reads the pre-state."""
    return getattr(node, "at_pre", False)


def strip_outer_at_pre(node: Expression) -> Expression:
    """Return `node` without its own `@pre`. Its operands keep theirs."""
    untyped: Any = node
    return replace(untyped, at_pre=False) if is_at_pre(node) else node


def strip_at_pre(node: Expression) -> Expression:
    """Return `node` without any `@pre`."""
    return strip_outer_at_pre(node.map_children(strip_at_pre))
