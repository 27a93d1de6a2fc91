"""Build a protocol state machine from the syntax tree of a USE file."""

from umlrl.frontend.readers.notations.parsed_file import ParsedFile
from umlrl.frontend.syntax.tree import SyntaxNode
from umlrl.frontend.typecheck.signatures import is_unresolved
from umlrl.ir.model.metamodel import Class, Region, StateMachine, Transition, Trigger, Vertex
from umlrl.runtime.storage.errors import suggest_name


def build_protocol_machine(owner: Class, node: SyntaxNode, file: ParsedFile) -> StateMachine:
    """Return the machine that `node` declares. Its well-formedness is checked by a shared step."""
    name, *members = node.children
    location = file.source.get_location(name)
    machine = StateMachine(name.value, owner, protocol=True, location=location)
    machine.regions.append(region := Region(name.value, machine, location=machine.location))
    vertices: dict[str, Vertex] = {}
    for member in members:
        if member.kind == "state":
            vertex = _build_vertex(region, member, file)
            if vertices.setdefault(vertex.name, vertex) is not vertex:
                file.diagnostics.add_error(vertex.location, f"`{vertex}` is declared twice")
    for member in members:
        if member.kind == "transition":
            machine.transitions.append(_build_transition(region, vertices, member, file))
    region.vertices += vertices.values()
    return machine


def _build_vertex(region: Region, node: SyntaxNode, file: ParsedFile) -> Vertex:
    name, kind, invariant = node.children
    vertex = Vertex(name.value, region, location=file.source.get_location(name))
    vertex.invariant = invariant and file.source.make_ocl(invariant)
    if kind:
        vertex.kind = "initial" if kind.value.lower().startswith("i") else "final"
        if kind.value != vertex.kind:
            hint = suggest_name(kind.value, [vertex.kind]) or "Write `initial`, `final` or nothing."
            file.report_error(kind, f"there is no kind of state `{kind.value}`", hint)
    return vertex


def _build_transition(
    region: Region, vertices: dict[str, Vertex], node: SyntaxNode, file: ParsedFile
) -> Transition:
    *ends, label = node.children
    for end in ends:
        if (name := end.value) not in vertices:
            file.report_error(end, f"there is no state `{name}`", suggest_name(name, vertices))
            vertices[name] = Vertex(name, region)
    source, target = (vertices[end.value] for end in ends)
    transition = Transition("", source, target, location=file.source.get_location(node))
    if label is None:
        return transition
    guard, event, postcondition = label.children
    if source.kind == "initial":
        if guard or event.children:
            message = "the transition from the initial state can have no guard and no operation"
            file.report_error(node, message, "Write `{ create }` or nothing.")
    elif not event.children:
        file.report_error(event, "only the transition from the initial state is `create`")
    elif trigger := _build_call_trigger(region.machine.owner, event.children[0], file):
        transition.triggers.append(trigger)
        transition.guard = guard and file.source.make_ocl(guard)
        transition.postcondition = postcondition and file.source.make_ocl(postcondition)
    return transition


def _build_call_trigger(owner: Class, node: SyntaxNode, file: ParsedFile) -> Trigger | None:
    name, operations = node.value, owner.get_all_operations()
    if name in operations:
        return Trigger(name, "call", operations[name], location=file.source.get_location(node))
    if not is_unresolved(owner):
        hint = suggest_name(name, operations)
        file.report_error(node, f"{owner} has no operation `{name}`", hint)
    return None
