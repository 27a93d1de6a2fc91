"""Insert wait states before the branches that cannot be decided within one step."""

from collections.abc import Iterator
from itertools import count

from umlrl.ir.lowering.machines.accesses import FeatureWrites
from umlrl.ir.lowering.machines.compound_transitions import CompoundTransitionBuilder
from umlrl.ir.lowering.machines.guards import MachineContext
from umlrl.ir.lowering.machines.static_branches import has_default_branch
from umlrl.ir.lowering.machines.topology import (
    BRANCH_KINDS,
    build_pseudostate_graph,
    get_pseudostate_targets,
    group_outgoing_segments,
    index_outgoing,
    make_vertex_name,
)
from umlrl.ir.lowering.memoization import clear_memoized
from umlrl.ir.lowering.statement_builders import LocalFrame
from umlrl.ir.model.graphs import find_cyclic_components, find_reachable
from umlrl.ir.model.metamodel import StateMachine, Transition, Vertex


def insert_wait_states(machine: StateMachine) -> None:
    """Insert wait states into `machine`, which must be type-checked and well-formed."""
    transitions = [*_find_undecided_starts(machine), *_find_polling_loops(machine)]
    wait_states: dict[Vertex, Vertex] = {}
    for transition in transitions:
        target = transition.target
        if target.kind in BRANCH_KINDS:
            if target not in wait_states:
                wait_states[target] = _add_state_before(target)
            transition.target = wait_states[target]
    for element in (machine, *machine.iter_vertices()):
        clear_memoized(element)


def _add_state_before(branch: Vertex) -> Vertex:
    region, location = branch.region, branch.location
    name = make_vertex_name("at", branch, {vertex.name for vertex in region.vertices})
    state = region.add_state(name, location)
    region.machine.transitions.append(Transition("", state, branch, location=location))
    return state


def _find_undecided_starts(machine: StateMachine) -> Iterator[Transition]:
    """Yield the transitions to the first branches at which creation would block or be random.

    The instance is created once, before any input is sampled, so each episode must decide these.
    """
    context = MachineContext(machine.owner, machine)
    builder = CompoundTransitionBuilder(context, LocalFrame(), inline_guards=True)
    builder.build_initial_transitions()
    for source in builder.visited:
        if source.is_state or source.kind in BRANCH_KINDS:
            continue
        for transition in index_outgoing(machine)[source]:
            if any(
                context.find_overlaps(segments) or not has_default_branch(segments)
                for vertex in find_reachable([transition.target], get_pseudostate_targets)
                if vertex.kind in BRANCH_KINDS
                for segments in group_outgoing_segments(vertex).values()
            ):
                yield transition


def _find_polling_loops(machine: StateMachine) -> Iterator[Transition]:
    """Yield the back edges of loops of choices whose effects do not change their guards."""
    for component in find_cyclic_components(build_pseudostate_graph(machine, BRANCH_KINDS)):
        rank = dict(zip(component, count()))
        outgoing = [edge for vertex in component for edge in index_outgoing(machine)[vertex]]
        inner_edges = [edge for edge in outgoing if edge.target in rank]
        writes = FeatureWrites()
        for effect in (edge.effect for edge in inner_edges if edge.effect):
            writes.add_statement(effect.statement)
        guards = (edge.guard.expression for edge in outgoing if edge.guard)
        if not writes.find_written_dependencies(guards):
            yield from (edge for edge in inner_edges if rank[edge.target] <= rank[edge.source])
