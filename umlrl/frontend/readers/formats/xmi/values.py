"""Extract the text of a value, constraint or behavior, and the multiplicity of a property."""

import re
from itertools import chain, repeat

from umlrl.frontend.readers.formats.xmi.nodes import XmiNode
from umlrl.frontend.readers.imported_model import RawText
from umlrl.frontend.readers.notations.languages import LANGUAGE_DIAGRAM, is_ocl_or_soil
from umlrl.ir.model.metamodel import Multiplicity

_LITERAL_DEFAULTS = {
    "LiteralBoolean": "false",
    "LiteralInteger": "0",
    "LiteralReal": "0.0",
    "LiteralUnlimitedNatural": "0",
    "LiteralNull": "null",
}
_UNLIMITED_BOUNDS = ("*", "-1", "n")
_MAX_VALUE_DEPTH = 8
"""Limits how far nested values are followed, since references may form a cycle."""
_GENERATED_GUARD_NAME = re.compile(r"(?i)(guard|constraint|(opaque)?expression|anon)?[\s_]*\d*")


def get_value_text(node: XmiNode | None, depth: int = 0) -> RawText | None:
    """Return the text of the value specification `node`, or None if it is empty."""
    if node is None or depth == _MAX_VALUE_DEPTH:
        return None
    if node.metaclass == "InstanceValue":
        name = (node.get_element("instance") or node).name
        return RawText(name or "an instance in another file", node.location)
    if node.metaclass in _LITERAL_DEFAULTS:
        return RawText(node.get_value("value") or _LITERAL_DEFAULTS[node.metaclass], node.location)
    if body := _select_body(node):
        return body
    if (text := node.get_value("value") or node.get_value("symbol") or node.text).strip():
        return RawText(text, node.location)
    return get_value_text(node.get_element("expr", "expression", "min"), depth + 1)


def get_constraint_text(constraint: XmiNode | None) -> RawText | None:
    """Return the text of the specification of `constraint`, or None if it is empty."""
    if constraint is None:
        return None
    if constraint.is_reference:
        return RawText("a constraint in another file", constraint.location, LANGUAGE_DIAGRAM)
    inline_text = get_inline_text(constraint, "specification")
    return inline_text or get_value_text(constraint.get_element("specification") or constraint)


def get_inline_text(node: XmiNode, name: str) -> RawText | None:
    """Return the XML attribute `name` of `node` if it holds text where UML expects an id."""
    text = node.attributes.get(name, "")
    is_text = text.strip() and text not in node.document.nodes_by_id
    return RawText(text, node.location) if is_text else None


def get_guard_text(guard: XmiNode | None) -> RawText | None:
    """Return the text of `guard`, or else its name unless the tool generated that."""
    if guard is None:
        return None
    names = (node.name for node in (guard, *guard.get_children("specification", "expression")))
    name = next((name for name in names if not _GENERATED_GUARD_NAME.fullmatch(name)), None)
    return get_constraint_text(guard) or (RawText(name, guard.location) if name else None)


def get_behavior_text(behavior: XmiNode | None) -> RawText | None:
    """Return the body of `behavior`, or else its name, or None if it has neither."""
    if behavior is None:
        return None
    if body := _select_body(behavior):
        return body
    if actions := behavior.get_children("action"):
        texts = [raw_text.text for raw_text in map(get_behavior_text, actions) if raw_text]
        return RawText(";\n".join(texts), behavior.location) if texts else None
    if script := get_value_text(behavior.get_element("script")):
        return script
    if behavior.is_reference or behavior.get_children("node", "ownedNode", "region", "fragment"):
        name = behavior.name or f"an unnamed {behavior.tag}"
        return RawText(name, behavior.location, LANGUAGE_DIAGRAM)
    operations = behavior.get_elements("ownedOperation", "operation")
    name = "\n".join(node.get_value("name") for node in operations) or behavior.get_value("name")
    return RawText(name, behavior.location) if name.strip() else None


def _select_body(node: XmiNode) -> RawText | None:
    """Return the OCL or SOIL body of an opaque element, or else its first one."""
    languages = chain(node.get_values("language"), repeat(""))
    origins = node.get_children("body") or [node]
    bodies = [
        RawText(body, origin.location, language)
        for body, origin, language in zip(node.get_values("body"), origins, languages, strict=False)
        if body.strip()
    ]
    return min(bodies, key=lambda body: not is_ocl_or_soil(body.language), default=None)


def read_multiplicity(node: XmiNode) -> Multiplicity | None:
    """Return the multiplicity of the property `node`, or None if its bounds are not numbers."""
    text = node.attributes.get("multiplicity", "").strip()
    if not text:
        lower, upper = _get_bound(node, "lower", "0"), _get_bound(node, "upper", "1")
        text = upper if ".." in upper else f"{lower}..{upper}"
    ranges = []
    for part in text.lower().replace(" ", "").replace("unspecified", "1").split(","):
        match = re.fullmatch(r"(?:(\d{1,9}|\*|-1)\.\.)?(\d{1,9}|\*|-1|n)", part)
        if match is None:
            return None
        lower, upper = match[1] or match[2], match[2]
        minimum = 0 if lower in _UNLIMITED_BOUNDS else int(lower)
        ranges.append((minimum, None if upper in _UNLIMITED_BOUNDS else max(minimum, int(upper))))
    return Multiplicity(tuple(ranges))


def _get_bound(node: XmiNode, name: str, empty_literal_value: str) -> str:
    if literal := node.get_element(f"{name}Value"):
        text = literal.get_value("value") or literal.get_value("body")
        return text.strip() or empty_literal_value
    return node.get_value(name, "1")
