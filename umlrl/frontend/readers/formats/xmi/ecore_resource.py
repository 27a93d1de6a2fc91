"""Pass a file to pyecore, without the content that it would execute, fetch or fail on."""

import io
import re
from collections.abc import Callable
from typing import Any

from lxml import etree
from pyecore.ecore import EObject, EPackage
from pyecore.resources import URI
from pyecore.resources.xmi import XMIResource

from umlrl.frontend.readers.formats.xmi.nodes import NAMESPACE_ATTRIBUTE, XmiDocument, XmiNode
from umlrl.frontend.readers.formats.xmi.parsing import read_xml_contents
from umlrl.ir.diagnostics import InvalidModel

_XMI_NAMESPACE = "http://www.omg.org/XMI"
_ECORE_NAMESPACE = "http://www.eclipse.org/emf/2002/Ecore"
_ECORE_FILE = re.compile(r"[^\s#]*org\.eclipse\.emf\.ecore/model/Ecore\.ecore(?=#)")
# None of these affects the values of an object.
_DROPPED_FEATURES = (
    *("eAnnotations", "eKeys", "eExceptions", "eGenericExceptions"),
    *("eTypeParameter", "eTypeParameters", "eTypeArguments"),
)
_FEATURELESS_PARENTS = (f"{_ECORE_NAMESPACE}#//EObject", f"{_ECORE_NAMESPACE}#//EModelElement")

type HrefPredicate = Callable[[str], bool]


def split_href(href: str) -> tuple[str, str]:
    """Return the URI and the fragment of `href`, which may begin with a metaclass."""
    uri, _, fragment = href.rpartition(" ")[2].rpartition("#")
    return uri, fragment


class SanitizedResource(XMIResource):  # type: ignore[misc]
    """A pyecore resource that tracks the current node, since pyecore's errors have no location."""

    def __init__(self, document: XmiDocument, is_available: HrefPredicate) -> None:
        data, self._nodes_by_id = _sanitize_document(document, is_available)
        uri = URI(str(document.path.resolve()))
        uri.create_instream = lambda: io.BytesIO(data)
        super().__init__(uri)
        self.document = document
        self._current_node, self._current_reference = document.roots[0], ""

    def load_objects(self) -> dict[EObject, XmiNode]:
        """Load the file and return the node of each object, or raise InvalidModel."""
        try:
            self.load()
        except InvalidModel:
            raise
        except Exception as error:  # pyecore has no exception type of its own.
            raise self._convert_error(error) from None
        objects = self.uuid_dict
        return {objects[key]: node for key, node in self._nodes_by_id.items() if key in objects}

    def resolve(self, fragment: str, resource: object = None) -> EObject:
        """Record `fragment` for error messages, and resolve it. pyecore calls it."""
        self._current_reference = self.normalize(fragment)
        return super().resolve(fragment, resource)

    def _init_modelroot(self, element: Any) -> EObject:
        self._current_node = self._nodes_by_id[element.get(self.xmiid)]
        root = super()._init_modelroot(element)
        # pyecore ignores the unknown attributes of a root, and of no other object.
        for name in element.attrib if not isinstance(root, EPackage) else ():
            if not name.startswith("{") and root.eClass.findEStructuralFeature(name) is None:
                message = f"`{root.eClass.name}` has no feature `{name}`"
                raise InvalidModel.from_message(self._current_node.location, message)
        return root

    def _decode_eobject(self, element: Any, parent: EObject) -> None:
        self._current_node = self._nodes_by_id[element.get(self.xmiid)]
        super()._decode_eobject(element, parent)

    def _convert_error(self, error: Exception) -> InvalidModel:
        node, hint = self._current_node, ""
        if reference := self._current_reference:
            users = (user for user in self._nodes_by_id.values() if _has_reference(user, reference))
            node = min(users, key=lambda user: user.line, default=node)
            message = f"`{reference}` refers to no element of the expected type"
        elif match := re.match(r'Feature "?([^\s"]+).* for (?:type )?(\w+)', str(error)):
            message = f"`{match[2]}` has no feature `{match[1]}`"
        else:
            message = f"this <{node.tag}> doesn't conform to its metamodel"
            # The line numbers in pyecore's messages refer to the sanitized text.
            hint = re.sub(r",.* line \d+$", "", str(error)) if isinstance(error, ValueError) else ""
        return InvalidModel.from_message(node.location, message, hint)


def _has_reference(node: XmiNode, reference: str) -> bool:
    words = (word for value in node.attributes.values() for word in value.split())
    return any(word.removeprefix("#") == reference.removeprefix("#") for word in words)


def _sanitize_document(
    document: XmiDocument, is_available: HrefPredicate
) -> tuple[bytes, dict[str, XmiNode]]:
    """Return the XML for pyecore, in which each element has an id, and the node for each id."""
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    root: Any = etree.fromstring(read_xml_contents(document.path)[0], parser)
    namespaces = {"xmi": root.nsmap.get("xmi", _XMI_NAMESPACE)}
    etree.cleanup_namespaces(root, namespaces, keep_ns_prefixes=[*filter(None, root.nsmap), "xmi"])
    id_attribute, root_node = f"{{{root.nsmap['xmi']}}}id", document.roots[0]
    tops = (root_node, *root_node.children)
    is_model = any(node.attributes.get(NAMESPACE_ATTRIBUTE) == _ECORE_NAMESPACE for node in tops)
    nodes: dict[str, XmiNode] = {}
    stack = [(root, root_node)]
    while stack:
        element, node = stack.pop()
        if not element.get(id_attribute) or element.get(id_attribute) in nodes:
            element.set(id_attribute, f"node {len(nodes)}")
        nodes[element.get(id_attribute)] = node
        # pyecore builds Python source from these names, and executes it.
        if node.tag in ("eOperations", "eParameters"):
            element.set("name", f"name{len(nodes)}")
        children = list(zip(element, node.children, strict=False))
        if is_model:
            _remove_unsupported_content(element, node, is_available)
        stack += [pair for pair in children if pair[0].getparent() is not None]
    root.attrib.pop("{http://www.w3.org/2001/XMLSchema-instance}schemaLocation", None)
    return etree.tostring(root), nodes


def _remove_unsupported_content(element: Any, node: XmiNode, is_available: HrefPredicate) -> None:
    """Remove from the lxml `element` what pyecore fails on. `node` records the missing parents."""
    for name, value in element.items():
        if name in _DROPPED_FEATURES or (name == "eOpposite" and not is_available(value)):
            del element.attrib[name]
        elif "Ecore.ecore#" in value:
            element.set(name, _ECORE_FILE.sub(_ECORE_NAMESPACE, value))
    parents = element.attrib.pop("eSuperTypes", "").split()
    for child in list(element):
        if child.tag == "eSuperTypes":
            parents.append(_ECORE_FILE.sub(_ECORE_NAMESPACE, child.get("href", "")))
        if child.tag in (*_DROPPED_FEATURES, "eSuperTypes"):
            element.remove(child)
    # A word such as `ecore:EClass` is the metaclass of the reference that follows it.
    hrefs = [word for word in parents if "#" in word or ":" not in word]
    if available := [*filter(is_available, hrefs)]:
        element.set("eSuperTypes", " ".join(available))
    for href in hrefs:
        if href not in (*available, *_FEATURELESS_PARENTS):
            node.add_child("generalization", "Generalization").add_child("general", href=href)
