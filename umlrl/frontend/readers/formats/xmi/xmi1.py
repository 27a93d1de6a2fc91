"""Normalize XMI 1.x (UML 1.3 and 1.4) to the metamodel of UML 2, so that one builder reads both."""

import html

from umlrl.frontend.readers.formats.xmi.nodes import XmiNode, filter_metaclass
from umlrl.ir.model.elements import Mark

_UML2_METACLASSES = {
    **dict.fromkeys(("Attribute", "AssociationEnd"), "Property"),
    **dict.fromkeys(("Primitive", "ProgrammingLanguageDataType"), "PrimitiveType"),
    **dict.fromkeys(("SimpleState", "CompositeState", "SubmachineState"), "State"),
    **dict.fromkeys(("ActivityGraph", "ActivityModel"), "Activity"),
    **dict.fromkeys(("Object", "Link"), "InstanceSpecification"),
    "Subsystem": "Package",
    "PseudoState": "Pseudostate",
    "Guard": "Constraint",
    "Method": "OpaqueBehavior",
}
_UML2_TAGS = {
    "ownedElement": "packagedElement",
    "connection": "ownedEnd",
    "literal": "ownedLiteral",
    "parameter": "ownedParameter",
    "initialValue": "defaultValue",
    "participant": "type",
    "transitions": "transition",
    "internalTransition": "transition",
    "substate": "subvertex",
    "deferrableEvent": "deferrableTrigger",
    "constraint": "ownedRule",
    "comment": "ownedComment",
}
_FEATURE_TAGS = {"Property": "ownedAttribute", "Operation": "ownedOperation"}


def normalize_xmi1(root: XmiNode) -> None:
    """Rewrite the tree below `root` in place if it is XMI 1.x."""
    if root.tag != "XMI" or not root.get_children("XMI.content"):
        return
    for content in root.get_children("XMI.content"):
        elements, content.children = content.children, []
        for element in elements:
            root.adopt_child(_flatten_node(element, "packagedElement"))
    tops = root.get_children("packagedElement")
    nodes = [node for top in tops for node in top.walk() if not node.is_reference]
    # Tagged values come first, since the other conversions read them.
    for node in filter_metaclass(nodes, "TaggedValue"):
        _attach_tagged_value(node)
    for node in nodes:
        _convert_node(node)


def _flatten_node(node: XmiNode, role: str) -> XmiNode:
    """Remove wrappers such as `Classifier.feature`, whose names become their children's tags."""
    metaclass = node.tag.rpartition(".")[2]
    node.metaclass = _UML2_METACLASSES.get(metaclass, metaclass)
    is_feature = role == "feature"
    node.tag = _FEATURE_TAGS.get(node.metaclass, role) if is_feature else _UML2_TAGS.get(role, role)
    if role == "internalTransition":
        node.attributes["kind"] = "internal"
    wrappers, node.children = node.children, []
    for wrapper in wrappers:
        name = wrapper.tag.rpartition(".")[2]
        if wrapper.tag.startswith("XMI."):
            node.adopt_child(wrapper).tag = "Extension"
        elif name[:1].isupper():  # Umbrello omits the wrapper of literals.
            child_role = "literal" if name == "EnumerationLiteral" else "ownedElement"
            node.adopt_child(_flatten_node(wrapper, child_role))
        elif wrapper.children:
            for child in wrapper.children:
                node.adopt_child(_flatten_node(child, name))
        elif value := wrapper.attributes.get("xmi.value", wrapper.text):
            node.attributes[name] = value
    if "participant" in node.attributes:
        node.attributes["type"] = node.attributes["participant"]
    return node


def _attach_tagged_value(node: XmiNode) -> None:
    definition = node.get_element("type")
    key = node.get_value("tag") or node.name or (definition.name if definition else "")
    value = node.get_value("value") or node.get_value("dataValue")
    if owner := node.get_element("modelElement") or node.parent:
        owner.edit_annotations().tagged_values[key] = value
        if key in ("documentation", "description") and value:
            owner.add_comment(html.unescape(value), node)


