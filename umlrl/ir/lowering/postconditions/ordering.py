"""Sort the steps of an effect by dependency, and nest them in their loops and branches."""

from collections.abc import Iterator, Mapping, Sequence

from umlrl.ir.lowering.postconditions.clauses import BranchScope, ClauseScope, LetScope, LoopScope
from umlrl.ir.lowering.postconditions.writes import EffectStep, FeatureSlot
from umlrl.ir.lowering.statement_builders import EMPTY_BLOCK, build_block, build_branch, is_empty
from umlrl.ir.lowering.variable_binding import are_equal_trees, collect_free_names
from umlrl.ir.model.graphs import find_cyclic_components
from umlrl.ir.model.metamodel import Association
from umlrl.ir.model.statements import Assign, Block, For, Statement


def sort_components[T](dependencies: Mapping[T, Sequence[T]]) -> Iterator[tuple[list[T], bool]]:
    """Yield `(component, is_cyclic)` for each strongly connected component, dependencies first.

    Ties are broken by the order of `dependencies`, so that statements keep their source order.
    """
    cycles = {node: cycle for cycle in find_cyclic_components(dependencies) for node in cycle}
    pending = {node: cycles.get(node, [node]) for node in dependencies}
    while pending:
        for component in pending.values():
            required = {dependency for node in component for dependency in dependencies[node]}
            if pending.keys().isdisjoint(required.difference(component)):
                break
        yield component, component[0] in cycles
        for node in component:
            del pending[node]


def build_nested_steps(steps: Sequence[EffectStep], depth: int = 0) -> Statement:
    """Return `steps` in order, merging the scopes below `depth` that adjacent steps can share."""
    groups: list[list[EffectStep]] = []
    for step in steps:
        if groups and _can_share_scope(groups[-1], step, depth):
            groups[-1].append(step)
        else:
            groups.append([step])
    return build_block(*(_build_group(group, depth) for group in groups))


def _can_share_scope(group: list[EffectStep], step: EffectStep, depth: int) -> bool:
    if depth >= min(len(step.context), len(group[0].context)):
        return False
    scope, group_scope = step.context[depth], group[0].context[depth]
    if isinstance(scope, BranchScope) and isinstance(group_scope, BranchScope):
        return scope.expression is group_scope.expression
    if scope is not group_scope:
        return False
    return not isinstance(scope, LoopScope) or all(
        _can_fuse_loops(earlier, step, scope) for earlier in group
    )


def _can_fuse_loops(earlier: EffectStep, later: EffectStep, loop: LoopScope) -> bool:
    """Return whether `later` is independent of what `earlier` writes in other iterations."""
    if earlier.target is None:
        return True
    if isinstance(earlier.target.feature, Association):
        accessed = [*later.reads, *([later.target] if later.target else [])]
        return all(slot.feature is not earlier.target.feature for slot in accessed)
    reads = later.find_aliasing_reads(earlier.target, earlier.context)
    return not reads or all(is_iteration_local(slot, loop) for slot in (earlier.target, *reads))


def is_iteration_local(slot: FeatureSlot, loop: LoopScope) -> bool:
    """Return whether `slot` is an attribute of the current element of `loop`."""
    return not slot.end and slot.source is not None and are_equal_trees(slot.source, loop.variable)


def _build_group(group: list[EffectStep], depth: int) -> Statement:
    if depth == len(group[0].context):
        return group[0].statement
    scope = group[0].context[depth]
    if isinstance(scope, BranchScope):
        then = [
            step
            for step in group
            if isinstance(branch := step.context[depth], BranchScope) and branch.is_then_branch
        ]
        otherwise = [step for step in group if step not in then]
        branches = (build_nested_steps(steps, depth + 1) for steps in (then, otherwise))
        return build_branch(scope.expression, *branches)
    return wrap_in_scope(scope, build_nested_steps(group, depth + 1))


def wrap_in_scope(scope: ClauseScope, body: Statement) -> Statement:
    """Return `body` inside the loop, `let` or branch that `scope` describes."""
    location = scope.expression.location
    if is_empty(body):
        return body
    if isinstance(scope, LoopScope):
        return For(scope.variable, scope.expression, body, location=location)
    if isinstance(scope, LetScope):
        inner = body if isinstance(body, Block) else Block((body,))
        if not any(
            scope.variable.name in names for names in map(collect_free_names, inner.statements)
        ):
            return body
        value = Assign(scope.variable, scope.expression, location=location)
        return build_block(value, *inner.statements, declared=[scope.variable, *inner.declared])
    branches = (body, EMPTY_BLOCK) if scope.is_then_branch else (EMPTY_BLOCK, body)
    return build_branch(scope.expression, *branches)
