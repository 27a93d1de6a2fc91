"""Build UML nodes for Umbrello's state machines, which exist only as diagram widgets."""

import re

from umlrl.frontend.readers.formats.xmi.nodes import XmiNode, filter_metaclass

# The metaclass and pseudostate kind of each value of Umbrello's StateWidget::StateType.
_STATE_TYPES = {
    "0": ("Pseudostate", "initial"),
    "1": ("State", ""),
    "2": ("FinalState", ""),
    "3": ("Pseudostate", "fork"),
    "4": ("Pseudostate", "join"),
    "5": ("Pseudostate", "junction"),
    "6": ("Pseudostate", "deepHistory"),
    "7": ("Pseudostate", "shallowHistory"),
    "8": ("Pseudostate", "choice"),
}


def add_umbrello_machines(root: XmiNode) -> None:
    """Add a state machine to the model for each state diagram below `root`."""
    model = next(filter_metaclass(root.children, "Model"), root)
    for diagram in [node for node in root.walk() if "diagram" in (node.tag, node.metaclass)]:
        if states := _list_widgets(diagram, "statewidget"):
            machine = model.add_child("packagedElement", "StateMachine", diagram, name=diagram.name)
            region = machine.add_child("region", "Region")
            vertices = {state.get_value("xmi.id"): _add_vertex(state, region) for state in states}
            for widget in _list_widgets(diagram, "assocwidget"):
                _add_transition(widget, vertices, region)


def _list_widgets(diagram: XmiNode, widget_type: str) -> list[XmiNode]:
    return [node for node in diagram.walk() if (node.metaclass or node.tag) == widget_type]


def _add_vertex(widget: XmiNode, region: XmiNode) -> XmiNode:
    metaclass, kind = _STATE_TYPES.get(widget.get_value("statetype"), ("CombinedState", ""))
    name = widget.get_value("statename") if metaclass == "State" else ""
    vertex = region.add_child("subvertex", metaclass, widget, name=name, kind=kind)
    for label in (node.name for node in widget.walk() if node.name and node is not widget):
        match = re.fullmatch(r"(entry|exit) ?/(.*)", label)
        tag, body = match.groups() if match else ("doActivity", label)
        vertex.add_child(tag, "OpaqueBehavior", body=body)
    return vertex


def _add_transition(widget: XmiNode, vertices: dict[str, XmiNode], region: XmiNode) -> None:
    source, target = (vertices.get(widget.get_value(key)) for key in ("widgetaid", "widgetbid"))
    if source and target:
        label = " ".join(node.get_value("text") for node in widget.walk()).strip()
        transition = region.add_child("transition", "Transition", widget, label=label)
        transition.add_reference("source", source)
        transition.add_reference("target", target)
