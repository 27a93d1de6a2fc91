"""Copy a task into another BPMN file, together with the elements and prefixes that it uses."""

import re
from collections.abc import Iterator
from copy import deepcopy
from itertools import chain

from lxml import etree

from umlrl.workflows.bpmn import (
    BPMN_MODEL,
    CONNECTION_TAGS,
    TASK_CHILD_ORDER,
    BpmnDocument,
    FieldLocation,
    XmlElement,
    get_local_name,
    insert_after,
    insert_in_order,
)
from umlrl.workflows.references import IdAllocator, find_references, parse_local_id

RETAINED_TAGS = ("documentation", *CONNECTION_TAGS)
"""The children that a replaced task keeps, and that are not copied from a donor."""

type _Namespaces = dict[str | None, str]

_XSI_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"
_PREFIX = re.compile(r"(?<![\w.:-])([^\W\d][\w.-]*):(?=[^\W\d])")
_EXPRESSIONS = {"script", "loopCondition", "loopCardinality", "completionCondition", "condition"}
_EXPRESSIONS |= {"expression", "formalExpression"}
_IO_ORDER = "documentation", "extensionElements", "dataInput", "dataOutput", "inputSet", "outputSet"
_IO_SETS = {"dataInput": "inputSet", "dataOutput": "outputSet"}
_SET_ORDER = "documentation", "extensionElements", "dataInputRefs", "dataOutputRefs"
_TASK_DATA = ("property", *_IO_SETS)
_PROCESS_DATA = "dataObject", "dataObjectReference", "dataStoreReference"
_PROCESS_CONTAINERS = "process", "collaboration", "choreography", "BPMNDiagram", "relationship"


class TaskCopier:
    """Makes copies of tasks valid in `document`. A shared definition is added to it only once."""

    def __init__(self, document: BpmnDocument, ids: IdAllocator) -> None:
        self.document, self.ids = document, ids
        self.shared_ids: dict[XmlElement, str] = {}
        """For each element of a donor's file outside its tasks, its id in `document`."""

    def adopt_task(
        self, task: XmlElement, origin: XmlElement, task_id: str, retained: list[XmlElement]
    ) -> None:
        """Make `task`, a detached copy of `origin`, valid in the document as `task_id`.

        `retained` holds the children of a replaced task that have one of `RETAINED_TAGS`.
        """
        for child in list(task):
            if get_local_name(child) in RETAINED_TAGS or not isinstance(child.tag, str):
                task.remove(child)
        task.attrib.pop("default", None)
        task.set("id", task_id)
        _TaskImport(self, task, origin).import_dependencies(retained)


