"""Convert the OCL and the marks in EAnnotations, which Ecore and Eclipse UML2 files have."""

import re

from umlrl.frontend.readers.formats.xmi.nodes import CLASS_METACLASSES, XmiNode
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.text import Text

_CLASS_METACLASSES = (*CLASS_METACLASSES, "EClass")
_OCL_OWNER_METACLASSES = (*_CLASS_METACLASSES, "Property", "Operation")
_OCL_SOURCE = re.compile(r"/ocl\b(?!/import)", re.IGNORECASE)


def convert_eannotations(node: XmiNode) -> None:
    """Convert the EAnnotations of `node` into constraints, default values and stereotypes."""
    details = [
        (annotation.get_value("source").strip('"'), detail)
        for annotation in node.get_children("eAnnotations")
        for detail in annotation.get_children("details")
    ]
    for source, detail in details:
        if _OCL_SOURCE.search(source) and node.metaclass in _OCL_OWNER_METACLASSES:
            _convert_ocl(node, detail)
    # Marks come second, since `Goal` names invariants.
    for source, detail in details:
        if source == "umlrl":
            _convert_mark(node, detail)


def _convert_ocl(node: XmiNode, detail: XmiNode) -> None:
    key, tag = detail.get_value("key"), "specification"
    if key.endswith("$message"):
        return
    if node.metaclass == "Property":
        node.remove_children("defaultValue")
        node.attributes["isDerived"] = str(key.startswith("deriv"))
        parent, tag = node, "defaultValue"
    elif node.metaclass != "Operation":
        parent = node.add_child("ownedRule", "Constraint", detail, name=key)
    elif clause := re.fullmatch(r"(pre|post)(?:condition)?_?(.*)", key):
        parent = node.add_child(f"{clause[1]}condition", "Constraint", detail, name=clause[2])
    elif node.parent and _has_diagnostics_parameter(node):
        node.attributes["isInvariant"] = "true"
        parent = node.parent.add_child("ownedRule", "Constraint", detail, name=node.name)
    else:
        parent = node.add_child("bodyCondition", "Constraint", detail)
    body = detail.get_value("value")
    parent.add_child(tag, "OpaqueExpression", detail, body=body, language="OCL", annotated="true")


def _has_diagnostics_parameter(operation: XmiNode) -> bool:
    """Detect EMF's other form of an invariant: an operation that takes a diagnostic chain."""
    parameters = operation.get_children("ownedParameter", "eParameters")
    return any(parameter.name == "diagnostics" for parameter in parameters)


def _convert_mark(node: XmiNode, detail: XmiNode) -> None:
    key, value, location = detail.get_value("key"), detail.get_value("value"), detail.location
    if key == "Goal" and node.metaclass in _CLASS_METACLASSES:
        rules = {rule.name: rule for rule in node.get_children("ownedRule")}
        # An unknown invariant name leaves the mark on the class, where it is reported.
        for name in value.replace(",", " ").split() or rules:
            rules.get(name, node).add_stereotype(Mark(key, location=location), "umlrl")
    elif match := re.fullmatch(r"(\w+)\.(\w+)", key):
        node.add_stereotype(Mark(match[1], {match[2]: Text(value, location)}, location), "umlrl")
    elif annotations := [text for text in (value, key) if text.lstrip().startswith("@")]:
        node.add_comment(annotations[0], detail)
    elif key in MARK_KINDS:
        node.add_comment(f"@{key}({value})", detail)
    else:
        node.add_stereotype(Mark(key, location=location), "umlrl")
