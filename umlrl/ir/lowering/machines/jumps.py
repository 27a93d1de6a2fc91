"""Convert jumps between vertices to structured control flow, without duplicating shared code."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from umlrl.ir.lowering.expression_builders import build_or
from umlrl.ir.lowering.statement_builders import (
    EMPTY_BLOCK,
    LocalFrame,
    build_assign,
    build_block,
    build_branch,
)
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import StateMachine, Vertex
from umlrl.ir.model.statements import Block, Branch, Statement
from umlrl.ir.model.types import BOOLEAN

_MAX_INLINED_NODE_COUNT = 30
_MAX_INLINING_DEPTH = 12

type DecisionPoint = Vertex | StateMachine
"""When guards are evaluated: on arrival at a pseudostate, or at the start of the machine's step."""

type JumpTarget = tuple[Vertex, DecisionPoint | None]


@dataclass(frozen=True, eq=False)
class VertexJump(Statement):
    """A tail jump to `vertex`. It exists only until `resolve_jumps` replaces it."""

    vertex: Vertex
    decided_at: DecisionPoint | None = None
    """When the guards at `vertex` were evaluated; None if they are evaluated on arrival."""


def _collect_targets(statement: Statement) -> list[JumpTarget]:
    return [
        (node.vertex, node.decided_at) for node in statement.walk() if isinstance(node, VertexJump)
    ]


def resolve_jumps(
    start: Statement,
    build_vertex: Callable[[Vertex, DecisionPoint | None], Statement],
    frame: LocalFrame,
) -> Statement:
    """Return `start` with each jump replaced by the code that `build_vertex` returns.

    Code is inlined unless it is large and either shared or deeply nested. Then it is emitted
    once, after `start`, guarded by a flag that is declared in `frame`.
    """
    bodies: dict[JumpTarget, Statement] = {}
    successors: dict[JumpTarget, list[JumpTarget]] = {}

    def visit_target(target: JumpTarget) -> list[JumpTarget]:
        bodies[target] = build_vertex(*target)
        successors[target] = _collect_targets(bodies[target])
        return successors[target]

    targets = list(find_reachable(_collect_targets(start), visit_target))
    use_counts = Counter(chain(_collect_targets(start), *successors.values()))
    try:
        reversed_graph = {target: successors[target][::-1] for target in targets[::-1]}
        targets, is_cyclic = [*TopologicalSorter(reversed_graph).static_order()][::-1], False
    except CycleError:
        is_cyclic = True
    flags, depths = {}, Counter[JumpTarget]()
    for target in targets:
        vertex = target[0]
        is_large = successors[target] or len([*bodies[target].walk()]) > _MAX_INLINED_NODE_COUNT
        if is_large and (use_counts[target] > 1 or depths[target] > _MAX_INLINING_DEPTH):
            flags[target] = frame.declare_variable(f"at_{vertex.name}", BOOLEAN, vertex.location)
            depths[target] = 0
        for successor in successors[target]:
            depths[successor] = depths[target] + 1

    def replace_jumps(statement: Statement) -> Statement:
        match statement:
            case VertexJump(vertex, decided_at):
                if flag := flags.get((vertex, decided_at)):
                    return build_assign(flag, True)
                return replace_jumps(bodies[vertex, decided_at])
            case Block(statements, declared):
                return build_block(*map(replace_jumps, statements), declared=declared)
            case Branch(condition, then, otherwise) if _collect_targets(statement):
                return build_branch(condition, replace_jumps(then), replace_jumps(otherwise))
        return statement

    guarded = []
    for target, flag in flags.items():
        reset = build_assign(flag, False) if is_cyclic else EMPTY_BLOCK
        guarded.append(build_branch(flag, build_block(reset, replace_jumps(bodies[target]))))
    shared = build_block(*guarded)
    if is_cyclic:
        vertex = next(iter(flags))[0]
        message = f"a transition of {vertex.region.machine.name} never gets past `{vertex.name}`"
        shared = frame.build_bounded_loop(
            build_or(flags.values()), shared, message, vertex.location
        )
    resets = (build_assign(flag, False) for flag in flags.values())
    return build_block(*resets, replace_jumps(start), shared)