def _convert_node(node: XmiNode) -> None:
    attributes, tagged_values = node.attributes, node.annotations.tagged_values
    if node.metaclass in ("Property", "Parameter") and "type" in tagged_values:
        attributes["typeName"] = tagged_values["type"]
    match node.metaclass:
        case "Stereotype":
            for element in node.get_elements("extendedElement"):
                element.add_stereotype(Mark(node.name, location=node.location))
        case "Class" if node.name == "EARootClass":
            node.metaclass = ""
        case "Property":
            _convert_property(node, tagged_values)
        case "Association" | "AssociationClass":
            # UML 1 puts the aggregation kind on the whole's end, and UML 2 on the part's.
            ends = node.get_children("ownedEnd")
            kinds = [end.get_value("aggregation").replace("aggregate", "shared") for end in ends]
            for end, kind in zip(ends, reversed(kinds), strict=True):
                end.attributes["aggregation"] = kind
        case "Constraint":
            _convert_constraint(node)
        case "Comment":
            attributes.setdefault("body", node.get_value("name"))
        case "OpaqueBehavior":
            for expression in node.get_children("body"):
                attributes |= {key: expression.get_value(key) for key in ("body", "language")}
        case "StateMachine":
            _convert_machine(node)
        case "Activity":
            # UML 1 builds an activity from states and transitions, which belong to no machine.
            node.remove_children("top", "transition")
        case "State":
            _convert_state(node)
        case "Pseudostate":
            kind = node.get_value("kind", "initial")
            node.metaclass = "FinalState" if kind == "final" else node.metaclass
            attributes["kind"] = "choice" if kind == "branch" else kind
        case "TimeEvent":
            # UML 1 has no such flag. Its tools write `after(...)` or only the duration.
            attributes["isRelative"] = "true"
        case "InstanceSpecification":
            _convert_instance(node)


def _convert_property(node: XmiNode, tagged_values: dict[str, str]) -> None:
    multiplicities = node.get_children("multiplicity")
    if not any(multiplicity.get_elements("range") for multiplicity in multiplicities):
        multiplicities = node.get_elements("multiplicity")
    ranges = [child for parent in multiplicities for child in parent.get_elements("range")]
    bounds = [f"{range_.get_value('lower')}..{range_.get_value('upper')}" for range_ in ranges]
    if not bounds and "lowerBound" in tagged_values:
        bounds = [f"{tagged_values['lowerBound']}..{tagged_values.get('upperBound', '1')}"]
    if bounds:
        node.attributes["multiplicity"] = ",".join(bounds)
    if node.get_value("ordering") == "ordered":
        node.attributes["isOrdered"] = "true"
    if tagged_values.get("derived") in ("1", "true"):
        node.attributes["isDerived"] = "true"
    if initial_value := node.get_value("initialValue") or node.attributes.get("value"):
        node.add_child("defaultValue", "OpaqueExpression", body=initial_value)


def _convert_constraint(node: XmiNode) -> None:
    if expressions := node.get_elements("expression") or node.get_children("body"):
        node.add_reference("specification", expressions[0])
    elif text := node.annotations.tagged_values.get("documentation") or node.get_value("name"):
        node.add_child("specification", "OpaqueExpression", body=html.unescape(text))
        node.attributes["name"] = ""


def _convert_machine(node: XmiNode) -> None:
    for top in node.get_children("top"):
        if top.get_flag("isConcurrent"):
            for state in top.get_elements("subvertex"):
                _convert_to_region(node.adopt_child(state))
            node.children.remove(top)
        else:
            _convert_to_region(top)


def _convert_state(node: XmiNode) -> None:
    subvertices = node.get_children("subvertex")
    if node.get_flag("isConcurrent"):
        for state in filter_metaclass(subvertices, "State"):
            _convert_to_region(state)
    elif subvertices:
        node.remove_children("subvertex")
        region = node.add_child("region", "Region")
        for vertex in subvertices:
            region.adopt_child(vertex)


def _convert_to_region(node: XmiNode) -> None:
    node.tag, node.metaclass = "region", "Region"


def _convert_instance(node: XmiNode) -> None:
    for slot in node.get_children("slot"):
        if attribute := slot.get_element("attribute"):
            slot.add_reference("definingFeature", attribute)
    if association := node.get_element("association"):
        node.add_reference("classifier", association)
        association_ends = association.get_elements("ownedEnd")
        for link_end, end in zip(node.get_children("ownedEnd"), association_ends, strict=False):
            if instance := link_end.get_element("instance"):
                slot = node.add_child("slot", "Slot")
                slot.add_reference("definingFeature", link_end.get_element("associationEnd") or end)
                slot.add_child("value", "InstanceValue").add_reference("instance", instance)
