"""Compute the scope of a transition: the regions that it exits and enters."""

from dataclasses import dataclass
from typing import Literal

from umlrl.ir.lowering.machines.topology import (
    JUNCTION_KINDS,
    TransitionSegment,
    VertexPath,
    find_containing_region,
    find_least_common_ancestor,
    get_outer_path,
    get_point_owner,
    get_vertex_path,
    group_outgoing_segments,
    is_ancestor,
    merge_paths,
)
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.model.metamodel import Region, Vertex


@dataclass(frozen=True)
class TransitionScope:
    """The regions and paths that one transition segment affects."""

    kind: Literal["internal", "exitPoint", "restart", "regular"]
    """`restart` is a local transition to the border of a state that stays active."""
    regions: tuple[Region, ...]
    """The outermost exited regions. For `regular`, this is the least common ancestor."""
    source_path: VertexPath
    """The states that are known to be active at the source."""
    target_path: VertexPath
    """The vertices on the paths to the targets."""


def get_scope(segment: TransitionSegment) -> TransitionScope:
    """Return the scope of `segment`, taking local and internal transition kinds into account."""
    source, target = segment.sources[0], segment.targets[0]
    source_paths = [_get_source_path(vertex, target) for vertex in segment.sources]
    target_paths = [get_outer_path(vertex, "entryPoint") for vertex in segment.targets]
    source_path, target_path = merge_paths(source_paths), merge_paths(target_paths)
    if segment.main.kind == "internal" and source.is_state and source is target:
        return TransitionScope("internal", (), source_path, target_path)
    if state := get_point_owner(target, "exitPoint"):
        return TransitionScope("exitPoint", tuple(state.regions), source_path, target_path)
    region = find_least_common_ancestor([*source_paths, *target_paths])
    if segment.main.kind == "local" and source.is_state and len(segment.transitions) == 1:
        if target.regions and (source is target or is_ancestor(target, source)):
            return TransitionScope("restart", tuple(target.regions), source_path, target_path)
        region = find_containing_region(source, target) or region
        region = region if region in target_path else source.region
    assert region
    return TransitionScope("regular", (region,), source_path, target_path)


def _get_source_path(source: Vertex, target: Vertex) -> VertexPath:
    state = get_point_owner(source, "entryPoint")
    if state and (region := find_containing_region(state, target)):
        return {**get_vertex_path(state), region: source}
    return get_outer_path(source, "exitPoint")


def get_default_regions(segment: TransitionSegment) -> list[Region]:
    """Return the outermost regions that `segment` enters by their initial pseudostates."""
    scope = get_scope(segment)
    if scope.kind != "regular":
        return [*scope.regions] if scope.kind == "restart" else []
    path = scope.target_path
    entered = (vertex for vertex in path.values() if scope.regions[0] in get_vertex_path(vertex))
    return [region for vertex in entered for region in vertex.regions if region not in path]


def exits_state(segment: TransitionSegment, state: Vertex) -> bool:
    """Return whether taking `segment` exits the active `state`, whichever branch follows."""
    target = segment.targets[0]
    return (
        any(region in get_vertex_path(state) for region in get_scope(segment).regions)
        or state is get_point_owner(target, "exitPoint")
        or (target.kind in JUNCTION_KINDS and _always_exits(target, state))
    )


@memoize_on_element
def _always_exits(junction: Vertex, state: Vertex) -> bool:
    return any(
        all(exits_state(segment, state) for segment in segments)
        for segments in group_outgoing_segments(junction).values()
    )
