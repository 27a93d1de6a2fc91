"""Check the well-formedness rules without which a state machine has no defined behavior."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.machines.topology import (
    HISTORY_KINDS,
    JUNCTION_KINDS,
    TransitionSegment,
    are_orthogonal,
    build_pseudostate_graph,
    find_containing_region,
    find_least_common_ancestor,
    get_final_states,
    get_initial_pseudostate,
    get_orthogonal_regions,
    get_outer_path,
    get_point_owner,
    get_pseudostate_targets,
    get_segments,
    get_states,
    get_vertex_path,
    group_outgoing_segments,
    index_incoming,
    index_outgoing,
    is_protocol,
    is_terminating_vertex,
    merge_paths,
)
from umlrl.ir.model.elements import Element
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import Region, StateMachine, Transition, Vertex

MAX_STATE_DEPTH = 24

type MachineViolation = tuple[Element, str, str]
"""The offending element, the message and the hint."""


def check_machine(machine: StateMachine, diagnostics: Diagnostics) -> None:
    """Report the well-formedness errors of `machine`, and completions that can never occur."""
    for element, message, hint in find_machine_violations(machine):
        is_only_region = isinstance(element, Region) and machine.is_flat
        location = machine.location if is_only_region else element.location
        diagnostics.add_error(location, f"in state machine {machine.name}, {message}", hint)
    for transition in [] if is_protocol(machine) else machine.transitions:
        regions = filter(get_states, transition.source.regions)
        incomplete = (region for region in regions if not get_final_states(region))
        if not transition.triggers and (region := next(incomplete, None)):
            message = f"transition {transition} never fires: region `{region}` never completes"
            diagnostics.add_warning(transition.location, message, "Add a final state or a trigger.")


def find_too_deep_vertex(machine: StateMachine) -> Vertex | None:
    """Return the first vertex that is nested deeper than `MAX_STATE_DEPTH`."""
    depths: dict[Vertex | None, int] = {None: 0}
    for vertex in machine.iter_vertices():
        depths[vertex] = depths[vertex.region.parent] + 1
        if depths[vertex] > MAX_STATE_DEPTH:
            return vertex
    return None


def find_junction_cycle(machine: StateMachine) -> Vertex | None:
    """Return a junction that leads back to itself through junctions only."""
    try:
        TopologicalSorter(build_pseudostate_graph(machine, JUNCTION_KINDS)).prepare()
    except CycleError as error:
        cycle: list[Vertex] = error.args[1]
        return cycle[0]
    return None


def find_machine_violations(machine: StateMachine) -> Iterator[MachineViolation]:
    """Yield each violation of a well-formedness rule in `machine`."""
    if nested := find_too_deep_vertex(machine):
        yield nested, f"states are nested more than {MAX_STATE_DEPTH} deep", ""
        return
    vertices = set(machine.iter_vertices())
    foreign = [edge for edge in machine.transitions if not {edge.source, edge.target} <= vertices]
    for transition in foreign:
        yield transition, f"transition {transition} has an end in another machine", ""
    if foreign:
        return
    for transition in machine.transitions:
        yield from _check_transition(transition, machine)
    for vertex in machine.iter_vertices():
        yield from _check_vertex(vertex, machine)
    for segment in get_segments(machine):
        yield from _check_segment(segment)
    yield from _check_initial_states(machine)
    if junction := find_junction_cycle(machine):
        yield junction, f"junction `{junction}` leads back to itself", "Make it a choice."


def _check_transition(transition: Transition, machine: StateMachine) -> Iterator[MachineViolation]:
    source, target = transition.source, transition.target
    subject = f"transition {transition}"
    is_guarded = transition.guard or transition.is_else
    if target.kind == "initial":
        yield transition, f"{subject} leads into an initial pseudostate", "Lead it to a state."
    if (source.kind == "final" and not is_protocol(machine)) or is_terminating_vertex(source):
        yield transition, f"{subject} starts where the machine has ended", "Start it at a state."
    if transition.triggers and not source.is_state and source.kind != "join":
        hint = "Put the trigger on a transition from a state."
        yield transition, f"{subject} has a trigger, but nothing waits at a pseudostate", hint
    if transition.triggers and target.kind == "join":
        hint = "Put it on the one out of the join."
        yield transition, f"{subject} into a join has a trigger", hint
    if is_guarded and source.kind in ("initial", "fork"):
        kind = "an initial pseudostate" if source.kind == "initial" else "a fork"
        yield transition, f"{subject} from {kind} has a guard", "Branch at a choice instead."
    if transition.kind == "internal" and source is not target:
        yield transition, f"{subject} is internal but has two different ends", "Make it external."
    if is_protocol(machine) and (transition.effect or source.exit or target.entry):
        hint = "Put it in the operation's body."
        yield transition, f"{subject} runs a behavior, which a protocol machine can't", hint


def _check_vertex(vertex: Vertex, machine: StateMachine) -> Iterator[MachineViolation]:
    outgoing, incoming = index_outgoing(machine)[vertex], index_incoming(machine)[vertex]
    subject = f"{vertex.kind} `{vertex}`"
    if vertex.kind == "initial":
        if vertex is not get_initial_pseudostate(vertex.region):
            yield vertex, f"`{vertex}` is a second initial pseudostate", "Keep one in each region."
        if len(outgoing) != 1:
            message = f"the initial pseudostate `{vertex}` has {len(outgoing)} outgoing transitions"
            yield vertex, message, "It needs exactly one."
    needs_outgoing = vertex.kind in ("choice", "junction", "fork", "join", "exitPoint")
    if needs_outgoing and incoming and not outgoing and not is_terminating_vertex(vertex):
        yield vertex, f"no transition leaves {subject}", "Lead one from it to a state."
    else_count = sum(transition.is_else and not transition.triggers for transition in outgoing)
    if else_count > 1 and vertex.kind != "entryPoint":
        yield vertex, f"{subject} has more than one `else` transition", "Keep one."
    if vertex.kind in ("fork", "join"):
        is_fork = vertex.kind == "fork"
        ends = [edge.target for edge in outgoing] if is_fork else [edge.source for edge in incoming]
        are_states = all(end.is_state or (is_fork and end.kind in HISTORY_KINDS) for end in ends)
        if not (are_states and are_orthogonal(ends)):
            verb = "lead to" if is_fork else "come from"
            message = (
                f"the transitions of {subject} must {verb} states in different regions of a state"
            )
            yield vertex, message, "For alternatives, use a choice or a junction."
    if vertex.kind in ("initial", *HISTORY_KINDS) or get_point_owner(vertex, "entryPoint"):
        yield from _check_region_entry(vertex)


def _check_region_entry(start: Vertex) -> Iterator[MachineViolation]:
    """Yield the paths from `start` that exit a region before its orthogonal ones are entered."""
    for entered, segments in group_outgoing_segments(start).items():
        enclosing = [*(get_vertex_path(entered.parent) if entered.parent else ()), entered]
        concurrent = [region for region in enclosing if len(get_orthogonal_regions(region)) > 1]
        shared = concurrent[-1] if concurrent else None
        targets = [*segment.targets for segment in segments]
        leaves_region = any(entered not in get_vertex_path(target) for target in targets)
        if start.kind in ("initial", *HISTORY_KINDS) and leaves_region:
            message = f"the transition from `{start}` leaves its region `{entered}`"
            yield start, message, "Lead it to a state of that region."
        elif shared and any(
            is_terminating_vertex(vertex) or shared not in get_outer_path(vertex, "exitPoint")
            for vertex in find_reachable(targets, get_pseudostate_targets)
        ):
            message = f"a path from `{start}` leaves region `{shared}` while it is being entered"
            yield start, message, "End it at a state of that region."


def _check_segment(segment: TransitionSegment) -> Iterator[MachineViolation]:
    target = segment.targets[0]
    source_paths = [get_outer_path(source, "exitPoint") for source in segment.sources]
    if find_least_common_ancestor([*source_paths, *map(get_vertex_path, segment.targets)]) is None:
        hint = "Put the regions inside one composite state."
        yield segment.main, f"transition {segment.main} crosses between the machine's regions", hint
    state = get_point_owner(target, "exitPoint")
    if state and not all(path.get(state.region) is state for path in source_paths):
        message = f"transition {segment.main} reaches an exit point of `{state}` from outside"
        yield segment.main, message, "Use an entry point."


def _check_initial_states(machine: StateMachine) -> Iterator[MachineViolation]:
    for region in dict.fromkeys(_iter_default_entered_regions(machine)):
        start = get_initial_pseudostate(region)
        if start is None and (states := get_states(region)):
            subject = "there is" if machine.is_flat else f"region `{region}` has"
            hint = (
                "Add an initial pseudostate with a transition to the first state, or write "
                f'initial = true under ["{machine.owner}::{states[0]}"] in the marks file.'
            )
            yield region, f"{subject} no initial state", hint
        for target in get_pseudostate_targets(start) if start else ():
            if target.region is region and _is_history_without_default(target):
                message = f"region `{region}` starts at its history, which is empty at first"
                yield target, message, f"Add a transition from `{target}` to the first state."


def _is_history_without_default(vertex: Vertex) -> bool:
    return vertex.kind in HISTORY_KINDS and not get_pseudostate_targets(vertex)


def _iter_default_entered_regions(machine: StateMachine) -> Iterator[Region]:
    yield from machine.regions
    for segment in get_segments(machine):
        if segment.main.kind == "internal":
            continue
        source, targets = segment.sources[0], segment.targets
        target_path = merge_paths(map(get_vertex_path, targets))
        scope = find_least_common_ancestor(list(map(get_vertex_path, segment.sources + targets)))
        if segment.main.kind == "local" or source.kind == "entryPoint":
            source_state = get_point_owner(source, "entryPoint") or source
            scope = find_containing_region(source_state, targets[0]) or scope
        for vertex in target_path.values():
            if scope in get_vertex_path(vertex) and not get_point_owner(targets[0], "exitPoint"):
                points = [end for end in targets if get_point_owner(end, "entryPoint") is vertex]
                explicit = group_outgoing_segments(points[0]) if points else target_path
                yield from (region for region in vertex.regions if region not in explicit)
        for target in targets:
            if _is_history_without_default(target):
                yield target.region
            if target.kind == "shallowHistory":
                yield from (*state.regions for state in get_states(target.region))
