"""Detect SysML elements that are stored as classes or behaviors, but only document the system."""

import re

from umlrl.frontend.readers.formats.xmi.nodes import MACHINE_METACLASSES, XmiNode, filter_metaclass

_STEREOTYPED_METACLASSES = ("Class", "Component", "Operation", *MACHINE_METACLASSES)
_UNAMBIGUOUS_NAME = re.compile(r"\w*requirement|designconstraint|constraintblock|viewpoint")
_AMBIGUOUS_NAMES = {
    "view",
    "stakeholder",
    "term",
    "customization",
    "numberingscheme",
    "metricsuite",
}
"""Other profiles use these names too, such as «view» in model-view-controller designs."""
_SYSML_PROFILE = re.compile(r"(?i)sysml|ModelElements|DSLCustomization|magicdraw\.com")


def get_documentation_stereotype(node: XmiNode) -> str | None:
    """Return the stereotype that makes `node` a requirement, test case, view or the like."""
    if node.metaclass in _STEREOTYPED_METACLASSES:
        for mark, profile in node.annotations.stereotypes:
            name = mark.name.lower()
            is_sysml_name = name in _AMBIGUOUS_NAMES and _SYSML_PROFILE.search(profile)
            is_documentation = is_sysml_name or _UNAMBIGUOUS_NAME.fullmatch(name)
            # A requirement or a view has no behavior, so there the name is another profile's.
            if name == "testcase" or (is_documentation and not _has_behavior(node)):
                return mark.name
    return None


def remove_documentation(nodes: list[XmiNode]) -> list[XmiNode]:
    """Return `nodes`, which lists parents first, without documentation and its contents."""
    removed: set[XmiNode | None] = set()
    for node in nodes:
        is_content = node.parent in removed and node.tag != "nestedClassifier"
        if is_content or get_documentation_stereotype(node):
            removed.add(node)
    return [node for node in nodes if node not in removed]


def _has_behavior(node: XmiNode) -> bool:
    machines = filter_metaclass([node, *node.get_children("ownedBehavior")], *MACHINE_METACLASSES)
    return node.metaclass == "Operation" or any(machines)
