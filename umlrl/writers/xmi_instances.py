"""Write an object graph as UML InstanceSpecifications."""

from xml.etree.ElementTree import Element as Xml

from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import Collection, Link, Object, Record
from umlrl.ir.model.text import Ocl
from umlrl.writers.objects import format_value_expression, iter_slots, list_links
from umlrl.writers.xmi_builder import XmiBuilder
from umlrl.writers.xml import add_node


def write_instance(builder: XmiBuilder, graph: ObjectGraph) -> None:
    """Add a package with the objects and links of `graph` to the model in `builder`."""
    if not graph.objects:
        message = "UML can't specify an instance with no objects, so the default one will be used"
        builder.add_warning(graph.model, message)
    package = builder.add_to_package("Package", builder.make_id("Instance"), name="Instance")
    for obj in graph.objects:
        if obj.link is None:
            _write_object(builder, package, obj)
    for link in list_links(graph):
        _write_link(builder, package, link)


def _write_object(builder: XmiBuilder, package: Xml, obj: Object) -> None:
    object_id = builder.get_id(obj)
    node = add_node(package, "packagedElement", "InstanceSpecification", object_id, name=obj.name)
    node.set("classifier", builder.get_id(obj.cls))
    for attribute, value in iter_slots(obj):
        slot = add_node(node, "slot", "Slot", builder.make_id(object_id, attribute.name))
        slot.set("definingFeature", builder.get_id(attribute))
        # A slot lists the items of a flat collection; a nested one is a single expression.
        items = value.items if isinstance(value, Collection) else (value,)
        for item in (value,) if Collection in map(type, items) else items:
            _write_value(builder, slot, item)


def _write_link(builder: XmiBuilder, package: Xml, link: Link) -> None:
    association = link.association
    if link.qualifiers:
        message = f"UML links have no qualifier values, so those of `{association}` are left out"
        builder.add_warning(association, message)
        return
    if link.object is not None:
        message = f"the link objects of `{association}` lose their names and values"
        builder.add_warning(association, message, "Keep the .soil script beside the model.")
    link_id = builder.make_id(association, *link.participants)
    node = add_node(package, "packagedElement", "InstanceSpecification", link_id)
    node.set("classifier", builder.get_id(association.link_class or association))
    for end, obj in zip(association.ends, link.participants, strict=True):
        slot = add_node(node, "slot", "Slot", builder.make_id(link_id, end))
        slot.set("definingFeature", builder.get_id(end))
        _write_value(builder, slot, obj)


def _write_value(builder: XmiBuilder, slot: Xml, value: object) -> None:
    if isinstance(value, Object):
        builder.add_child(slot, "value", "InstanceValue", instance=builder.get_id(value))
    elif isinstance(value, Collection | Record):
        builder.add_opaque_text(slot, "value", Ocl(format_value_expression(value)))
    elif value is None:
        builder.add_child(slot, "value", "LiteralNull")
    else:
        builder.add_literal(slot, "value", value)
