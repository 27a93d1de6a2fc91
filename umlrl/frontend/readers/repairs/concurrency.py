"""Repair the forks, joins and transitions that are inconsistent with their regions."""

from collections import defaultdict

from umlrl.frontend.readers.repairs.editor import (
    MachineEditor,
    get_ancestor_in_region,
    has_trigger_or_guard,
    move_vertex,
)
from umlrl.ir.lowering.machines.topology import (
    HISTORY_KINDS,
    are_orthogonal,
    find_least_common_ancestor,
    get_vertex_path,
)
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import Region, Vertex


def wrap_crossed_regions(editor: MachineEditor) -> None:
    """Put the top regions into one composite state if a transition crosses between them."""
    for transition in editor.machine.transitions:
        if not _find_common_region([transition.source, transition.target]):
            state, label = editor.wrap_top_regions("Active"), editor.get_label(transition)
            message = f"`{label}` crosses top regions, so a new `{state}` holds them"
            editor.add_assumption(transition, message)
            editor.add_initial_transition(state.region, state)
            return


def repair_forks_and_joins(editor: MachineEditor) -> None:
    """Make each fork and join connect orthogonal states, or else convert it to a junction."""
    # Forks and joins have the same notation, so modelers use one for the other.
    for join in editor.list_vertices("join"):
        _split_forking_join(editor, join)
    for fork in editor.list_vertices("fork"):
        targets = editor.list_targets(fork)
        if not (all(map(_can_end_fork_branch, targets)) and are_orthogonal(targets)):
            _repair_fork(editor, fork)
            editor.clear_caches()
    for fork in editor.list_vertices("fork"):
        sources = editor.list_sources(fork)
        if len(sources) > 1 and len(editor.get_outgoing(fork)) == 1 and are_orthogonal(sources):
            message = f"the fork `{editor.get_label(fork)}` merges regions, as a join"
            editor.add_assumption(fork, message)
            fork.kind = "join"
    for join in editor.list_vertices("join"):
        sources = editor.list_sources(join)
        if not (all(source.is_state for source in sources) and are_orthogonal(sources)):
            _repair_join(editor, join)
            editor.clear_caches()


def _find_common_region(vertices: list[Vertex]) -> Region | None:
    return find_least_common_ancestor([get_vertex_path(vertex) for vertex in vertices])


def _can_end_fork_branch(vertex: Vertex) -> bool:
    return vertex.is_state or vertex.kind in HISTORY_KINDS


def _split_forking_join(editor: MachineEditor, join: Vertex) -> None:
    outgoing, label = editor.get_outgoing(join), editor.get_label(join)
    if len(outgoing) < 2 or any(map(has_trigger_or_guard, outgoing)):
        return
    editor.add_assumption(join, f"several transitions leave the join `{label}`, as a fork")
    if len(editor.get_incoming(join)) < 2:
        join.kind = "fork"
    else:
        fork = editor.add_vertex(join.region, "fork", "", join)
        for transition in outgoing:
            transition.source = fork
        editor.add_transition(join, fork)
    editor.clear_caches()


def _repair_fork(editor: MachineEditor, fork: Vertex) -> None:
    outgoing, label = editor.get_outgoing(fork), editor.get_label(fork)
    region = _find_common_region(editor.list_targets(fork))
    if region is None or len(outgoing) == 1:
        _convert_to_junction(editor, fork)
        return
    for transition in outgoing:
        if not _can_end_fork_branch(target := transition.target):
            container = fork.region if target.kind in ("join", "entryPoint") else target.region
            editor.insert_state(transition, container, "Branch")
    editor.clear_caches()
    if are_orthogonal(targets := editor.list_targets(fork)):
        message = f"each branch of `{label}` starts in a state, which is added if absent"
        editor.add_assumption(fork, message)
        return
    heads = [head for target in targets if (head := get_ancestor_in_region(target, region))]
    if len({head for head in heads if head.is_state}) < len(targets):
        _convert_to_junction(editor, fork)
        return
    branches = _find_branches(editor, fork, region, heads)
    state = editor.add_vertex(region, "state", "Parallel", fork)
    names = ", ".join(f"`{editor.get_label(head)}`" for head in branches)
    message = f"the branches of `{label}` ({names}) are regions of a new `{state}`"
    editor.add_assumption(fork, message)
    for head, members in branches.items():
        branch = Region(head.name, editor.machine, state, location=head.location)
        state.regions.append(branch)
        for vertex in members:
            move_vertex(vertex, branch)
        editor.add_initial_transition(branch, head)


def _find_branches(
    editor: MachineEditor, fork: Vertex, region: Region, heads: list[Vertex]
) -> dict[Vertex, list[Vertex]]:
    """Map each of `heads` to the vertices of `region` that can be reached only through it."""
    # None represents everything outside `region`.
    successors: dict[Vertex | None, list[Vertex | None]] = defaultdict(list)
    for transition in editor.machine.transitions:
        source = get_ancestor_in_region(transition.source, region)
        successors[source].append(get_ancestor_in_region(transition.target, region))
    entry_kinds = ("initial", "entryPoint", "exitPoint", *HISTORY_KINDS)
    roots = [None, fork, *heads, *(root for root in region.vertices if root.kind in entry_kinds)]

    def list_dominated(head: Vertex) -> list[Vertex]:
        without_head = find_reachable(roots, lambda node: () if node is head else successors[node])
        dominated = find_reachable(successors[head], successors.__getitem__).keys() - without_head
        return [vertex for vertex in region.vertices if vertex is head or vertex in dominated]

    return {head: list_dominated(head) for head in heads}


def _repair_join(editor: MachineEditor, join: Vertex) -> None:
    sources = editor.list_sources(join)
    if len(sources) == 1 or not are_orthogonal(sources):
        _convert_to_junction(editor, join)
        return
    message = f"each branch into `{editor.get_label(join)}` waits in a state, added if absent"
    editor.add_assumption(join, message)
    for transition in editor.get_incoming(join):
        if not transition.source.is_state:
            editor.insert_state(transition, transition.source.region, "BranchDone")


def _convert_to_junction(editor: MachineEditor, vertex: Vertex) -> None:
    cause = f"the branches of `{editor.get_label(vertex)}` cannot be active together"
    editor.add_assumption(vertex, f"{cause}, so they are alternatives")
    vertex.kind = "junction"
