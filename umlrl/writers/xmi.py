"""Write a model as Eclipse UML2 XMI, in one file that also holds the profile for its marks."""

import re
from xml.etree.ElementTree import Element as Xml

from umlrl.frontend.syntax.parser import quote_name
from umlrl.interpreter.graph import ObjectGraph
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import Loop, StandardCall
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.metamodel import Association, AssociationEnd, Class, Invariant, Model, Operation
from umlrl.ir.model.sites import iter_text_sites
from umlrl.ir.model.text import Ocl, Soil
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import CollectionType, get_element_type
from umlrl.writers import profile
from umlrl.writers.ocl import OclPrinter, iter_use_nodes
from umlrl.writers.xmi_builder import XmiBuilder
from umlrl.writers.xmi_instances import write_instance
from umlrl.writers.xmi_machines import write_machine
from umlrl.writers.xml import add_node, serialize_document

_INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_xmi(model: Model, diagnostics: Diagnostics, graph: ObjectGraph | None = None) -> str:
    """Return a type-checked `model` and `graph` as XMI, and warn about what UML lacks."""
    builder = XmiBuilder(diagnostics)
    package = builder.package
    package.attrib |= {"xmi:id": builder.get_id(model, model.name, "model"), "name": model.name}
    builder.add_marks(package, model.marks, "Package")
    for enum in model.enumerations:
        node = builder.add_element(package, "packagedElement", "Enumeration", enum)
        for literal in enum.literals:
            builder.add_element(node, "ownedLiteral", "EnumerationLiteral", literal, enum, literal)
    for cls in model.classifiers:
        _write_class(builder, cls)
    for association in model.associations:
        if association.link_class is None:
            node = builder.add_element(package, "packagedElement", "Association", association)
            _write_member_ends(builder, node, association)
    if graph is not None:
        write_instance(builder, graph)
    for site in iter_text_sites(model):
        for call in filter(_is_partial_flatten, iter_use_nodes(site.text)):
            message = "USE flattens one level of these nested collections, but UML flattens all"
            diagnostics.add_warning(call.location, message)
    text, removed_count = _INVALID_XML_CHARACTERS.subn("", _serialize_model(builder))
    if removed_count:
        message = "XML can't represent control characters, so they are left out"
        diagnostics.add_warning(model.location, message)
    return text


def _is_partial_flatten(node: Node) -> bool:
    match node:
        case Loop("collect") | StandardCall("->flatten"):
            return isinstance(get_element_type(node.type), CollectionType)
    return False


def _serialize_model(builder: XmiBuilder) -> str:
    root = Xml("xmi:XMI")
    root.append(builder.package)
    applied = {application.tag for application in builder.applications}
    if not applied:
        return serialize_document(root, {})
    profile.apply_profile(builder.package)
    root.extend(builder.applications)
    root.append(Xml("uml:Profile", {"xmi:id": "umlrl"}))
    profile.fill_profile(root[-1], [mark for mark in MARK_KINDS if f"umlrl:{mark}" in applied])
    location = f"{profile.PROFILE_NAMESPACE} #{profile.PROFILE_DEFINITION_ID}"
    return serialize_document(
        root, {"xmlns:umlrl": profile.PROFILE_NAMESPACE, "xsi:schemaLocation": location}
    )


def _write_class(builder: XmiBuilder, cls: Class) -> None:
    kind = "AssociationClass" if cls.association else cls.kind[0].upper() + cls.kind[1:]
    node = builder.add_element(builder.package, "packagedElement", kind, cls)
    if cls.abstract:
        node.set("isAbstract", "true")
    for invariant in cls.invariants:
        rule = builder.add_element(node, "ownedRule", "Constraint", invariant)
        rule.set("constrainedElement", builder.get_id(cls))
        builder.add_opaque_text(rule, "specification", _convert_invariant(builder, invariant))
    for parent in cls.parents:
        parent_id = builder.get_id(parent)
        if parent.kind == "interface" and cls.kind == "class":
            ends = {"client": builder.get_id(cls), "supplier": parent_id, "contract": parent_id}
            builder.add_child(node, "interfaceRealization", "InterfaceRealization", **ends)
        else:
            builder.add_child(node, "generalization", "Generalization", general=parent_id)
    for attribute in cls.attributes:
        property_node = builder.add_element(node, "ownedAttribute", "Property", attribute)
        builder.set_type(property_node, attribute.type)
        if attribute.derivation:
            property_node.attrib |= {"isReadOnly": "true", "isDerived": "true"}
        builder.add_value(property_node, "defaultValue", attribute.derivation or attribute.initial)
    for end in cls.roles:
        if _find_end_owner(end) is cls:
            _write_end(builder, node, "ownedAttribute", end)
    for machine in cls.machines:
        write_machine(builder, node, machine)
    for operation in cls.operations:
        if not operation.implicit:
            _write_operation(builder, node, operation)
    if cls.association:
        _write_member_ends(builder, node, cls.association)


