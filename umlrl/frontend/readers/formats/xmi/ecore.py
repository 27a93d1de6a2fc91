"""Convert Ecore models and their instances into UML nodes. pyecore resolves their references."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import Any, Never

from pyecore import ecore
from pyecore.resources import ResourceSet

from umlrl.frontend.readers.formats.xmi.document_loader import XmiDocumentLoader
from umlrl.frontend.readers.formats.xmi.ecore_resource import SanitizedResource, split_href
from umlrl.frontend.readers.formats.xmi.nodes import (
    NAMESPACE_ATTRIBUTE,
    XmiDocument,
    XmiNode,
    list_top_nodes,
)
from umlrl.ir.diagnostics import InvalidModel
from umlrl.ir.model.naming import get_default_role

_UML_METACLASSES = {
    "EPackage": "Package",
    "EClass": "Class",
    "EEnum": "Enumeration",
    "EDataType": "DataType",
}
_UML_TAGS = {
    "eClassifiers": "packagedElement",
    "eSubpackages": "packagedElement",
    "eStructuralFeatures": "ownedAttribute",
    "eOperations": "ownedOperation",
    "eParameters": "ownedParameter",
    "eLiterals": "ownedLiteral",
}


class EcoreConverter(ResourceSet):  # type: ignore[misc]
    """A pyecore resource set that opens no file itself, so that the loader's limits apply."""

    def __init__(self, loader: XmiDocumentLoader) -> None:
        super().__init__()
        self._loader = loader
        self._resources: dict[XmiDocument, SanitizedResource] = {}
        self._nodes: dict[ecore.EObject, XmiNode] = {}

    def can_resolve(self, href: str, from_resource: object = None) -> bool:
        """Return whether `href` is in another file. pyecore calls it."""
        uri = split_href(href)[0]
        return bool(uri) and uri not in self.metamodel_registry

    def resolve(self, href: str, from_resource: SanitizedResource) -> ecore.EObject:
        """Return the object at `href`, or raise FileNotFoundError. pyecore calls it."""
        uri, fragment = split_href(href)
        if (document := self._loader.load_referenced_document(from_resource.document, uri)) is None:
            raise FileNotFoundError(f"`{uri}` is missing")
        return self._load_resource(document).resolve(f"#{fragment}")

    def get_resource(self, uri: Any, options: object = None) -> Never:
        """Raise FileNotFoundError, so that pyecore never opens or fetches `uri`."""
        raise FileNotFoundError(f"`{uri.plain}` is missing")

    def convert_model(self, document: XmiDocument) -> None:
        """Rewrite the nodes of `document`, and of the files that it refers to, as UML nodes."""
        self._load_resource(document)
        converted_count = 0
        # Converting an element may load another file, and so add nodes.
        while pending := list(self._nodes.items())[converted_count:]:
            converted_count += len(pending)
            for element, node in pending:
                self._convert_element(element, node)

    def convert_objects(self, document: XmiDocument) -> list[XmiNode]:
        """Return an InstanceSpecification for each object in the instance file `document`."""
        packages = {item.nsURI: item for item in self._nodes if isinstance(item, ecore.EPackage)}
        self.metamodel_registry.update(packages)
        for top in list_top_nodes(document.roots[0]):
            if (namespace := top.attributes[NAMESPACE_ATTRIBUTE]) not in packages:
                message = f"this is an instance of `{namespace}`, not of this model"
                raise InvalidModel.from_message(top.location, message)
        roots, counts = self._load_resource(document).contents, Counter[str]()
        objects = [object_ for root in roots for object_ in _iter_contents(root)]
        specifications = {
            object_: self._build_specification(object_, counts) for object_ in objects
        }
        for object_ in specifications:
            for feature in object_.eClass.eAllStructuralFeatures():
                node = self._nodes.get(feature)
                if node and not feature.derived and not node.get_flag("isDerived"):
                    self._add_slot(object_, feature, specifications)
        return list(specifications.values())

    def _is_available(self, origin: XmiDocument, href: str) -> bool:
        uri = split_href(href)[0]
        return not uri or self._loader.load_referenced_document(origin, uri) is not None

    def _load_resource(self, document: XmiDocument) -> SanitizedResource:
        if document not in self._resources:
            resource = SanitizedResource(document, partial(self._is_available, document))
            resource.resource_set = self
            resource.decoders.insert(0, self)
            self._resources[document] = resource
            self._nodes |= resource.load_objects()
        return self._resources[document]

    def _find_node(self, element: ecore.EObject | None) -> XmiNode | None:
        """Return the node of `element`, or None if it is part of Ecore or in a missing file."""
        try:
            return self._nodes.get(None if element is None else element.force_resolve())
        except Exception:  # pyecore has no exception type of its own.
            return None

    def _convert_element(self, element: ecore.EObject, node: XmiNode) -> None:
        node.tag = _UML_TAGS.get(node.tag, node.tag)
        node.metaclass = _UML_METACLASSES.get(element.eClass.name, node.metaclass)
        if isinstance(element, ecore.EClass):
            self._convert_class(element, node)
        elif isinstance(element, ecore.EOperation):
            if element.eType is not None or element.eGenericType is not None:
                # Ecore has no flag for queries, so an operation is one unless it shows an effect.
                bodies = " ".join(child.get_value("body") for child in node.walk())
                node.attributes["isQuery"] = str("@pre" not in bodies and "oclIsNew" not in bodies)
                self._set_type(element, node, node.add_child("ownedParameter", direction="return"))
        elif isinstance(element, ecore.ETypedElement):
            self._set_type(element, node, node)
        elif node.metaclass == "DataType" and element.instanceClassName:
            node.attributes["name"] = element.instanceClassName.rpartition(".")[2]
        literal = node.attributes.get("defaultValueLiteral")
        if isinstance(element, ecore.EReference):
            self._convert_reference(element, node)
        elif literal is not None and not node.get_children("defaultValue"):
            node.add_child("defaultValue", "LiteralString", value=literal)

    def _convert_class(self, cls: ecore.EClass, node: XmiNode) -> None:
        node.attributes["isAbstract"] = str(cls.abstract or cls.interface)
        generic_parents = [generic_type.eClassifier for generic_type in cls.eGenericSuperTypes]
        generic_nodes = node.get_children("eGenericSuperTypes")
        hrefs = [child.get_value("eClassifier") for child in generic_nodes]
        for parent, href in zip_longest([*generic_parents, *cls.eSuperTypes], hrefs):
            generalization = node.add_child("generalization", "Generalization")
            if parent_node := self._find_node(parent):
                generalization.add_reference("general", parent_node)
            else:
                generalization.add_child("general", href=href or "?")

    def _set_type(self, element: ecore.ETypedElement, source: XmiNode, target: XmiNode) -> None:
        """Copy the type and multiplicity of `element`, whose own node is `source`, to `target`."""
        generic = element.eGenericType
        if type_node := self._find_node(element.eType if generic is None else generic.eClassifier):
            target.add_reference("type", type_node)
        else:
            nodes = (source, *source.get_children("eType", "eGenericType"))
            keys = ("eType", "eClassifier", "href")
            hrefs = (node.get_value(key) for node in nodes for key in keys)
            target.attributes["typeName"] = "".join(hrefs).rpartition("/")[2]
        upper = "*" if element.upperBound < 0 else element.upperBound
        target.attributes["multiplicity"] = f"{max(0, element.lowerBound)}..{upper}"
        target.attributes |= {"isOrdered": str(element.ordered), "isUnique": str(element.unique)}

    def _convert_reference(self, reference: ecore.EReference, node: XmiNode) -> None:
        """Add an association for `reference` and its opposite, which need not be declared."""
        node.attributes["aggregation"] = "composite" if reference.containment else "none"
        node.attributes["isReference"] = "true"
        opposite, owner = self._find_node(reference.eOpposite), node.parent
        if node.get_element("association") or (node.get_flag("isDerived") and opposite is None):
            return
        assert owner is not None and owner.parent is not None
        name = f"{owner.name}_{node.name}"
        association = owner.parent.add_child("packagedElement", "Association", node, name=name)
        if opposite is None or opposite is node:
            bounds = "0..1" if reference.containment else "*"
            opposite = association.add_child("ownedEnd", "Property", multiplicity=bounds)
            opposite.add_reference("type", owner)
        for end in (opposite, node):
            association.add_reference("memberEnd", end)
            end.add_reference("association", association)

    def _build_specification(self, object_: ecore.EObject, counts: Counter[str]) -> XmiNode:
        """Return the node for `object_`. `counts` numbers the objects of each class."""
        source, cls = self._nodes[object_], object_.eClass
        if cls not in self._nodes:
            raise InvalidModel.from_message(source.location, f"the model has no class `{cls.name}`")
        counts[cls.name] += 1
        id_keys = [attribute.name for attribute in cls.eAllAttributes() if attribute.iD]
        names = filter(str.isidentifier, map(source.get_value, (*id_keys, "name")))
        name = next(names, f"{get_default_role(cls.name)}{counts[cls.name]}")
        node = XmiNode("", "InstanceSpecification", {"name": name}, source.document, source.line)
        node.add_reference("classifier", self._nodes[cls])
        return node

    def _add_slot(
        self, object_: ecore.EObject, feature: ecore.EObject, specifications: dict[object, XmiNode]
    ) -> None:
        # EMF omits a value that equals the type's default, which pyecore then supplies.
        if not object_.eIsSet(feature) and self._nodes[feature].get_children("defaultValue"):
            return
        slot = specifications[object_].add_child("slot", "Slot")
        slot.add_reference("definingFeature", self._nodes[feature])
        for value in _list_values(object_, feature):
            if feature.is_attribute:
                text = str(value).lower() if isinstance(value, bool) else str(value)
                slot.add_child("value", "LiteralString", value=text)
            elif isinstance(value, ecore.EProxy) or value not in specifications:
                message = f"`{feature.name}` refers to an object that this file doesn't contain"
                hint = "Keep all objects in one file."
                raise InvalidModel.from_message(slot.location, message, hint)
            else:
                node = slot.add_child("value", "InstanceValue")
                node.add_reference("instance", specifications[value])


def _list_values(object_: ecore.EObject, feature: ecore.EStructuralFeature) -> list[Any]:
    values = object_.eGet(feature) if feature.many else [object_.eGet(feature)]
    return [value for value in values if value is not None]


def _iter_contents(root: ecore.EObject) -> Iterator[ecore.EObject]:
    """Yield `root` and all objects that it contains, in the declaration order of the features."""
    yield root
    for feature in root.eClass.eAllStructuralFeatures():
        if feature.is_reference and feature.containment and not feature.derived:
            for child in _list_values(root, feature):
                if not isinstance(child, ecore.EProxy):
                    yield from _iter_contents(child)
