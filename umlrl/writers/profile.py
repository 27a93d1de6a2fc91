"""Write the marks as a UML profile, with the Ecore definition that Eclipse needs to apply it."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from umlrl.frontend.readers.notations.annotations import ARGUMENTS_TAG
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.writers.xml import (
    ECORE_NAMESPACE,
    UML_NAMESPACE,
    add_node,
    add_primitive_type,
    serialize_document,
)

PROFILE_NAMESPACE = "http:///schemas/umlrl/1"
PROFILE_DEFINITION_ID = "umlrl-definition"
"""The id of the profile's Ecore package."""

_UML2_SOURCE = "http://www.eclipse.org/uml2/2.0.0/UML"
_METAMODEL_URI = "pathmap://UML_METAMODELS/UML.metamodel.uml"
_METACLASSES = {
    "Model": "Package",
    "Invariant": "Constraint",
    "Attribute": "Property",
    "AssociationEnd": "Property",
}


def list_metaclasses(mark: str) -> list[str]:
    """Return the names of the UML metaclasses that `mark` extends."""
    return [_METACLASSES.get(kind.__name__, kind.__name__) for kind in MARK_KINDS[mark].targets]


def write_profile() -> str:
    """Return the XMI of a standalone profile with all marks, for use in a UML tool."""
    root = Element("uml:Profile", {"xmi:id": "umlrl"})
    fill_profile(root, MARK_KINDS)
    return serialize_document(root, {})


def fill_profile(profile: Element, marks: Iterable[str]) -> None:
    """Add a stereotype and its Ecore class to the node `profile` for each of `marks`."""
    marks = list(marks)
    extended = list(dict.fromkeys(name for mark in marks for name in list_metaclasses(mark)))
    profile.set("name", "umlrl")
    profile.set("metaclassReference", " ".join(f"umlrl-import-{name}" for name in extended))
    annotation = _add_annotation(profile)
    package = add_node(
        annotation, "contents", "ecore:EPackage", PROFILE_DEFINITION_ID, name="umlrl"
    )
    package.attrib |= {"nsURI": PROFILE_NAMESPACE, "nsPrefix": "umlrl"}
    for metaclass in extended:
        imported = add_node(profile, "elementImport", "ElementImport", f"umlrl-import-{metaclass}")
        add_node(imported, "importedElement", "Class", href=f"{_METAMODEL_URI}#{metaclass}")
    for mark in marks:
        _add_ecore_class(package, mark)
        _add_stereotype(profile, mark)


def apply_profile(package: Element) -> None:
    """Add an application of the umlrl profile to the node `package`."""
    application = add_node(package, "profileApplication", "ProfileApplication", "umlrl-application")
    application.set("appliedProfile", "umlrl")
    _add_annotation(application, references=PROFILE_DEFINITION_ID)


def _add_annotation(parent: Element, references: str = "") -> Element:
    xmi_id = f"{parent.get('xmi:id')}-uml2"
    attributes = {"source": _UML2_SOURCE, "references": references}
    return add_node(parent, "eAnnotations", "ecore:EAnnotation", xmi_id, **attributes)


def _get_tags(mark: str) -> tuple[str, ...]:
    keys = MARK_KINDS[mark].keys
    return (ARGUMENTS_TAG,) if keys is None else keys


def _add_stereotype(profile: Element, mark: str) -> None:
    xmi_id = f"umlrl-{mark}"
    stereotype = add_node(profile, "packagedElement", "Stereotype", xmi_id, name=mark)
    for tag in _get_tags(mark):
        attribute = add_node(stereotype, "ownedAttribute", "Property", f"{xmi_id}-{tag}", name=tag)
        add_primitive_type(attribute, "String")
        add_node(attribute, "lowerValue", "LiteralInteger", f"{xmi_id}-{tag}-lower")
        if tag == ARGUMENTS_TAG:
            upper_id = f"{xmi_id}-{tag}-upper"
            add_node(attribute, "upperValue", "LiteralUnlimitedNatural", upper_id, value="*")
    for metaclass in list_metaclasses(mark):
        base, extension = f"{xmi_id}-base_{metaclass}", f"{xmi_id}-extends-{metaclass}"
        end = add_node(stereotype, "ownedAttribute", "Property", base, name=f"base_{metaclass}")
        end.set("association", extension)
        add_node(end, "type", "Class", href=f"{_METAMODEL_URI}#{metaclass}")
        add_node(end, "lowerValue", "LiteralInteger", f"{base}-lower")
        extension_node = add_node(profile, "packagedElement", "Extension", extension)
        extension_node.set("memberEnd", f"{extension}-end {base}")
        far = add_node(
            extension_node, "ownedEnd", "ExtensionEnd", f"{extension}-end", name=f"extension_{mark}"
        )
        far.attrib |= {"type": xmi_id, "aggregation": "composite", "association": extension}


def _add_ecore_class(package: Element, mark: str) -> None:
    xmi_id = f"{PROFILE_DEFINITION_ID}-{mark}"
    cls = add_node(package, "eClassifiers", "ecore:EClass", xmi_id, name=mark)
    _add_annotation(cls, references=f"umlrl-{mark}")
    for tag in _get_tags(mark):
        feature = add_node(
            cls, "eStructuralFeatures", "ecore:EAttribute", f"{xmi_id}-{tag}", name=tag
        )
        if tag == ARGUMENTS_TAG:
            feature.set("upperBound", "-1")
        add_node(feature, "eType", "ecore:EDataType", href=f"{ECORE_NAMESPACE}#//EString")
    for metaclass in list_metaclasses(mark):
        name = f"base_{metaclass}"
        feature = add_node(
            cls, "eStructuralFeatures", "ecore:EReference", f"{xmi_id}-{name}", name=name
        )
        add_node(feature, "eType", "ecore:EClass", href=f"{UML_NAMESPACE}#//{metaclass}")
