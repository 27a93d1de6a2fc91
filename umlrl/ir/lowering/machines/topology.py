"""Query the structure of a state machine: vertex nesting and transition segments."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Region, StateMachine, Transition, Vertex
from umlrl.ir.model.naming import make_unique_name

type VertexPath = dict[Region, Vertex]
"""Maps each region that contains a vertex, outermost first, to its ancestor in that region."""

HISTORY_KINDS = ("shallowHistory", "deepHistory")
JUNCTION_KINDS = ("junction", "entryPoint", "exitPoint")
"""The pseudostates whose guards are evaluated before a compound transition starts."""
BRANCH_KINDS = ("choice", "junction")


@dataclass(frozen=True, eq=False)
class TransitionSegment:
    """A segment of a compound transition: `main`, with a join before it and a fork after it."""

    sources: tuple[Vertex, ...]
    targets: tuple[Vertex, ...]
    transitions: tuple[Transition, ...]
    main: Transition

    @property
    def name(self) -> str:
        """The stem for the names of generated local variables."""
        return f"{self.main.source.name}_to_{self.main.target.name}"

    @property
    def guards(self) -> list[Expression]:
        """The guard expressions of `transitions`."""
        return [transition.guard.expression for transition in self.transitions if transition.guard]

    @property
    def is_completion(self) -> bool:
        """Whether the completion event of its source state triggers it."""
        return self.sources[0].is_state and not self.main.triggers

    @property
    def has_change_trigger(self) -> bool:
        """Whether a change event triggers it."""
        return self.sources[0].is_state and any(
            trigger.kind == "change" for trigger in self.main.triggers
        )

    def is_triggered_by(self, name: str) -> bool:
        """Return whether a call of the operation `name` triggers this segment."""
        return any(
            trigger.operation and trigger.operation.name == name for trigger in self.main.triggers
        )


@memoize_on_element
def get_vertex_path(vertex: Vertex) -> VertexPath:
    """Return the path from the machine's top region to `vertex`."""
    parent = vertex.region.parent
    return {**(get_vertex_path(parent) if parent else {}), vertex.region: vertex}


def merge_paths(paths: Iterable[VertexPath]) -> VertexPath:
    """Return the union of `paths`. Where they differ in a region, the last one wins."""
    return {region: vertex for path in paths for region, vertex in path.items()}


def get_point_owner(vertex: Vertex, kind: str) -> Vertex | None:
    """Return the composite state that owns `vertex`, if that is a connection point of `kind`."""
    return vertex.region.parent if vertex.kind == kind else None


def get_outer_path(vertex: Vertex, kind: str) -> VertexPath:
    """Return the path of `vertex`. A connection point of `kind` replaces its owner in it."""
    state = get_point_owner(vertex, kind)
    return {**get_vertex_path(state), state.region: vertex} if state else get_vertex_path(vertex)


def find_containing_region(state: Vertex, vertex: Vertex) -> Region | None:
    """Return the region of `state` that contains `vertex` at any depth, if there is one."""
    return next((region for region in state.regions if region in get_vertex_path(vertex)), None)


def is_ancestor(state: Vertex, vertex: Vertex) -> bool:
    """Return whether `state` contains `vertex` at any depth."""
    return find_containing_region(state, vertex) is not None


def can_be_active_together(one: Vertex, other: Vertex) -> bool:
    """Return whether some state configuration contains both states."""
    other_path = get_vertex_path(other)
    return all(
        other_path.get(region, vertex) is vertex for region, vertex in get_vertex_path(one).items()
    )


def are_orthogonal(vertices: Sequence[Vertex]) -> bool:
    """Return whether `vertices` are in pairwise orthogonal regions."""
    return all(
        can_be_active_together(one, other)
        and one is not other
        and not is_ancestor(one, other)
        and not is_ancestor(other, one)
        for one, other in combinations(vertices, 2)
    )


def find_least_common_ancestor(paths: Sequence[VertexPath]) -> Region | None:
    """Return the innermost region that is on all `paths`, if there is one."""
    common = (region for region in reversed(paths[0]) if all(region in path for path in paths))
    return next(common, None)


def get_orthogonal_regions(region: Region) -> list[Region]:
    """Return `region` and the other regions of its state or machine."""
    return region.parent.regions if region.parent else region.machine.regions


def get_states(region: Region) -> list[Vertex]:
    """Return the states and final states directly in `region`."""
    return [vertex for vertex in region.vertices if vertex.is_state]


def get_final_states(region: Region) -> list[Vertex]:
    """Return the final states directly in `region`."""
    return [vertex for vertex in region.vertices if vertex.kind == "final"]


