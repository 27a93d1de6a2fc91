"""List the assumptions under which a state machine runs where UML leaves it undefined."""

from collections.abc import Iterator, Sequence

from umlrl.ir.diagnostics import Assumption
from umlrl.ir.lowering.machines import selection
from umlrl.ir.lowering.machines.activities import DEFAULT_FINISH_PROBABILITY, has_default_duration
from umlrl.ir.lowering.machines.cycles import find_cycles
from umlrl.ir.lowering.machines.guards import MachineContext, find_overlapping_segments
from umlrl.ir.lowering.machines.topology import (
    TransitionSegment,
    get_orthogonal_regions,
    get_vertex_path,
    group_outgoing_segments,
)
from umlrl.ir.model.metamodel import StateMachine, Vertex
from umlrl.runtime.core.assumptions import AssumptionKind


def find_assumptions(machine: StateMachine) -> Iterator[Assumption]:
    """Yield the assumptions about the do-activities, conflicts and infinite cycles of `machine`."""
    context = MachineContext(machine.owner, machine)
    yield from _find_activity_assumptions(machine)
    yield from _find_conflict_assumptions(context)
    for loop in (cycle.infinite_loop for cycle in find_cycles(machine) if cycle.infinite_loop):
        names = " -> ".join(segment.sources[0].name for segment in (*loop, loop[0]))
        message = f"the cycle {names} of {context} may never end, so it advances once per tick"
        element = f"{_get_table_name(context, loop[0].sources[0])} cycle"
        yield Assumption(AssumptionKind.REPAIR, element, loop[0].main.location, message)


def _find_activity_assumptions(machine: StateMachine) -> Iterator[Assumption]:
    for state in machine.iter_vertices():
        if (operation := state.finish_operation) and has_default_duration(state):
            message = (
                f"the do-activity of `{state}` completes with probability "
                f"{DEFAULT_FINISH_PROBABILITY} per tick, as the event {operation.name}()"
            )
            tables = {str(operation): {"Event": {"probability": DEFAULT_FINISH_PROBABILITY}}}
            yield Assumption(
                AssumptionKind.ACTIVITY, str(operation), state.location, message, tables
            )


def _find_conflict_assumptions(context: MachineContext) -> Iterator[Assumption]:
    completions = selection.get_completion_groups(context)
    events = {
        f" on {name}()": selection.get_call_groups(context, name)
        for name in context.machine.get_trigger_operations()
    }
    events[" on a change"] = selection.get_change_groups(context)
    for event, groups in (events | {"": completions}).items():
        for group in groups:
            if segments := find_overlapping_segments(group.segments, group.conditions):
                yield _describe_conflict(context, segments, event)
    for event, groups in events.items():
        for one, other in selection.find_ties(groups):
            yield _describe_conflict(context, [*one.segments, *other.segments], event)
    for vertex in (vertex for vertex in context.machine.iter_vertices() if not vertex.is_state):
        for alternatives in group_outgoing_segments(vertex).values():
            if segments := context.find_overlaps(alternatives):
                yield _describe_conflict(context, segments, "")


def _describe_conflict(
    context: MachineContext, segments: Sequence[TransitionSegment], event: str
) -> Assumption:
    *others, last = (f"`{segment.main}`" for segment in segments)
    message = (
        f"transitions {', '.join(others)} and {last} of {context} may be enabled together"
        f"{event}, so the plant picks one uniformly"
    )
    element = _get_table_name(context, segments[0].sources[0]) + event
    return Assumption(AssumptionKind.NONDETERMINISM, element, segments[0].main.location, message)


def _get_table_name(context: MachineContext, vertex: Vertex) -> str:
    """Return the qualified name of `vertex`, with region names where state names are ambiguous."""
    names = []
    for region, ancestor in get_vertex_path(vertex).items():
        is_ambiguous = any(
            other is not ancestor and other.name == ancestor.name
            for sibling in get_orthogonal_regions(region)
            for other in sibling.vertices
        )
        names.append(f"{region.name}.{ancestor.name}" if is_ambiguous else ancestor.name)
    return f"{context}: {'.'.join(names)}"
