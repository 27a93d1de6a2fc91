"""Analyze free and bound variables, substitute without capture, and compare trees."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import cast

from umlrl.ir.model.expressions import Constant, Expression, Iterate, Let, Loop, Variable
from umlrl.ir.model.naming import make_unique_name
from umlrl.ir.model.statements import Block, For
from umlrl.ir.model.trees import Node


def get_bound_variables(node: Node) -> tuple[Variable, ...]:
    """Return the variables that `node` binds in its body."""
    match node:
        case Let() | For():
            return (node.variable,)
        case Loop():
            return node.variables
        case Iterate():
            return (*node.variables, node.accumulator)
        case Block():
            return node.declared
    return ()


def is_in_binder_scope(node: Node, child: Node) -> bool:
    """Return whether `child` is in the scope of the variables that its parent `node` binds."""
    return (
        isinstance(node, Block)
        or child is getattr(node, "body", None)
        or child in get_bound_variables(node)
    )


def collect_free_names(node: Node) -> set[str]:
    """Return the names of the free variables of `node`."""
    if isinstance(node, Variable):
        return {node.name}
    bound = {variable.name for variable in get_bound_variables(node)}
    names: set[str] = set()
    for child in node.iter_children():
        child_names = collect_free_names(child)
        names |= child_names - bound if is_in_binder_scope(node, child) else child_names
    return names


def substitute_variables[N: Node](node: N, values: Mapping[str, Expression]) -> N:
    """Return `node` with its free variables replaced by the expressions in `values`.

    A bound variable that would capture a free variable of a replacement is renamed.
    """
    if not values:
        return node
    if isinstance(node, Variable):
        return cast(N, values.get(node.name, node))
    inner = dict(values)
    if bound := get_bound_variables(node):
        capturable = {*collect_free_names(value) for value in values.values()}
        for variable in bound:
            inner.pop(variable.name, None)
            if variable.name in capturable:
                used_names = {use.name for use in node.walk() if isinstance(use, Variable)}
                name = make_unique_name(variable.name, capturable | used_names)
                inner[variable.name] = replace(variable, name=name)
                capturable.add(name)

    def substitute_child[C: Node](child: C) -> C:
        return substitute_variables(child, inner if is_in_binder_scope(node, child) else values)

    return node.map_children(substitute_child)


def are_equal_trees(one: Node, other: Node) -> bool:
    """Return whether two trees differ at most in locations and bound names."""
    return compute_tree_key(one) == compute_tree_key(other)


def compute_tree_key(
    node: Node, *, ignore_pre: bool = False, bound: tuple[str, ...] = ()
) -> Hashable:
    """Return a key that is equal for trees that differ only in locations and bound names.

    Args:
        node: The root of the tree.
        ignore_pre: Whether to ignore `@pre` and static types too.
        bound: The names that enclosing nodes bind, outermost first.
    """
    if isinstance(node, Variable):
        return bound[::-1].index(node.name) if node.name in bound else node.name
    if isinstance(node, Constant):
        return (type(node.value), node.value)
    inner_bound = (*bound, *(variable.name for variable in get_bound_variables(node)))

    def get_field_key(value: object) -> Hashable:
        if isinstance(value, Node):
            names = inner_bound if is_in_binder_scope(node, value) else bound
            return compute_tree_key(value, ignore_pre=ignore_pre, bound=names)
        return tuple(map(get_field_key, value)) if type(value) is tuple else value

    ignored = ("location", "type", "at_pre") if ignore_pre else ("location",)
    values = (value for name, value in vars(node).items() if name not in ignored)
    return (type(node), *map(get_field_key, values))