def _convert_invariant(builder: XmiBuilder, invariant: Invariant) -> Ocl:
    """Rewrite a USE invariant that is existential or has named variables in terms of `self`."""
    names, condition = invariant.variables, invariant.condition
    if not names and not invariant.existential:
        return condition
    first, *others = variables = [quote_name(name) for name in names] or ["each_"]
    body = OclPrinter({"self": first}).format_expression(condition.expression)
    extent = f"{quote_name(invariant.owner.name)}.allInstances()"
    if invariant.existential:
        message = f"UML has no existential invariants, so `{invariant}` holds with no objects"
        builder.add_warning(invariant, message)
        return Ocl(f"{extent}->exists({', '.join(variables)} | {body})")
    if others:
        body = f"{extent}->forAll({', '.join(others)} | {body})"
    return Ocl(f"let {first} = self in {body}")


def _write_operation(builder: XmiBuilder, owner: Xml, operation: Operation) -> None:
    node = builder.add_element(owner, "ownedOperation", "Operation", operation)
    if not operation.is_public:
        node.set("visibility", "private")
    if operation.is_query:
        node.set("isQuery", "true")
    for kind in ("pre", "post"):
        rules = [
            builder.add_constraint(
                node, "" if constraint.anonymous else constraint.name, constraint.condition
            )
            for constraint in operation.get_conditions(kind)
        ]
        if rules:
            node.set(f"{kind}condition", " ".join(rules))
    if isinstance(operation.body, Ocl):
        node.set("bodyCondition", builder.add_constraint(node, "body", operation.body))
    elif operation.body and (operation.postconditions or not _is_empty(operation.body)):
        method = builder.add_opaque_text(owner, "ownedBehavior", operation.body)
        assert method is not None
        method.attrib |= {"name": operation.name, "specification": builder.get_id(operation)}
        node.set("method", method.attrib["xmi:id"])
    for parameter in operation.parameters:
        child = builder.add_child(node, "ownedParameter", "Parameter", name=parameter.name)
        builder.set_type(child, parameter.type)
    if operation.result:
        result = builder.add_child(
            node, "ownedParameter", "Parameter", name="result", direction="return"
        )
        builder.set_type(result, operation.result)


def _is_empty(body: Soil) -> bool:
    return body.text.split() in ([], ["begin", "end"])


def _find_end_owner(end: AssociationEnd) -> Class | None:
    """Return the class that owns `end`, or None if it is n-ary or of an association class."""
    association = end.association
    is_plain = len(association.ends) == 2 and association.link_class is None
    return end.opposite.participant if is_plain else None


def _write_member_ends(builder: XmiBuilder, node: Xml, association: Association) -> None:
    node.set("memberEnd", " ".join(_get_end_id(builder, end) for end in association.ends))
    for end in association.ends:
        if _find_end_owner(end) is None:
            _write_end(builder, node, "ownedEnd", end)


def _get_end_id(builder: XmiBuilder, end: AssociationEnd) -> str:
    return builder.get_id(end, _find_end_owner(end) or end.association, end)


def _write_end(builder: XmiBuilder, parent: Xml, tag: str, end: AssociationEnd) -> None:
    association = end.association
    _get_end_id(builder, end)
    node = builder.add_element(parent, tag, "Property", end)
    node.set("type", builder.get_id(end.participant))
    aggregation = "composite" if association.kind == "composition" else "shared"
    attributes = {
        "isOrdered": "true" * end.ordered,
        "aggregation": aggregation * (association.kind != "association" and end.index == 1),
        "isDerived": "true" * (end.union or end.derivation is not None),
        "isDerivedUnion": "true" * end.union,
        "subsettedProperty": " ".join(_get_end_id(builder, general) for general in end.subsets),
        "redefinedProperty": " ".join(_get_end_id(builder, general) for general in end.redefines),
        "association": builder.get_id(association.link_class or association),
    }
    node.attrib |= {name: value for name, value in attributes.items() if value}
    builder.add_bounds(node, end.multiplicity)
    if len(end.multiplicity.ranges) > 1:
        message = f"UML has no gaps in a multiplicity, so those of `{end.multiplicity}` are closed"
        builder.add_warning(end, message)
    if end.derivation_parameters:
        message = f"UML can't derive an end of an n-ary association, so `{end}` is plain"
        builder.add_warning(end, message)
    else:
        builder.add_opaque_text(node, "defaultValue", end.derivation)
    for key in end.opposite.qualifiers if len(association.ends) == 2 else []:
        child = add_node(node, "qualifier", "Property", builder.make_id(end, key), name=key.name)
        builder.set_type(child, key.type)
