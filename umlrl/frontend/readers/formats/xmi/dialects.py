"""Normalize what each tool writes in its own way to the form that Eclipse UML2 writes."""

from urllib.parse import unquote

from umlrl.frontend.readers.formats.xmi.eannotations import convert_eannotations
from umlrl.frontend.readers.formats.xmi.enterprise_architect import normalize_enterprise_architect
from umlrl.frontend.readers.formats.xmi.nodes import (
    MACHINE_METACLASSES,
    NAMESPACE_ATTRIBUTE,
    NON_MODEL_TAGS,
    XmiNode,
    filter_metaclass,
    is_model_node,
    list_top_nodes,
)
from umlrl.frontend.readers.formats.xmi.umbrello import add_umbrello_machines
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.text import Text

_VERTEX_METACLASSES = ("State", "FinalState", "Pseudostate")
_METACLASS_BY_TAG = {
    **dict.fromkeys(("ownedAttribute", "ownedEnd"), "Property"),
    **dict.fromkeys(("ownedOperation", "eOperations"), "Operation"),
    **dict.fromkeys(("trigger", "deferrableTrigger"), "Trigger"),
    "ownedRule": "Constraint",
    "ownedComment": "Comment",
    "region": "Region",
    "transition": "Transition",
    "connectionPoint": "Pseudostate",
    "connection": "ConnectionPointReference",
}


def normalize_dialect(root: XmiNode) -> None:
    """Rewrite the tree below `root` in place, according to the tool that exported it."""
    exporter = _get_exporter(root)
    nodes = [node for top in list_top_nodes(root) for node in top.walk(is_model_node)]
    for node in nodes:
        _infer_metaclass(node)
    applications = [node for node in nodes if _is_stereotype_application(node)]
    if "staruml" in exporter:
        for node in nodes:
            _normalize_staruml(node)
    if "enterprise architect" in exporter:
        normalize_enterprise_architect(root, nodes)
    if "umbrello" in exporter:
        add_umbrello_machines(root)
    for application in applications:
        _apply_stereotype(application)
    for node in nodes:
        if not node.is_reference:
            _attach_annotations(node)
            convert_eannotations(node)
            _relocate_node(node)
    for machine in filter_metaclass(nodes, *MACHINE_METACLASSES):
        _collect_detached_vertices(machine)


def get_referent_name(reference: XmiNode) -> str:
    """Return the name that MagicDraw stores in a `reference` to another file, or ""."""
    paths = (node.get_value("referentPath") for node in reference.walk())
    return next(filter(None, paths), "").rpartition("::")[2]


def _get_exporter(root: XmiNode) -> str:
    tops = root.get_children("Documentation", "XMI.header")
    headers = (node for top in tops for node in top.walk())
    keys = ("exporter", "Exporter", "XMI.exporter")
    return " ".join(node.get_value(key) for node in headers for key in keys).lower()


def _infer_metaclass(node: XmiNode) -> None:
    """Set the metaclass of `node` from its tag, if it has none."""
    if not node.metaclass:
        # Some tools use the metaclass as the tag, which XMI does only for the root.
        is_metaclass = node.tag[:1].isupper() and node.tag not in NON_MODEL_TAGS
        node.metaclass = node.tag if is_metaclass else _METACLASS_BY_TAG.get(node.tag, "")
    if node.tag == "eStructuralFeatures":
        node.metaclass = "Property"


def _is_stereotype_application(node: XmiNode) -> bool:
    return NAMESPACE_ATTRIBUTE in node.attributes and bool(_list_bases(node))


def _list_property_names(node: XmiNode) -> list[str]:
    return [*node.attributes, *(child.tag for child in node.children)]


def _list_bases(node: XmiNode) -> list[str]:
    """Return the properties by which a stereotype application refers to what it extends."""
    return [name for name in _list_property_names(node) if name.startswith("base_")]


