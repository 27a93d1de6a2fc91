"""Create and serialize XML nodes as Eclipse UML2 does."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

UML_NAMESPACE = "http://www.eclipse.org/uml2/5.0.0/UML"
ECORE_NAMESPACE = "http://www.eclipse.org/emf/2002/Ecore"

_ROOT_ATTRIBUTES = {
    "xmi:version": "20131001",
    "xmlns:xmi": "http://www.omg.org/spec/XMI/20131001",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xmlns:ecore": ECORE_NAMESPACE,
    "xmlns:uml": UML_NAMESPACE,
}
_PRIMITIVE_TYPES_URI = "pathmap://UML_LIBRARIES/UMLPrimitiveTypes.library.uml"


def add_node(
    parent: Element, tag: str, kind: str, xmi_id: str = "", /, **attributes: str
) -> Element:
    """Add and return a node of the metaclass `kind`, which is UML's unless it has a prefix.

    Attributes whose value is empty are omitted.
    """
    attributes = {"xmi:type": kind if ":" in kind else f"uml:{kind}", "xmi:id": xmi_id} | attributes
    return SubElement(parent, tag, {name: value for name, value in attributes.items() if value})


def add_text(parent: Element, tag: str, text: str) -> None:
    """Add a node that contains only `text`."""
    SubElement(parent, tag).text = text


def add_primitive_type(parent: Element, name: str) -> None:
    """Add a reference to the UML primitive type `name` as the type of `parent`."""
    add_node(parent, "type", "PrimitiveType", href=f"{_PRIMITIVE_TYPES_URI}#{name}")


def serialize_document(root: Element, namespaces: dict[str, str]) -> str:
    """Return `root` as an indented XML document with the standard and the given `namespaces`."""
    root.attrib = _ROOT_ATTRIBUTES | namespaces | root.attrib
    indent(root)
    text = tostring(root, encoding="unicode").replace(" />", "/>").replace("\r", "&#13;")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'