class _TaskImport:
    def __init__(self, copier: TaskCopier, task: XmlElement, origin: XmlElement) -> None:
        self._document, self._ids, self._shared_ids = copier.document, copier.ids, copier.shared_ids
        self._task, self._origin = task, origin
        self._source_root = origin.getroottree().getroot()
        self._source_elements = _index_by_id(self._source_root)
        self._task_ids: dict[XmlElement, str] = {origin: task.get("id")}

    def import_dependencies(self, retained: list[XmlElement]) -> None:
        references = find_references(self._task)
        self._assign_ids(self._task.iterdescendants(f"{BPMN_MODEL}*"), self._task_ids)
        self._bind_prefixes(self._task, self._origin)
        # The retained children are valid already, and must be present before data is merged in.
        for child in retained:
            insert_in_order(self._task, child, TASK_CHILD_ORDER)
        self._resolve_references(references, self._origin)

    def _assign_ids(self, copies: Iterator[XmlElement], new_ids: dict[XmlElement, str]) -> None:
        for copy in copies:
            if old_id := copy.get("id"):
                copy.set("id", self._ids.reserve_id(old_id, get_local_name(copy)))
                new_ids[self._source_elements[old_id]] = copy.get("id")

    def _bind_prefixes(self, copy: XmlElement, source: XmlElement) -> None:
        """Rewrite the prefixes in `xsi:type` values and in expressions to the document's."""
        namespaces = _collect_namespaces(source)
        for inner in copy.iter("*"):
            if type_name := inner.get(_XSI_TYPE):
                inner.set(_XSI_TYPE, self._rebind_name(type_name.strip(), namespaces, inner))
            if inner.text and inner.tag.removeprefix(BPMN_MODEL) in _EXPRESSIONS:
                self._rebind_expression(inner, namespaces)

    def _rebind_expression(self, element: XmlElement, namespaces: _Namespaces) -> None:
        text = _PREFIX.sub(
            lambda match: self._rebind_name(match[0], namespaces, element), element.text
        )
        if text != element.text:
            element.text = text

    def _rebind_name(self, name: str, namespaces: _Namespaces, element: XmlElement) -> str:
        prefix, _, local_name = name.rpartition(":")
        if (namespace := namespaces.get(prefix or None)) is None:
            return name
        inherited = self._document.process.nsmap.get(None)
        if not prefix and namespace == inherited == element.nsmap.get(None, inherited):
            return name
        return f"{self._document.declare_prefix(namespace, prefix or 'ns', element)}:{local_name}"

    def _resolve_references(self, references: list[FieldLocation], source: XmlElement) -> None:
        namespaces = _collect_namespaces(source)
        for reference in references:
            name = reference.read_value()
            if (target := self._find_target(name, source)) is not None:
                if new_id := self._import_element(target):
                    reference.write_value(new_id)
                else:
                    reference.remove_value()
            elif (prefix := name.rpartition(":")[0]) in namespaces:
                reference.write_value(self._rebind_name(name, namespaces, reference.element))
                self._copy_imports(namespaces[prefix])

    def _find_target(self, name: str, source: XmlElement) -> XmlElement | None:
        return self._source_elements.get(parse_local_id(name, source) or "")

    def _import_element(self, target: XmlElement) -> str | None:
        """Return the id of `target` in the document, or None if it cannot be copied."""
        if new_id := self._task_ids.get(target) or self._shared_ids.get(target):
            return new_id
        document = self._document
        if not target.tag.startswith(BPMN_MODEL):
            # Only its vendor knows where an extension belongs, so none is copied by itself.
            known_ids = _index_by_id(self._task) | _index_by_id(document.root)
            return str(target.get("id")) if target.get("id") in known_ids else None
        if get_local_name(target) in _TASK_DATA:
            _add_task_data(self._task, self._copy_element(target, self._task_ids), self._ids)
            return self._task_ids[target]
        if get_local_name(target) in _PROCESS_DATA:
            definition, anchor = target, document.flows[-1]
        else:
            definition, anchor = [target, *target.iterancestors()][-2], document.process
            if get_local_name(definition) in _PROCESS_CONTAINERS:
                return None
        if (existing := self._find_equivalent(definition, anchor.getparent())) is None:
            insert_after(anchor, self._copy_element(definition, self._shared_ids))
        else:
            pairs = zip(definition.iter("*"), existing.iter("*"), strict=True)
            self._shared_ids |= {source: equivalent.get("id") for source, equivalent in pairs}
        return self._shared_ids[target]

    def _copy_element(self, source: XmlElement, new_ids: dict[XmlElement, str]) -> XmlElement:
        copy = deepcopy(source)
        self._assign_ids(copy.iter(f"{BPMN_MODEL}*"), new_ids)
        self._bind_prefixes(copy, source)
        self._resolve_references(find_references(copy), source)
        return copy

    def _find_equivalent(self, definition: XmlElement, parent: XmlElement) -> XmlElement | None:
        """Return the child of `parent` with the content, and the id or name, of `definition`."""
        candidates = [
            element
            for element in parent.iterchildren(definition.tag)
            if element.get("id") == definition.get("id") or element.get("name")
        ]
        expected = _compute_signature(definition, self._source_elements)
        document_elements = _index_by_id(self._document.root)
        candidates.sort(key=lambda element: element.get("id") != definition.get("id"))
        for candidate in candidates:
            if _compute_signature(candidate, document_elements) == expected:
                return candidate
        return None

    def _copy_imports(self, namespace: str) -> None:
        root, tag = self._document.root, f"{BPMN_MODEL}import"
        if all(existing.get("namespace") != namespace for existing in root.iterchildren(tag)):
            for element in self._source_root.iterchildren(tag):
                if element.get("namespace") == namespace:
                    insert_in_order(root, deepcopy(element), ["import"])


def _add_task_data(task: XmlElement, data: XmlElement, ids: IdAllocator) -> None:
    """Add a property, or a data input or output with its entry in the first set, to `task`."""
    if get_local_name(data) == "property":
        insert_in_order(task, data, TASK_CHILD_ORDER)
        return
    if (specification := task.find(f"{BPMN_MODEL}ioSpecification")) is None:
        specification = etree.Element(f"{BPMN_MODEL}ioSpecification")
        for tag in _IO_SETS.values():
            etree.SubElement(specification, BPMN_MODEL + tag, id=ids.generate_id(tag))
        insert_in_order(task, specification, TASK_CHILD_ORDER)
    insert_in_order(specification, data, _IO_ORDER)
    if (io_set := specification.find(BPMN_MODEL + _IO_SETS[get_local_name(data)])) is not None:
        entry = etree.Element(f"{data.tag}Refs")
        entry.text = data.get("id")
        insert_in_order(io_set, entry, _SET_ORDER)


def _index_by_id(root: XmlElement) -> dict[str, XmlElement]:
    """Map ids to elements. Only BPMN's own ids are unique, so they override an extension's."""
    elements = chain(root.iter("*"), root.iter(f"{BPMN_MODEL}*"))
    return {element.get("id"): element for element in elements if element.get("id")}


def _collect_namespaces(source: XmlElement) -> _Namespaces:
    """Return the prefixes that are declared at or below `source`, which `deepcopy` may drop."""
    return {**inner.nsmap for inner in source.iter("*")}


def _compute_signature(definition: XmlElement, elements: dict[str, XmlElement]) -> list[object]:
    """Describe `definition` and all that it refers to, independently of ids and prefixes."""
    signature: list[object] = []
    pending = [definition]
    for current in pending:
        resolved: dict[tuple[XmlElement, str | None], object] = {}
        for reference in find_references(current):
            target = elements.get(parse_local_id(reference.read_value(), reference.element) or "")
            if target is not None and target not in pending:
                pending.append(target)
            prefix, _, name = reference.read_value().rpartition(":")
            external = reference.element.nsmap.get(prefix, prefix), name
            resolved[reference.element, reference.attribute] = (
                external if target is None else pending.index(target)
            )
        for inner in current.iter("*"):
            values = {**inner.attrib, None: (inner.text or "").strip(), "id": "id" in inner.attrib}
            signature += [
                inner.tag,
                {key: resolved.get((inner, key), values[key]) for key in values},
            ]
    return signature
