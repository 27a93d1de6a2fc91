"""Build the type that a node represents. A classifier joins the model when it is first needed."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Literal, get_args
from urllib.parse import unquote

from umlrl.frontend.readers.formats.xmi.context import XmiContext
from umlrl.frontend.readers.formats.xmi.dialects import get_referent_name
from umlrl.frontend.readers.formats.xmi.nodes import (
    CLASS_METACLASSES,
    MACHINE_METACLASSES,
    XmiNode,
    filter_metaclass,
)
from umlrl.frontend.readers.formats.xmi.sysml import get_documentation_stereotype
from umlrl.frontend.readers.formats.xmi.values import read_multiplicity
from umlrl.frontend.readers.notations.type_names import find_primitive_type
from umlrl.ir.diagnostics import InvalidModel
from umlrl.ir.model.metamodel import MAX_ANCESTORS, Class, Enumeration
from umlrl.ir.model.types import ANY, CollectionKind, CollectionType, TupleType, Type

# The suffixes of the ids in ArgoUML's built-in profiles, which are not among a user's files.
_ARGOUML_TYPE_NAMES = {
    r"uml14\.xmi#.*087[CD]|java\.xmi#.*08(5[2456]|6[5CDE]|72)": "Integer",
    r"uml14\.xmi#.*087E|java\.xmi#.*08(5[19]|7[14])": "String",
    r"uml14\.xmi#.*0880|java\.xmi#.*08(53|73)": "Boolean",
    r"java\.xmi#.*08(5[78]|6[4F]|70)": "Real",
    r"java\.xmi#.*086B": "void",
}
_MAX_BRACKET_COUNT = 100
_TUPLE_PART = re.compile(r"(?:[^,()]|\((?:[^()]|\([^()]*\))*+\))++")
_COLLECTION_KINDS: dict[str, CollectionKind] = {
    **{kind.lower(): kind for kind in get_args(CollectionKind)},
    **dict.fromkeys(("list", "arraylist", "vector"), "Sequence"),
}
_CLASS_KINDS: dict[str, Literal["class", "dataType", "signal", "interface"]]
_CLASS_KINDS = {"Interface": "interface", "Signal": "signal", "DataType": "dataType"}


class XmiTypeBuilder:
    """Builds and caches types. Type names in text resolve to `declared_nodes`."""

    def __init__(self, context: XmiContext, declared_nodes: list[XmiNode]) -> None:
        self._context, self._model = context, context.model
        self._nodes_by_name = {node.name: node for node in reversed(declared_nodes)}
        self._types: dict[XmiNode, Type] = {}
        self._opaque_types: dict[str, Class] = {}

    def get_type(self, node: XmiNode) -> Type:
        """Return the type that the classifier `node` represents."""
        if node not in self._types:
            self._types[node] = ANY  # It ends the recursion if the definition is cyclic.
            self._types[node] = self._build_type(node)
        return self._types[node]

    def get_class(self, node: XmiNode | None) -> Class | None:
        """Return the class or interface that `node` represents, or None if it is neither."""
        if not node or node.is_reference or not (is_class(node) or node.metaclass == "Interface"):
            return None
        return type_ if isinstance(type_ := self.get_type(node), Class) else None

    def get_declared_type(self, node: XmiNode) -> Type:
        """Return the type of the property or parameter `node`, a collection if multivalued."""
        element_type = self._get_element_type(node)
        if (multiplicity := read_multiplicity(node)) and multiplicity.is_to_one:
            return element_type
        is_ordered = node.get_flag("isOrdered")
        if node.get_flag("isUnique", True):
            return CollectionType("OrderedSet" if is_ordered else "Set", element_type)
        return CollectionType("Sequence" if is_ordered else "Bag", element_type)

    def _get_element_type(self, node: XmiNode) -> Type:
        type_node, type_name = node.get_element("type"), node.attributes.get("typeName", "")
        if type_node is None or type_node.is_reference or not type_node.name:
            type_name = type_name or (get_reference_name(type_node) if type_node else "")
            return self._parse_type_name(type_name, node)
        name, type_name = type_node.name, type_name.strip()
        is_known = find_primitive_type(type_name) or type_name in self._nodes_by_name
        # Enterprise Architect keeps the stale reference when an attribute's type is changed.
        if is_known and type_name not in ("", name):
            if (type_ := self._parse_type_name(type_name, node)) is not self.get_type(type_node):
                message = f"`{node.name}` refers to the type `{name}`, but the tool's own record"
                message += f" says `{type_name}`, which is used"
                self._context.diagnostics.add_note(node.location, message)
            return type_
        is_empty = is_enumeration(type_node) and not _list_literals(type_node)
        if is_empty and not find_primitive_type(name):
            message = f"the enumeration `{name}` has no literals, so its values are unknown"
            hint = "Add its literals in the UML tool, or give what uses it another type."
            self._context.diagnostics.add_warning(type_node.location, message, hint)
        return self.get_type(type_node)

    def _build_type(self, node: XmiNode) -> Type:
        name, metaclass, has_features = node.name, node.metaclass, _has_features(node)
        # Tools create an empty class for each type name that they don't know, even `String`.
        can_be_primitive = name.islower() or name in ("Boolean", "String")
        can_be_primitive |= metaclass not in (*CLASS_METACLASSES, "Enumeration")
        if name and can_be_primitive and not has_features and (type_ := find_primitive_type(name)):
            return type_
        if is_enumeration(node):
            return self._build_enumeration(node)
        is_structured = metaclass == "DataType" and has_features
        if is_class(node) or is_structured or metaclass in ("Interface", "Signal"):
            return self._build_class(node)
        generalizations = node.get_children("generalization")
        if not (generalizations and (general := generalizations[0].get_element("general"))):
            return self._parse_type_name(name, node)
        if general.is_reference:
            return self._parse_type_name(get_reference_name(general), node)
        return self.get_type(general)

    def _parse_type_name(self, name: str, origin: XmiNode) -> Type:
        """Return the type for a `name` in the node `origin`, such as `int[]` or `Set(Valve)`."""
        name = name.strip(" ,;")
        if primitive := find_primitive_type(name):
            return primitive
        if sum(map(name.count, "(<")) > _MAX_BRACKET_COUNT:
            raise InvalidModel.from_message(origin.location, "this type is nested too deeply")
        if array := re.fullmatch(r"([^\[]+)\[([\d.*]*)\]", name):
            element = self._parse_type_name(array[1], origin)
            return element if array[2] in ("1", "0..1") else CollectionType("Sequence", element)
        generic = re.fullmatch(r"(?:std::)?(\w+)[<(](.+)[>)]", name)
        if generic and (kind := _COLLECTION_KINDS.get(generic[1].lower())):
            return CollectionType(kind, self._parse_type_name(generic[2], origin))
        if generic and generic[1] == "Tuple":
            parts = (part.partition(":") for part in _TUPLE_PART.findall(generic[2]))
            fields = ((key.strip(), self._parse_type_name(text, origin)) for key, _, text in parts)
            return TupleType(tuple(fields))
        if (node := self._nodes_by_name.get(name, origin)) is not origin:
            return self.get_type(node)
        if name not in self._opaque_types:
            cls = Class(self._context.claim_name(name, self._model), "dataType")
            self._opaque_types[name], cls.location = cls, origin.location
            self._model.classifiers.append(cls)
            self._model.opaque_types.add(cls)
        return self._opaque_types[name]

    def _build_enumeration(self, node: XmiNode) -> Type:
        if not (literal_nodes := _list_literals(node)):
            return self._parse_type_name(node.name, node)
        context = self._context
        enumeration = Enumeration(context.claim_node_name(node, self._model, "Enumeration"))
        context.register_element(node, enumeration)
        for literal_node in literal_nodes:
            name = context.claim_name(literal_node.name or "literal", enumeration)
            context.register_element(literal_node, enumeration.add_literal(name))
        self._model.enumerations.append(enumeration)
        return enumeration

    def _build_class(self, node: XmiNode) -> Class:
        name = self._context.claim_node_name(node, self._model, node.metaclass)
        kind = _CLASS_KINDS.get(node.metaclass, "class")
        cls = Class(name, kind, abstract=node.get_flag("isAbstract") or kind == "interface")
        self._context.register_element(node, cls)
        self._model.classifiers.append(cls)
        self._context.pending_classes.append((node, cls))
        return cls


def is_enumeration(node: XmiNode) -> bool:
    """Return whether `node` is an enumeration. UML 1.3 tools write one as a stereotyped class."""
    if node.metaclass != "Class":
        return node.metaclass == "Enumeration"
    names = [mark.name for mark, _ in node.annotations.stereotypes]
    names.append(node.annotations.tagged_values.get("stereotype", ""))
    return any(name.lower() in ("enumeration", "enum") for name in names)


def is_value_type(node: XmiNode | None) -> bool:
    """Return whether `node` is a primitive type, an enumeration or a data type."""
    if node is None:
        return False
    if node.metaclass in ("PrimitiveType", "DataType") or is_enumeration(node):
        return True
    return node.is_reference and find_primitive_type(get_reference_name(node)) is not None


def is_class(node: XmiNode) -> bool:
    """Return whether `node` is a class, or a component, node or actor with a state machine."""
    if get_documentation_stereotype(node):
        return False
    if node.metaclass in CLASS_METACLASSES:
        return not is_enumeration(node) and node.tag != "ownedParameteredElement"
    can_own_machine = node.metaclass in ("Component", "Node", "Actor")
    behaviors = node.get_children("ownedBehavior") if can_own_machine else ()
    return any(filter_metaclass(behaviors, *MACHINE_METACLASSES))


def is_diagram_artifact(cls: XmiNode) -> bool:
    """Return whether `cls` is an unnamed empty class, which tools create for text and frames."""
    return not (cls.name or _has_features(cls))


def get_reference_name(reference: XmiNode) -> str:
    """Return the name of a type that is defined in a library or in a missing file."""
    if name := get_referent_name(reference) or reference.name:
        return name
    href = reference.attributes.get("href") or reference.attributes.get("xmi.idref", "")
    _, is_argouml, profile_href = href.rpartition("default-")
    for pattern, name in _ARGOUML_TYPE_NAMES.items() if is_argouml else ():
        if re.fullmatch(pattern, profile_href):
            return name
    # `#//EInt`, `#String` and Enterprise Architect's `EAJava_int` all end in the name.
    fragment = unquote(re.split(r"[#|]", href)[-1].partition("?")[0]).rpartition("/")[2]
    return re.sub(r"^EA(?!ID)[^_]*_+|_id$", "", fragment)


def check_class_hierarchy(classes: list[Class]) -> None:
    """Raise InvalidModel if one of `classes` inherits from itself or has too many ancestors."""
    try:
        order = list(TopologicalSorter({cls: cls.parents for cls in classes}).static_order())
    except CycleError as error:
        cycle = error.args[1]
        message = f"`{cycle[0]}` inherits from itself: {' < '.join(map(str, cycle[::-1]))}"
        raise InvalidModel.from_message(cycle[0].location, message) from None
    ancestors: dict[Class, set[Class]] = {}
    for cls in order:
        ancestors[cls] = set(cls.parents).union(*(ancestors[parent] for parent in cls.parents))
        if len(ancestors[cls]) > MAX_ANCESTORS:
            message = f"`{cls}` has more than {MAX_ANCESTORS} ancestors"
            raise InvalidModel.from_message(cls.location, message)


def _has_features(node: XmiNode) -> bool:
    return bool(node.get_children("ownedAttribute", "ownedOperation", "ownedBehavior"))


def _list_literals(enumeration: XmiNode) -> list[XmiNode]:
    return enumeration.get_children("ownedLiteral") or enumeration.get_children("ownedAttribute")
