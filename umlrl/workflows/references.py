"""Allocate ids in a BPMN file, and find and remove the references to them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from umlrl.workflows.bpmn import (
    BPMN_MODEL,
    BpmnDocument,
    FieldLocation,
    XmlElement,
    get_local_name,
    remove_element,
)

_REFERENCE_SUFFIXES = "Ref", "Refs"
_OTHER_REFERENCES = {
    ("resourceParameter", "type"),
    ("correlationProperty", "type"),
    ("relationship", "source"),
    ("relationship", "target"),
}
"""The schema's references whose names have neither suffix, each with the tag of its owner."""
_LINKS = {
    *("association", "messageFlow", "messageFlowAssociation", "relationship"),
    *("dataInputAssociation", "dataOutputAssociation"),
}
"""Elements that are invalid without both of their ends."""


class IdAllocator:
    """Allocates ids that are unique within one document."""

    def __init__(self, document: BpmnDocument) -> None:
        self._used = {element.get("id") for element in document.root.iter("*")}
        self._serials: dict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def generate_id(self, stem: str) -> str:
        """Reserve and return an unused id of the form `<stem>_adapted_<number>`."""
        candidates = (f"{stem}_adapted_{number}" for number in self._serials[stem])
        return self.reserve_id(next(name for name in candidates if name not in self._used), stem)

    def reserve_id(self, preferred: str, stem: str) -> str:
        """Return `preferred` if it is unused, else an id that is generated from `stem`."""
        if preferred in self._used:
            return self.generate_id(stem)
        self._used.add(preferred)
        return preferred


def find_references(element: XmlElement) -> list[FieldLocation]:
    """List the references in and below `element`. Extensions follow BPMN's naming convention."""
    references = []
    for inner in element.iter("*"):
        tag = get_local_name(inner)
        for key in inner.attrib:
            if _is_reference(tag, name := key.rpartition("}")[2]):
                references.append(FieldLocation(name, inner, key))
        has_text = inner is not element and inner.text
        if has_text and _is_reference(get_local_name(inner.getparent()), tag):
            references.append(FieldLocation(tag, inner, None))
    return references


def parse_local_id(reference: str, context: XmlElement) -> str | None:
    """Return the id that a QName at `context` names, or None if it is in another namespace."""
    prefix, _, name = reference.rpartition(":")
    target_namespace = context.getroottree().getroot().get("targetNamespace")
    return name if not prefix or context.nsmap.get(prefix) == target_namespace else None


def remove_references(document: BpmnDocument, removed_ids: set[str]) -> set[str]:
    """Remove references to `removed_ids`. Return those and the ids of links removed with them."""
    if not removed_ids:
        return removed_ids
    links: dict[XmlElement, None] = {}
    for reference in find_references(document.root):
        if parse_local_id(reference.read_value(), reference.element) in removed_ids:
            owner = reference.element if reference.attribute else reference.element.getparent()
            reference.remove_value()
            if owner.tag.removeprefix(BPMN_MODEL) in _LINKS and not _has_both_ends(owner):
                links[owner] = None
    for link in links:
        remove_element(link)
    return removed_ids | remove_references(document, {link.get("id") for link in links} - {None})


def _is_reference(owner_tag: str, name: str) -> bool:
    return name.endswith(_REFERENCE_SUFFIXES) or (owner_tag, name) in _OTHER_REFERENCES


def _has_both_ends(link: XmlElement) -> bool:
    return len({reference.name for reference in find_references(link)}) >= 2
