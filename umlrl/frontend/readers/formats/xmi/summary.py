"""Count the elements that an XMI file declares, whether or not the model represents them."""

from collections import Counter
from collections.abc import Iterable

from umlrl.frontend.readers.formats.xmi.classifiers import (
    is_class,
    is_diagram_artifact,
    is_enumeration,
)
from umlrl.frontend.readers.formats.xmi.features import is_attribute
from umlrl.frontend.readers.formats.xmi.nodes import (
    CLASS_METACLASSES,
    MACHINE_METACLASSES,
    TRANSITION_METACLASSES,
    XmiNode,
    filter_metaclass,
)
from umlrl.frontend.readers.formats.xmi.sysml import get_documentation_stereotype
from umlrl.frontend.readers.notations.languages import is_ocl
from umlrl.frontend.readers.summary import ModelSummary


def count_nodes(nodes: list[XmiNode]) -> ModelSummary:
    """Return the summary of the file whose model nodes are `nodes`."""
    classes = [
        node
        for node in filter_metaclass(nodes, *CLASS_METACLASSES)
        if not is_diagram_artifact(node) and (is_class(node) or get_documentation_stereotype(node))
    ]
    features = [feature for cls in classes for feature in cls.children]
    attributes = filter(is_attribute, filter_metaclass(features, "Property"))
    counts = Counter(node.metaclass for node in nodes)
    return {
        "classes": _list_names(classes),
        "enumerations": _list_names(filter(is_enumeration, nodes)),
        "attributes": sum(not attribute.get_flag("isReference") for attribute in attributes),
        "operations": sum(feature.tag == "ownedOperation" for feature in features),
        "statemachines": sum(counts[metaclass] for metaclass in MACHINE_METACLASSES),
        "states": _list_names(filter_metaclass(nodes, "State")),
        "transitions": sum(counts[metaclass] for metaclass in TRANSITION_METACLASSES),
        "ocl_constraints": sum(map(_is_ocl_constraint, nodes)),
    }


def _list_names(nodes: Iterable[XmiNode]) -> list[str]:
    return sorted(node.get_value("name") for node in nodes)


def _is_ocl_constraint(node: XmiNode) -> bool:
    if node.metaclass == "Constraint":
        specification = node.get_element("specification")
        return specification is not None and any(map(is_ocl, specification.get_values("language")))
    return node.tag == "defaultValue" and node.get_flag("annotated")
