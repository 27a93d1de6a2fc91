"""Find static pseudostates, whose guards are evaluated before a compound transition starts."""

from collections.abc import Iterable, Sequence

from umlrl.ir.lowering.machines.accesses import FeatureWrites
from umlrl.ir.lowering.machines.scopes import get_default_regions
from umlrl.ir.lowering.machines.topology import (
    JUNCTION_KINDS,
    TransitionSegment,
    get_initial_pseudostate,
    get_point_owner,
    group_outgoing_segments,
    index_segments,
)
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import Region, StateMachine, Vertex


def get_static_targets(segment: TransitionSegment) -> list[Vertex]:
    """Return the static pseudostates that `segment` reaches next, including by default entry."""
    return select_static(_get_next_vertices(segment))


def get_static_successors(vertex: Vertex) -> list[Vertex]:
    """Return the static pseudostates that directly follow the pseudostate `vertex`."""
    return select_static(_get_successors(vertex))


def get_static_entries(vertex: Vertex) -> list[Vertex]:
    """Return the static initial pseudostates of the regions that `vertex` enters by default."""
    return select_static(_get_initials(_get_entered_regions(vertex)))


def collect_static(vertices: Iterable[Vertex]) -> list[Vertex]:
    """Return `vertices` and the static pseudostates that they reach through static ones only."""
    return list(find_reachable(vertices, get_static_successors))


def select_static(vertices: Iterable[Vertex]) -> list[Vertex]:
    """Return the static pseudostates among `vertices`."""
    return [vertex for vertex in vertices if vertex in _find_static(vertex.region.machine)]


def has_else(segments: Sequence[TransitionSegment]) -> bool:
    """Return whether one of `segments` is an `else` branch without other guards."""
    return any(
        segment.main.is_else and not any(transition.guard for transition in segment.transitions)
        for segment in segments
    )


def has_default_branch(segments: Sequence[TransitionSegment]) -> bool:
    """Return whether one of `segments` is unguarded or an `else` branch."""
    return has_else(segments) or any(map(_is_unguarded, segments))


def _is_unguarded(segment: TransitionSegment) -> bool:
    return not any(transition.guard or transition.is_else for transition in segment.transitions)


def is_exhaustive(segments: Sequence[TransitionSegment]) -> bool:
    """Return whether one of `segments` is always enabled."""
    direct = [segment for segment in segments if not get_static_targets(segment)]
    return any(map(_is_unguarded, direct)) or (has_else(segments) and len(direct) == len(segments))


@memoize_on_element
def _find_static(machine: StateMachine) -> set[Vertex]:
    """Return the junctions, the stable choices, and the initial pseudostates before them."""
    vertices = list(machine.iter_vertices())
    static = {vertex for vertex in vertices if vertex.kind in JUNCTION_KINDS}
    branches = static.union(filter(_is_stable_choice, vertices))
    candidates = branches | {vertex for vertex in vertices if vertex.kind == "initial"}

    def get_candidates(vertex: Vertex) -> list[Vertex]:
        return [successor for successor in _get_successors(vertex) if successor in candidates]

    for vertex in candidates - static if branches else ():
        reachable = find_reachable(get_candidates(vertex), get_candidates)
        # A lookahead around a loop would not terminate.
        if vertex not in reachable and not branches.isdisjoint([vertex, *reachable]):
            static.add(vertex)
    return static


def _is_stable_choice(vertex: Vertex) -> bool:
    """Return whether `vertex` is a choice that may block, and whose guards no step can change.

    It behaves as a junction does, so the transition that leads to it can wait at its source.
    """
    machine = vertex.region.machine
    if vertex.kind != "choice" or has_default_branch(segments := index_segments(machine)[vertex]):
        return False
    guards = (guard for segment in segments for guard in segment.guards)
    return not _collect_writes(machine).find_written_dependencies(guards)


@memoize_on_element
def _collect_writes(machine: StateMachine) -> FeatureWrites:
    writes = FeatureWrites()
    writes.add_machine(machine)
    for operation in machine.get_trigger_operations().values():
        writes.add_operation(operation)
    return writes


def _get_next_vertices(segment: TransitionSegment) -> list[Vertex]:
    return [*segment.targets, *_get_initials(get_default_regions(segment))]


def _get_successors(vertex: Vertex) -> list[Vertex]:
    segments = index_segments(vertex.region.machine)[vertex]
    targets = [target for segment in segments for target in _get_next_vertices(segment)]
    return [*targets, *_get_initials(_get_entered_regions(vertex))]


def _get_entered_regions(vertex: Vertex) -> list[Region]:
    if state := get_point_owner(vertex, "entryPoint"):
        return [region for region in state.regions if region not in group_outgoing_segments(vertex)]
    return vertex.regions


def _get_initials(regions: Iterable[Region]) -> list[Vertex]:
    return [vertex for region in regions if (vertex := get_initial_pseudostate(region))]
