"""Normalize Enterprise Architect's XMI, which keeps much of the model in an extension."""

import html

from umlrl.frontend.readers.formats.xmi.nodes import (
    IMPLIED_STATE_METACLASS,
    MACHINE_METACLASSES,
    XmiNode,
    filter_metaclass,
)
from umlrl.ir.model.elements import Mark

_CONDITION_TAGS = {"pre-condition": "precondition", "post-condition": "postcondition"}


def normalize_enterprise_architect(root: XmiNode, nodes: list[XmiNode]) -> None:
    """Merge the extensions of `root` into its model `nodes`, and correct their transitions."""
    for extension in root.get_children("Extension"):
        for entry in extension.walk():
            is_entry = entry.tag in ("element", "attribute", "operation", "connector")
            if is_entry and (element := entry.resolve_reference()) is not entry:
                _merge_entry(entry, element)
    states: dict[tuple[XmiNode, XmiNode], XmiNode] = {}
    for transition in filter_metaclass(nodes, "Transition"):
        if transition.attributes.get("kind") == "local":
            del transition.attributes["kind"]  # The tool writes it for every transition.
        _add_submachine_states(transition, states)


def _merge_entry(entry: XmiNode, element: XmiNode) -> None:
    groups = entry.get_children("properties")
    properties = {key: value for group in groups for key, value in group.attributes.items()}
    if entry.metaclass in ("Text", "Boundary", "Note") and element.metaclass == "Class":
        element.metaclass = "DiagramText"
    if entry.metaclass == "Requirement":
        element.add_stereotype(Mark(entry.metaclass, location=entry.location))
    if entry.tag == "attribute" and properties.get("type"):
        element.attributes["typeName"] = properties["type"]
    comments = (node.get_value("value") for node in entry.get_children("documentation"))
    for text in filter(None, [properties.get("documentation"), *comments]):
        element.add_comment(html.unescape(text), entry)
    stereotypes = (node.get_value("stereotype") for node in entry.get_children("stereotype"))
    for name in filter(None, [properties.get("stereotype"), *stereotypes]):
        element.add_stereotype(Mark(name, location=entry.location))
    for tag in (tag for group in entry.get_children("tags") for tag in group.children):
        value = tag.get_value("value").partition("#NOTES#")[0]
        element.edit_annotations().tagged_values[tag.name] = value
    for group in entry.get_children("constraints", "Constraints"):
        for constraint in group.children:
            _add_constraint(constraint, element)


def _add_constraint(constraint: XmiNode, element: XmiNode) -> None:
    kind = constraint.get_value("type").lower()
    notes = html.unescape(constraint.get_value("description") or constraint.get_value("notes"))
    # An OCL constraint has a name, and its text in the notes. Any other has its text as its name.
    has_name = notes and (kind == "ocl" or constraint.name.isidentifier())
    name, body = (constraint.name, notes) if has_name else ("", constraint.get_value("name"))
    tag = _CONDITION_TAGS.get(kind, "ownedRule")
    rule = element.add_child(tag, "Constraint", constraint, name=name)
    rule.add_child("specification", "OpaqueExpression", body=body, language="OCL" * (kind == "ocl"))


def _add_submachine_states(
    transition: XmiNode, states: dict[tuple[XmiNode, XmiNode], XmiNode]
) -> None:
    """Add a state for each end of `transition` that is a machine, unless `states` has one."""
    source, target = transition.get_element("source"), transition.get_element("target")
    for submachine, vertex, role in ((source, target, "outgoing"), (target, source, "incoming")):
        is_machine = submachine and submachine.metaclass in MACHINE_METACLASSES
        if not (is_machine and vertex and vertex.tag == "subvertex" and (region := vertex.parent)):
            continue
        machine = next(filter_metaclass(region.iter_ancestors(), *MACHINE_METACLASSES), None)
        if not (submachine and machine) or machine is submachine:
            continue
        if (key := (submachine, machine)) not in states:
            states[key] = region.add_child("subvertex", IMPLIED_STATE_METACLASS, submachine)
            states[key].attributes["name"] = submachine.name
            states[key].add_reference("submachine", submachine)
        states[key].add_reference(role, transition)
        if transition.parent:
            transition.parent.children.remove(transition)
        region.adopt_child(transition)
