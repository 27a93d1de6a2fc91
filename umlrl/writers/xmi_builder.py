"""Provide the operations that all XMI writers share: ids, texts, types and marks."""

import re
from xml.etree.ElementTree import Element as Xml

from umlrl.frontend.readers.notations.annotations import ARGUMENTS_TAG, format_annotation
from umlrl.frontend.readers.notations.translation import quote_default_value
from umlrl.frontend.syntax.lexer import quote_string
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.elements import Element, Mark
from umlrl.ir.model.expressions import Constant
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.metamodel import Class, Enumeration, EnumLiteral, Multiplicity
from umlrl.ir.model.naming import Namespace
from umlrl.ir.model.text import Ocl, Soil
from umlrl.ir.model.types import ANY, VOID, CollectionType, PrimitiveType, Type
from umlrl.writers.ocl import format_standard_text, format_type
from umlrl.writers.profile import list_metaclasses
from umlrl.writers.xml import add_node, add_primitive_type, add_text

_LITERAL_METACLASSES = {
    bool: "LiteralBoolean",
    int: "LiteralInteger",
    float: "LiteralReal",
    str: "LiteralString",
}


class XmiBuilder:
    """Build the XML tree of one model. A `kind` parameter names a UML metaclass."""

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self.package = Xml("uml:Model")
        self.applications: list[Xml] = []
        self._names = Namespace(["umlrl"])  # The id of the profile.
        self._ids: dict[object, str] = {}

    def add_warning(self, element: Element | Mark, message: str, hint: str = "") -> None:
        """Report that XMI cannot represent a part of `element`."""
        self._diagnostics.add_warning(element.location, message, hint)

    def add_to_package(self, kind: str, xmi_id: str, name: str) -> Xml:
        """Add and return a top-level node of the model."""
        return add_node(self.package, "packagedElement", kind, xmi_id, name=name)

    def make_id(self, *parts: object) -> str:
        """Return a new readable id from `parts`, which is a valid XML name."""
        words = (re.sub(r"[^A-Za-z0-9_.-]+", "_", str(part).replace("::", ".")) for part in parts)
        return self._names.claim_name(re.sub(r"^(?![A-Za-z_])", "_", ".".join(words)))

    def get_id(self, element: object, *parts: object) -> str:
        """Return the id of `element`, which is created on first use from `parts` or its name."""
        if element not in self._ids:
            self._ids[element] = self.make_id(*(parts or [element]))
        return self._ids[element]

    def has_id(self, element: object) -> bool:
        """Return whether `element` already has an id."""
        return element in self._ids

    def add_element(
        self, parent: Xml, tag: str, kind: str, element: Element, *parts: object
    ) -> Xml:
        """Add and return the node of a named `element`, with its marks."""
        node = add_node(parent, tag, kind, self.get_id(element, *parts), name=element.name)
        self.add_marks(node, element.marks, kind)
        return node

    def add_child(self, parent: Xml, tag: str, kind: str, /, **attributes: str) -> Xml:
        """Add and return a node whose id is derived from that of `parent`."""
        xmi_id = self.make_id(parent.get("xmi:id"), attributes.get("name") or tag)
        return add_node(parent, tag, kind, xmi_id, **attributes)

    def add_marks(self, node: Xml, marks: dict[str, Mark], kind: str) -> None:
        """Apply umlrl's marks to `node` as stereotypes, and add other marks as comments."""
        for mark in marks.values():
            if mark.name not in MARK_KINDS:
                comment = self.add_child(node, "ownedComment", "Comment")
                add_text(comment, "body", format_annotation(mark))
                continue
            bases, node_id = list_metaclasses(mark.name), node.attrib["xmi:id"]
            base = f"base_{kind if kind in bases else bases[0]}"
            attributes = {"xmi:id": self.make_id(node_id, mark.name), base: node_id}
            application = Xml(f"umlrl:{mark.name}", attributes)
            for key, value in mark.values.items():
                if MARK_KINDS[mark.name].keys is None:
                    add_text(application, ARGUMENTS_TAG, f"{key} = {' '.join(value.text.split())}")
                else:
                    application.set(key, value.text)
            self.applications.append(application)

    def add_opaque_text(self, parent: Xml, tag: str, text: Ocl | Soil | None) -> Xml | None:
        """Add and return an opaque expression or behavior for `text`, unless it is None."""
        if text is None:
            return None
        is_soil = isinstance(text, Soil)
        node = self.add_child(parent, tag, "OpaqueBehavior" if is_soil else "OpaqueExpression")
        add_text(node, "language", "SOIL" if is_soil else "OCL")
        add_text(node, "body", format_standard_text(text) or "begin end")
        return node

    def add_constraint(self, parent: Xml, name: str, text: Ocl, tag: str = "ownedRule") -> str:
        """Add a constraint with the specification `text`, and return its id."""
        node = self.add_child(parent, tag, "Constraint", name=name)
        self.add_opaque_text(node, "specification", text)
        return node.attrib["xmi:id"]

    def add_value(self, parent: Xml, tag: str, text: Ocl | None) -> None:
        """Add `text` as a literal if it is an unambiguous constant, or else as opaque OCL."""
        if text and isinstance(text.tree, Constant) and _is_unambiguous_literal(text.tree.value):
            self.add_literal(parent, tag, text.tree.value)
        else:
            self.add_opaque_text(parent, tag, text)

    def add_literal(self, parent: Xml, tag: str, value: object) -> None:
        """Add the literal specification of a scalar `value`."""
        if isinstance(value, EnumLiteral):
            xmi_id = self.get_id(value, value.enumeration, value)
            self.add_child(parent, tag, "InstanceValue", instance=xmi_id)
        elif type(value) in _LITERAL_METACLASSES:
            text = value if isinstance(value, str) else str(value).lower()
            self.add_child(parent, tag, _LITERAL_METACLASSES[type(value)]).set("value", text)
        else:
            self.add_child(parent, tag, "LiteralUnlimitedNatural", value="*")

    def set_type(self, node: Xml, type_: Type) -> None:
        """Set the type of a property or parameter. A collection becomes a multiplicity."""
        element = type_
        if isinstance(type_, CollectionType) and type_.kind != "Collection":
            element = type_.element
            node.attrib |= {"isOrdered": "true"} if type_.is_ordered else {}
            node.attrib |= {} if type_.is_unique else {"isUnique": "false"}
        if isinstance(element, PrimitiveType) and element not in (ANY, VOID):
            add_primitive_type(node, element.name)
        else:
            node.set("type", self._get_type_id(element))
        if element is not type_:
            self.add_bounds(node, Multiplicity(((0, None),)))

    def add_bounds(self, node: Xml, multiplicity: Multiplicity) -> None:
        """Add the lower and upper bound of `multiplicity`, unless both are the default of 1."""
        upper = "*" if multiplicity.upper is None else str(multiplicity.upper)
        if (multiplicity.lower, upper) != (1, "1"):
            self.add_child(
                node, "lowerValue", "LiteralInteger", value=str(multiplicity.lower or "")
            )
            self.add_child(node, "upperValue", "LiteralUnlimitedNatural", value=upper)

    def _get_type_id(self, type_: Type) -> str:
        if not isinstance(type_, Class | Enumeration) and type_ not in self._ids:
            # UML has no tuples or nested collections, so they are data types named as in OCL.
            self.add_to_package("DataType", self.get_id(type_), name=format_type(type_))
        return self.get_id(type_)


def _is_unambiguous_literal(value: object) -> bool:
    """Return whether a literal preserves `value`. Tools differ on whether strings are quoted."""
    if isinstance(value, str):
        is_preserved = quote_default_value(value) == quote_string(value)
        return is_preserved and value.strip() not in ("", "null")
    return value is not None
