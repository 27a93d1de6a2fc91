"""Apply an adaptation to the XML of a BPMN file, with minimal changes."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from itertools import starmap

from lxml import etree

from umlrl.workflows.bpmn import (
    BPMN_MODEL,
    TASK_CHILD_ORDER,
    BpmnDocument,
    XmlElement,
    get_local_name,
    insert_after,
    insert_in_order,
    iter_field_locations,
    remove_element,
)
from umlrl.workflows.diagrams import BpmnDiagramEditor
from umlrl.workflows.domain import FieldUpdates
from umlrl.workflows.graph import GatewayBlock, TaskOperand, WorkflowBody, iter_nodes
from umlrl.workflows.references import IdAllocator, find_references, remove_references
from umlrl.workflows.task_copier import RETAINED_TAGS, TaskCopier


def copy_with_updates(element: XmlElement, updates: FieldUpdates) -> XmlElement:
    """Return a copy of the task `element` with `updates` applied to its fields."""
    copy = deepcopy(element)
    _apply_updates(copy, updates)
    return copy


def rewrite_document(document: BpmnDocument, body: WorkflowBody) -> bytes:
    """Return the bytes of `document` with `body` as its process. The blocks must be unchanged."""
    editor = _ProcessEditor(BpmnDocument(document.data, document.file))
    editor.apply_body(body)
    return editor.document.to_bytes() if editor.has_changed else document.data


def _apply_updates(element: XmlElement, updates: FieldUpdates) -> None:
    values = dict(updates)
    for field in list(iter_field_locations(element)):
        if field.name in values and field.read_value() != values[field.name]:
            field.write_value(values[field.name])
    if values.get("name") and "name" not in element.attrib:
        element.set("name", values["name"])


class _ProcessEditor:
    def __init__(self, document: BpmnDocument) -> None:
        self.document = document
        self._ids = IdAllocator(document)
        self._copier = TaskCopier(document, self._ids)
        self.diagrams = BpmnDiagramEditor(document, self._ids.generate_id)
        self.has_changed = False
        self._outgoing: dict[str, list[XmlElement]] = defaultdict(list)
        self._incoming: dict[str, list[XmlElement]] = defaultdict(list)
        for flow in document.flows:
            self._outgoing[flow.get("sourceRef")].append(flow)
            self._incoming[flow.get("targetRef")].append(flow)

    def apply_body(self, body: WorkflowBody) -> None:
        nodes = list(iter_nodes(body))
        retained_ids = {node.id for node in nodes}
        # Deletions come first, so that new tasks can reuse their space in the diagram.
        for node_id in [node_id for node_id in self.document.nodes if node_id not in retained_ids]:
            self._delete_task(node_id)
        for node in nodes:
            if node.id and node.operand:
                self._replace_task(node.id, node.operand)
        body = self._insert_new_tasks(body, None)
        if not self.diagrams.has_complete_diagram():
            self.diagrams.add_diagram(body)
            self.has_changed = True

    def _insert_new_tasks(self, body: WorkflowBody, flow: XmlElement) -> WorkflowBody:
        """Insert the new tasks of `body`, which `flow` enters, and return it with their ids."""
        parts = list(body)
        for index, part in enumerate(parts):
            if isinstance(part, GatewayBlock):
                pairs = zip(part.branches, self._outgoing[part.split.id], strict=True)
                parts[index] = replace(part, branches=tuple(starmap(self._insert_new_tasks, pairs)))
                if part.join is None:
                    break
                part = part.join
            elif part.operand and not part.id:
                parts[index] = part = replace(part, id=self._insert_task(flow, part.operand))
            flow = next(iter(self._outgoing[part.id]), None)
        return tuple(parts)

    def _replace_task(self, task_id: str, operand: TaskOperand) -> None:
        """Update the task's fields in place if that is equivalent, or else copy the operand."""
        old, self.has_changed = self.document.nodes[task_id], True
        domain = operand.semantics.catalog.domain
        edited = copy_with_updates(old, operand.updates)
        # A reference that the updates overwrite would name an element of the donor's file.
        references = [
            [reference.read_value() for reference in find_references(element)]
            for element in (old, edited)
        ]
        is_equivalent = domain.get_element_semantics(edited).is_equivalent_to(operand.semantics)
        if is_equivalent and references[0] == references[1]:
            _apply_updates(old, operand.updates)
            return
        retained = [child for child in old if get_local_name(child) in RETAINED_TAGS]
        new = self._copy_task(operand, task_id, retained)
        insert_after(old, new)
        self._remove_elements([old], surviving_id=task_id)
        self.document.nodes[task_id] = new

    def _insert_task(self, flow: XmlElement, operand: TaskOperand) -> str:
        """Insert a task on `flow` and return its id. `flow` keeps its source and its condition."""
        task_id, next_flow_id = self._ids.generate_id("Activity"), self._ids.generate_id("Flow")
        target, self.has_changed = flow.get("targetRef"), True
        task = self.document.nodes[task_id] = self._copy_task(operand, task_id, [])
        next_flow = etree.Element(flow.tag, id=next_flow_id, sourceRef=task_id, targetRef=target)
        self.document.flows.append(next_flow)
        for tag, connected_flow in (("outgoing", next_flow), ("incoming", flow)):
            reference = etree.Element(BPMN_MODEL + tag)
            reference.text = connected_flow.get("id")
            insert_in_order(task, reference, TASK_CHILD_ORDER)
        self._replace_incoming_flow(flow, next_flow)
        flow.set("targetRef", task_id)
        self._incoming[task_id], self._outgoing[task_id] = [flow], [next_flow]
        insert_after(flow, task)
        insert_after(task, next_flow)
        for reference in self._find_lane_references(flow.get("sourceRef")):
            insert_after(reference, added := deepcopy(reference))
            added.text = task_id
        self.diagrams.insert_task(flow.get("id"), task_id, next_flow_id)
        return task_id

    def _delete_task(self, task_id: str) -> None:
        (flow,), (next_flow,) = self._incoming.pop(task_id), self._outgoing.pop(task_id)
        task, self.has_changed = self.document.nodes.pop(task_id), True
        flow.set("targetRef", next_flow.get("targetRef"))
        self._replace_incoming_flow(next_flow, flow)
        self.diagrams.merge_flows(flow.get("id"), next_flow.get("id"))
        self.document.flows.remove(next_flow)
        self._remove_elements([task, next_flow])

    def _remove_elements(self, elements: list[XmlElement], surviving_id: str | None = None) -> None:
        """Remove `elements`, their shapes, and all references to them but to `surviving_id`."""
        ids = {inner.get("id") for element in elements for inner in element.iter(f"{BPMN_MODEL}*")}
        for element in elements:
            remove_element(element)
        self.diagrams.remove_shapes(remove_references(self.document, ids - {None, surviving_id}))

    def _copy_task(
        self, operand: TaskOperand, task_id: str, retained: list[XmlElement]
    ) -> XmlElement:
        task = copy_with_updates(operand.donor, operand.updates)
        self._copier.adopt_task(task, operand.origin, task_id, retained)
        return task

    def _replace_incoming_flow(self, old: XmlElement, new: XmlElement) -> None:
        """Replace the flow `old` by `new` among the incoming flows of its target."""
        target = old.get("targetRef")
        incoming = self._incoming[target]
        incoming[incoming.index(old)] = new
        for reference in self.document.nodes[target].iterchildren(f"{BPMN_MODEL}incoming"):
            if (reference.text or "").strip() == old.get("id"):
                reference.text = new.get("id")

    def _find_lane_references(self, node_id: str) -> list[XmlElement]:
        references = self.document.process.iter(f"{BPMN_MODEL}flowNodeRef")
        return [reference for reference in references if (reference.text or "").strip() == node_id]