def make_vertex_name(prefix: str, vertex: Vertex, used_names: Container[str]) -> str:
    """Return `prefix` and the name of `vertex` in camel case, made unique among `used_names`."""
    return make_unique_name(f"{prefix}{vertex.name[:1].upper()}{vertex.name[1:]}", used_names)


def get_initial_pseudostate(region: Region) -> Vertex | None:
    """Return the first initial pseudostate of `region`, if it has one."""
    return next((vertex for vertex in region.vertices if vertex.kind == "initial"), None)


def is_terminating_vertex(vertex: Vertex) -> bool:
    """Return whether reaching `vertex` terminates the machine."""
    return vertex.kind == "terminate" or (vertex.kind == "exitPoint" and not vertex.region.parent)


@memoize_on_element
def is_protocol(machine: StateMachine) -> bool:
    """Return whether `machine` is a flat protocol machine, the kind that USE supports."""
    has_only_states = all(
        vertex.is_state or vertex.kind == "initial" for vertex in machine.iter_vertices()
    )
    return machine.protocol and has_only_states and machine.is_flat


@memoize_on_element
def is_concurrent(machine: StateMachine) -> bool:
    """Return whether the machine has orthogonal regions."""
    return any(len(get_orthogonal_regions(region)) > 1 for region in machine.iter_regions())


@memoize_on_element
def index_outgoing(machine: StateMachine) -> dict[Vertex, list[Transition]]:
    """Map each vertex of `machine` to its outgoing transitions."""
    index = defaultdict(list)
    for transition in machine.transitions:
        index[transition.source].append(transition)
    return index


@memoize_on_element
def index_incoming(machine: StateMachine) -> dict[Vertex, list[Transition]]:
    """Map each vertex of `machine` to its incoming transitions."""
    index = defaultdict(list)
    for transition in machine.transitions:
        index[transition.target].append(transition)
    return index


@memoize_on_element
def _is_joining_exit_point(vertex: Vertex) -> bool:
    """Return whether `vertex` is an exit point that joins completions of orthogonal regions."""
    incoming = index_incoming(vertex.region.machine)[vertex]
    return (
        vertex.kind == "exitPoint"
        and len(incoming) > 1
        and all(transition.source.is_state and not transition.triggers for transition in incoming)
        and are_orthogonal([transition.source for transition in incoming])
    )


@memoize_on_element
def get_segments(machine: StateMachine) -> list[TransitionSegment]:
    """Return the segments of `machine`, in the order of its transitions."""
    segments = []
    for main in machine.transitions:
        if main.source.kind == "fork" or main.target.kind == "join":
            continue
        before, sources = [main], [main.source]
        if main.source.kind == "join":
            incoming = index_incoming(machine)[main.source]
            before, sources = [*incoming, main], [transition.source for transition in incoming]
        elif _is_joining_exit_point(main.target):
            before = index_incoming(machine)[main.target]
            sources = [transition.source for transition in before] if main is before[0] else []
        after = index_outgoing(machine)[main.target] if main.target.kind == "fork" else []
        targets = [transition.target for transition in after] or [main.target]
        if sources:
            segments.append(
                TransitionSegment(tuple(sources), tuple(targets), (*before, *after), main)
            )
    return segments


@memoize_on_element
def index_segments(machine: StateMachine) -> dict[Vertex, list[TransitionSegment]]:
    """Map each vertex of `machine` to the segments that leave it."""
    index = defaultdict(list)
    for segment in get_segments(machine):
        for source in segment.sources:
            index[source].append(segment)
    return index


def get_pseudostate_targets(vertex: Vertex) -> list[Vertex]:
    """Return the vertices that can directly follow `vertex`; none if it is a state."""
    if vertex.is_state:
        return []
    return [*segment.targets for segment in index_segments(vertex.region.machine)[vertex]]


def build_pseudostate_graph(
    machine: StateMachine, kinds: Container[str]
) -> dict[Vertex, list[Vertex]]:
    """Map each pseudostate of `machine` with one of `kinds` to the vertices that follow it."""
    pseudostates = (vertex for vertex in machine.iter_vertices() if vertex.kind in kinds)
    return {vertex: get_pseudostate_targets(vertex) for vertex in pseudostates}


def group_outgoing_segments(vertex: Vertex) -> dict[Region, list[TransitionSegment]]:
    """Group the segments from the pseudostate `vertex` by region. One of each group is taken.

    Only an entry point can have several groups: one for each region that it enters.
    """
    state = get_point_owner(vertex, "entryPoint")
    groups: dict[Region, list[TransitionSegment]] = {}
    for segment in index_segments(vertex.region.machine)[vertex]:
        region = find_containing_region(state, segment.targets[0]) if state else None
        groups.setdefault(region or vertex.region, []).append(segment)
    return groups