def _apply_stereotype(application: XmiNode) -> None:
    values = {
        key: Text("\n".join(application.get_values(key)), application.location)
        for key in _list_property_names(application)
        if not key.startswith(("base_", "xmi.", "__")) and key != "Extension"
    }
    mark = Mark(application.tag, values, application.location)
    application.metaclass = "StereotypeApplication"
    for element in application.get_elements(*_list_bases(application)):
        element.add_stereotype(mark, application.attributes[NAMESPACE_ATTRIBUTE])


def _attach_annotations(node: XmiNode) -> None:
    if node.metaclass == "Comment":
        for element in node.get_elements("annotatedElement") or filter(None, [node.parent]):
            element.add_comment(node.get_value("body"), node)
    if comment := node.attributes.get("comment"):
        node.add_comment(comment, node)
    for stereotype in node.get_elements("stereotype"):
        name = stereotype.name or get_referent_name(stereotype)
        node.add_stereotype(Mark(name, location=node.location))


def _relocate_node(node: XmiNode) -> None:
    """Move what a tool stores elsewhere into the property that UML 2 has for it."""
    if node.metaclass in _VERTEX_METACLASSES and node.tag in ("ownedMember", "packagedElement"):
        node.tag = "detachedVertex"
    elif node.metaclass == "Generalization" and node.tag != "generalization":
        specific = node.get_element("specific", "child", "subtype")
        general = node.get_element("general", "parent", "supertype")
        if specific and general:
            generalization = specific.add_child("generalization", "Generalization", node)
            generalization.add_reference("general", general)
    elif node.tag == "ownedParameter" and "kind" in node.attributes:
        node.attributes.setdefault("direction", node.attributes["kind"])
    elif node.tag == "Extension" and node.parent:
        for extension in node.get_children("modelExtension"):
            for bound in extension.get_children("lowerValue", "upperValue"):
                node.parent.adopt_child(bound)


def _collect_detached_vertices(machine: XmiNode) -> None:
    """Move into a machine the states that Visual Paradigm writes as members of their class.

    It puts the transitions of all diagrams into one machine, so each owner of states gets its own.
    """
    region_by_owner: dict[XmiNode, XmiNode] = {}
    for region in machine.get_children("region"):
        children, region.children = region.children, []
        for child in children:
            source = child.get_element("source") if child.metaclass == "Transition" else None
            ancestors = source.iter_ancestors() if source else ()
            owner = next((node.parent for node in ancestors if node.tag == "detachedVertex"), None)
            if owner and owner not in region_by_owner:
                behavior = owner.add_child("ownedBehavior", machine.metaclass, name=machine.name)
                region_by_owner[owner] = behavior.add_child("region", "Region")
            (region_by_owner[owner] if owner else region).adopt_child(child)
    for owner, region in region_by_owner.items():
        for vertex in owner.get_children("detachedVertex"):
            region.adopt_child(vertex).tag = "subvertex"
        owner.children = [child for child in owner.children if child.parent is owner]
    if region_by_owner and not any(filter_metaclass(machine.walk(), *_VERTEX_METACLASSES)):
        machine.metaclass = ""


def _normalize_staruml(node: XmiNode) -> None:
    for key in node.attributes.keys() & {"name", "specification", "body", "value"}:
        node.attributes[key] = unquote(node.attributes[key])
    if node.metaclass == "AnyReceiveEvent":
        node.metaclass = "SignalEvent"  # It is StarUML's default for every named event.
    if node.tag == "Extension" and (element := node.parent):
        for child in node.children:
            value = unquote(child.get_value("value"))
            if child.tag == "stereotype" and value:
                definition = node.document.nodes_by_id.get(child.get_value("value"))
                name = unquote(definition.name) if definition else value
                element.add_stereotype(Mark(name, location=child.location))
            elif child.tag == "documentation":
                element.add_comment(value, child)
            elif child.tag == "tag":
                values = {key: unquote(text) for key, text in child.attributes.items()}
                element.edit_annotations().tagged_values |= values
