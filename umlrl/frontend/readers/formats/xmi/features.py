"""Build the parents, attributes and operations of a class."""

from dataclasses import dataclass

from umlrl.frontend.readers.formats.xmi.classifiers import (
    XmiTypeBuilder,
    get_reference_name,
    is_value_type,
)
from umlrl.frontend.readers.formats.xmi.constraints import XmiConstraintBuilder
from umlrl.frontend.readers.formats.xmi.context import XmiContext
from umlrl.frontend.readers.formats.xmi.nodes import XmiNode
from umlrl.frontend.readers.formats.xmi.sysml import get_documentation_stereotype
from umlrl.frontend.readers.formats.xmi.values import (
    get_behavior_text,
    get_value_text,
    read_multiplicity,
)
from umlrl.frontend.readers.imported_model import RawText
from umlrl.frontend.readers.notations.languages import is_ocl
from umlrl.ir.model.metamodel import Attribute, Class, Operation, Parameter
from umlrl.ir.model.naming import Namespace
from umlrl.ir.model.text import Ocl, Soil
from umlrl.ir.model.types import VOID
from umlrl.runtime.core.assumptions import AssumptionKind


@dataclass(frozen=True)
class XmiFeatureBuilder:
    """Adds features to the classes that `types` has created."""

    context: XmiContext
    types: XmiTypeBuilder
    constraints: XmiConstraintBuilder

    def add_features(self, node: XmiNode, cls: Class) -> None:
        """Add to `cls` the parents, attributes and operations of its `node`."""
        for relation in node.get_children("generalization", "interfaceRealization"):
            self._add_parent(relation, cls)
        for child in filter(is_attribute, node.children):
            self.add_attribute(child, cls)
        names = Namespace()
        for child in node.get_children("ownedOperation"):
            if not child.get_flag("isInvariant") and not get_documentation_stereotype(child):
                self._add_operation(child, cls, names.claim_name(child.name or "operation"))

    def add_attribute(self, node: XmiNode, cls: Class) -> None:
        """Add the property `node` to `cls`, unless its type is SysML documentation."""
        context = self.context
        if (type_node := node.get_element("type")) and get_documentation_stereotype(type_node):
            return
        name = context.claim_node_name(node, cls, "attribute")
        self.check_multiplicity(node, cls, name)
        attribute = Attribute(name, cls, self.types.get_declared_type(node))
        value = context.model.add_text(Ocl, get_value_text(node.get_element("defaultValue")))
        if node.get_flag("isDerived"):
            attribute.derivation = value
        else:
            attribute.initial = value
        if node.get_flag("isStatic") and not node.get_flag("isReadOnly"):
            message = f"`{attribute}` is static, but each object gets a value of its own"
            context.diagnostics.report_omission(node.location, message)
        context.register_element(node, attribute)
        cls.attributes.append(attribute)

    def check_multiplicity(self, node: XmiNode, cls: Class, name: str) -> None:
        """Record an assumption if the bounds of the property `node` are not numbers."""
        if read_multiplicity(node) is None:
            message = f"the multiplicity of `{name}` at `{cls}` is not numeric, so it is `*`"
            label = f"{name}: multiplicity"
            element = self.context.add_unresolved(cls, label, node.location, message)
            element.assumption_kind = AssumptionKind.REPAIR

    def set_method(self, behavior: XmiNode, operation: Operation) -> None:
        """Make `behavior` the body of `operation`, unless that already has one."""
        raw_text, model = get_behavior_text(behavior), self.context.model
        # A method without a body is often named after its operation.
        if operation.body or not raw_text or raw_text == RawText(operation.name, raw_text.location):
            return
        if operation.result and (operation.is_query or is_ocl(raw_text.language)):
            operation.body, operation.is_query = model.add_text(Ocl, raw_text), True
        else:
            operation.body = model.add_text(Soil, raw_text)

    def _add_parent(self, relation: XmiNode, cls: Class) -> None:
        general = relation.get_element("general", "contract")
        if general and not general.is_reference:
            parent = self.types.get_type(general)
            if isinstance(parent, Class) and parent not in self.context.model.opaque_types:
                cls.parents = list(dict.fromkeys([*cls.parents, parent]))
        elif relation.tag == "generalization" and not relation.is_reference:
            name = get_reference_name(general) if general else "?"
            message = f"`{cls}` inherits from `{name}`, which is in a missing file, and is left out"
            self.context.add_unresolved(cls, f"< {name}", relation.location, message)

    def _add_operation(self, node: XmiNode, cls: Class, name: str) -> None:
        if node.name not in ("", name):
            message = f"`{node.name}` is overloaded, so this one is `{name}`"
            self.context.diagnostics.add_note(node.location, message)
        operation = Operation(name, cls, is_query=node.get_flag("isQuery"))
        operation.is_public = node.get_value("visibility").lower() in ("public", "")
        parameter_names = Namespace()
        for child in node.get_children("ownedParameter"):
            type_ = self.types.get_declared_type(child)
            if child.get_value("direction") != "return":
                name = parameter_names.claim_name(child.name or "argument")
                operation.parameters.append(Parameter(name, type_, location=child.location))
            elif type_ is not VOID and (child.get_element("type") or operation.is_query):
                operation.result = type_
        self.context.register_element(node, operation)
        cls.operations.append(operation)
        for behavior in node.get_elements("method"):
            self.set_method(behavior, operation)
        self.constraints.add_operation_constraints(node, operation)


def is_attribute(node: XmiNode) -> bool:
    """Return whether `node` is a property that is no association end, or a port with a value."""
    if node.tag != "ownedAttribute" or node.is_reference or node.get_element("association"):
        return False
    is_value_port = node.metaclass == "Port" and is_value_type(node.get_element("type"))
    return is_value_port or node.metaclass == "Property"
