"""Build objects and links from InstanceSpecification nodes."""

import re

from umlrl.frontend.readers.formats.xmi.nodes import XmiNode, filter_metaclass
from umlrl.frontend.readers.formats.xmi.values import get_value_text
from umlrl.frontend.readers.imported_model import ImportedModel
from umlrl.frontend.readers.notations.translation import check_or_translate
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.ir.diagnostics import Assumption, Diagnostics, SourceLocation
from umlrl.ir.model.elements import Element
from umlrl.ir.model.expressions import CollectionLiteral, Constant, NamedObject
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Attribute,
    Class,
    InstanceSpecification,
    LinkSpecification,
    Model,
    ObjectSpecification,
)
from umlrl.ir.model.naming import Namespace, get_default_role
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import ANY, STRING, CollectionType, Type, get_element_type
from umlrl.runtime.core.assumptions import AssumptionKind
from umlrl.runtime.storage.errors import suggest_name

type ObjectsByEnd = dict[AssociationEnd, ObjectSpecification]


class XmiInstanceBuilder:
    """Builds an instance of `model`, whose nodes may come from another file than its classes.

    An invalid slot or link is an error if `is_strict`, and else is omitted under an assumption.
    """

    def __init__(
        self,
        model: Model,
        elements: dict[XmiNode, Element],
        diagnostics: Diagnostics,
        is_strict: bool,
    ) -> None:
        self._model, self._elements = model, elements
        self._diagnostics, self._is_strict = diagnostics, is_strict
        self._scope = NameScope(model, symbols=SymbolTable(model))
        classifiers: list[Element] = [*model.associations, *model.classifiers]
        self._classifiers = {classifier.name: classifier for classifier in classifiers}
        self._object_names = Namespace()
        self._objects: dict[XmiNode, ObjectSpecification] = {}
        self._links: dict[tuple[object, ...], LinkSpecification] = {}

    def build_instance(self, nodes: list[XmiNode], origin: str) -> InstanceSpecification | None:
        """Return the instance that `nodes` specify, or None if they specify no object."""
        model, specifications = self._model, filter_metaclass(nodes, "InstanceSpecification")
        classifiers = {node: self._find_classifier(node) for node in specifications}
        for node, cls in classifiers.items():
            if isinstance(cls, Class) and _has_plain_objects(cls):
                self._objects[node] = self._build_object(node.name, cls, node.location)
        for node, classifier in classifiers.items():
            association = classifier.association if isinstance(classifier, Class) else classifier
            if node in self._objects:
                self._read_slots(node, self._objects[node])
            elif isinstance(association, Association):
                self._read_link(node, association)
        if not (objects := list(self._objects.values())):
            return None
        # The file cannot specify an object of a class that was synthesized for a state machine.
        ownerless_machines = model.ownerless_machines if isinstance(model, ImportedModel) else ()
        for cls in (machine.owner for machine in model.machines if machine in ownerless_machines):
            if not (cls.abstract or any(object_.cls.conforms_to(cls) for object_ in objects)):
                objects.append(self._build_object("", cls, cls.location))
        return InstanceSpecification(origin, objects, list(self._links.values()))

    def _build_object(self, name: str, cls: Class, location: SourceLocation) -> ObjectSpecification:
        # Scripts and action names refer to the object, so its name must be an identifier.
        name = re.sub(r"\W+|^(?=\d)", "_", name or get_default_role(cls.name))
        return ObjectSpecification(self._object_names.claim_name(name), cls, location=location)

    def _find_classifier(self, node: XmiNode) -> Element | None:
        type_node = node.get_element("classifier")
        if type_node is None or type_node.is_reference or not (name := self._get_name(type_node)):
            message = f"the class of `{node.name}` is not stated here, so it is not an object"
            self._diagnostics.add_warning(node.location, message)
            return None
        is_foreign_class = type_node.metaclass == "Class" and type_node not in self._elements
        if is_foreign_class and name not in self._classifiers:
            hint = suggest_name(name, self._classifiers)
            self._reject_node(node, f"the model has no class `{name}`", hint)
        return self._classifiers.get(name)

    def _reject_node(self, node: XmiNode, message: str, hint: str = "") -> None:
        """Report that `node`, a specification or a part of one, is invalid."""
        if self._is_strict:
            self._diagnostics.add_error(node.location, message, hint)
            return
        owner = next(filter_metaclass(node.iter_ancestors(), "InstanceSpecification"))
        name = self._objects.get(owner, owner).name or owner.attributes.get("xmi.id", "instance")
        if slot := next((parent for parent in node.iter_ancestors() if parent.tag == "slot"), None):
            name += f".{self._get_name(slot.get_element('definingFeature')) or 'slot'}"
        message = f"`{name}`: {message}"
        assumption = Assumption(AssumptionKind.OMISSION, name, node.location, message)
        self._diagnostics.add_assumption(assumption)

    def _get_name(self, node: XmiNode | None) -> str:
        """Return the name of the element for `node`, which may have been renamed."""
        return "" if node is None else self._elements.get(node, node).name

    def _find_object(self, value: XmiNode) -> ObjectSpecification | None:
        return self._objects.get(value.get_element("instance") or value)

    def _read_slots(self, node: XmiNode, owner: ObjectSpecification) -> None:
        attributes, roles = owner.cls.get_all_attributes(), owner.cls.get_all_roles()
        for slot in node.get_children("slot"):
            name = self._get_name(feature := slot.get_element("definingFeature"))
            if name in attributes:
                self._read_attribute_slot(slot, owner, attributes[name])
            elif (end := roles.get(name)) and len(end.association.ends) == 2:
                for target in self._list_linked_objects(slot):
                    self._add_link(slot, end.association, {end.opposite: owner, end: target})
            elif feature not in self._elements:
                hint = suggest_name(name, [*attributes, *roles])
                self._reject_node(slot, f"`{owner.cls}` has no feature `{name}`", hint)

    def _read_attribute_slot(
        self, slot: XmiNode, owner: ObjectSpecification, attribute: Attribute
    ) -> None:
        model, type_ = self._model, attribute.type
        opaque_types = model.opaque_types if isinstance(model, ImportedModel) else ()
        if attribute.derivation or get_element_type(type_) in opaque_types:
            return
        nodes = _list_values(slot)
        values = [value for node in nodes if (value := self._read_value(node, slot, type_))]
        if isinstance(type_, CollectionType) and not (values and values[0].type == type_):
            literal = CollectionLiteral(tuple(values), type=type_, location=slot.location)
            owner.slots[attribute] = literal
        elif len(values) > 1:
            self._reject_node(slot, f"`{attribute}` takes one value, not {len(values)}")
        elif values:
            owner.slots[attribute] = values[0]

    def _read_value(self, node: XmiNode, slot: XmiNode, slot_type: Type) -> Expression | None:
        """Return `node` as one element of the slot's value, or else as its whole collection."""
        element_type = get_element_type(slot_type)
        if target := self._find_object(node):
            if target.cls.conforms_to(element_type):
                name = Constant(target.name, type=STRING)
                return NamedObject(name, type=target.cls, location=node.location)
            self._reject_node(slot, f"`{target}` is not of type {element_type}")
        elif node.metaclass == "LiteralString" and element_type is STRING:
            return Constant(node.get_value("value"), type=STRING, location=node.location)
        elif raw_text := get_value_text(node):
            text = Ocl(raw_text.text, raw_text.location)
            for expected_type in dict.fromkeys([element_type, slot_type]):
                checked = check_or_translate(text, raw_text.language, self._scope, expected_type)
                if checked.is_valid and isinstance(checked.text, Ocl):
                    return checked.text.tree
            if element_type is not ANY:  # An attribute without a type has its own warning.
                self._reject_node(slot, f"`{raw_text.text}` is not a value of type {element_type}")
        return None

    def _list_linked_objects(self, slot: XmiNode) -> list[ObjectSpecification]:
        objects = []
        for value in _list_values(slot):
            if target := self._find_object(value):
                objects.append(target)
            elif value.metaclass != "LiteralNull":
                self._reject_node(slot, "this end of a link is not an object")
        return objects

    def _read_link(self, node: XmiNode, association: Association) -> None:
        ends = {end.name: end for end in association.ends}
        participants: ObjectsByEnd = {}
        for slot in node.get_children("slot"):
            if (name := self._get_name(slot.get_element("definingFeature"))) not in ends:
                hint = "Give the instance as a .soil script."
                self._reject_node(slot, f"a link can't be given `{name}` here", hint)
            elif objects := self._list_linked_objects(slot):
                participants[ends[name]] = objects[0]
        if len(participants) == len(ends):
            self._add_link(node, association, participants)
        else:
            self._reject_node(node, f"this link of `{association}` lacks an end")

    def _add_link(
        self, node: XmiNode, association: Association, participants: ObjectsByEnd
    ) -> None:
        for end, participant in participants.items():
            if not participant.cls.conforms_to(end.participant):
                self._reject_node(node, f"`{participant}` is not a {end.participant}")
                return
        objects = tuple(participants[end] for end in association.ends)
        key = (association, *objects)
        # A link may be stated at both ends, and the slot of an ordered end fixes its position.
        if node.tag == "slot" and list(participants)[-1].ordered:
            self._links.pop(key, None)
        self._links.setdefault(key, LinkSpecification(association, objects, node.location))


def _has_plain_objects(cls: Class) -> bool:
    """Return whether the instances of `cls` are objects, and not links or values."""
    return cls.kind in ("class", "interface") and not cls.association


def _list_values(slot: XmiNode) -> list[XmiNode]:
    """Return the value nodes of `slot`, or `slot` itself if an XML attribute holds its value."""
    value = slot.attributes.get("value")
    is_inline = value is not None and value not in slot.document.nodes_by_id
    return [slot] if is_inline else slot.get_elements("value")
