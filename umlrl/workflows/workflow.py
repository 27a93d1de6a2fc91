"""Parse a BPMN document into a block-oriented workflow, and check the domain's invariants."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostic, InvalidModel
from umlrl.workflows.bpmn import BpmnDocument, read_fields
from umlrl.workflows.domain import DomainObjects, WorkflowDomain, describe_rule
from umlrl.workflows.graph import (
    DataNode,
    GatewayBlock,
    WorkflowBody,
    WorkflowGraph,
    WorkflowNode,
    WorkflowPart,
)

MAX_BLOCK_DEPTH = 50


class Workflow:
    """A block-oriented process. The constructor raises InvalidModel if a structural rule fails."""

    def __init__(self, document: BpmnDocument, domain: WorkflowDomain) -> None:
        self.document, self.domain = document, domain
        self.name = Path(document.file).name
        nodes = {
            node_id: WorkflowNode(node_id, domain.get_element_semantics(element))
            for node_id, element in document.nodes.items()
        }
        self._nodes = list(nodes.values())
        self._flows = [
            (nodes[flow.get("sourceRef")], nodes[flow.get("targetRef")]) for flow in document.flows
        ]
        self._check_structure()
        self._successors: dict[WorkflowNode, list[WorkflowNode]] = defaultdict(list)
        for source, target in self._flows:
            self._successors[source].append(target)
        self._in_degrees = Counter(target for _, target in self._flows)
        start = next(node for node in self._nodes if not self._in_degrees[node])
        self.graph = WorkflowGraph(self._parse_body(start, 0)[0])

    @classmethod
    def read_file(cls, path: Path, domain: WorkflowDomain) -> Workflow:
        """Read the BPMN file at `path`, or raise InvalidModel if it is not a valid workflow."""
        return cls(BpmnDocument.read_file(path), domain)

    def find_violations(self, excluded: Iterable[str] = ()) -> list[Diagnostic]:
        """Return the first rule that each node or the workflow violates, given `excluded` names."""
        objects, nodes = self._create_objects(excluded)
        data: dict[DataNode, Object] = {}
        for writer, data_node in self.graph.writes:
            data[data_node] = objects.create_object("Data", vars(data_node))
            objects.add_link("Writes", nodes[writer.id], data[data_node])
        for data_node, reader in self.graph.reads:
            objects.add_link("Reads", nodes[reader.id], data[data_node])
        violations: dict[Object, str] = {}
        for rule in self.domain.rules:
            for obj in objects.graph.get_instances(rule.owner):
                if obj not in violations and not objects.is_satisfied(rule, obj):
                    violations[obj] = describe_rule(rule)
        in_flow_order = {node.id: nodes[node.id] for node in self.graph.nodes}
        return self._build_diagnostics(violations, in_flow_order)

    def _check_structure(self) -> None:
        objects, nodes = self._create_objects(())
        for rule in self.domain.structure_rules:
            instances = objects.graph.get_instances(rule.owner)
            if violators := [obj for obj in instances if not objects.is_satisfied(rule, obj)]:
                violations = dict.fromkeys(violators[:20], describe_rule(rule))
                raise InvalidModel(self._build_diagnostics(violations, nodes))

    def _create_objects(self, excluded: Iterable[str]) -> tuple[DomainObjects, dict[str, Object]]:
        objects, nodes = DomainObjects(self.domain, excluded), {}
        for node in self._nodes:
            values = {
                attribute.name: value for attribute, value in node.semantics.obj.values.items()
            }
            nodes[node.id] = objects.create_object(node.semantics.base_class, values)
            objects.add_link("PartOf", objects.workflow, nodes[node.id])
        for source, target in self._flows:
            flow = objects.create_object("Flow", {})
            objects.add_link("Source", nodes[source.id], flow)
            objects.add_link("Target", nodes[target.id], flow)
        return objects, nodes

    def _build_diagnostics(
        self, violations: dict[Object, str], nodes: Mapping[str, Object]
    ) -> list[Diagnostic]:
        document, diagnostics = self.document, []
        for node_id, obj in nodes.items():
            if rule := violations.pop(obj, None):
                element = document.nodes[node_id]
                message = f"`{self.domain.get_element_semantics(element).label}` violates {rule}"
                diagnostics.append(Diagnostic("error", message, document.get_location(element)))
        location = document.get_location(document.process)
        other_rules = dict.fromkeys(violations.values())
        return diagnostics + [
            Diagnostic("error", f"the workflow violates {rule}", location) for rule in other_rules
        ]

    def _read_guards(self, split: WorkflowNode) -> tuple[str, ...]:
        if split.semantics.kind == "eventBasedGateway":
            return tuple(event.semantics.label for event in self._successors[split])
        return tuple(
            " ".join(value for _, value in read_fields(flow) if value not in self.document.nodes)
            for flow in self.document.flows
            if flow.get("sourceRef") == split.id
        )

    def _parse_body(
        self, node: WorkflowNode, depth: int
    ) -> tuple[WorkflowBody, list[WorkflowNode]]:
        """Return the parts from `node` to the end of its branch, and the join that follows.

        The join is listed once per flow from the branch into it, so not at all if the branch ends.
        """
        if depth > MAX_BLOCK_DEPTH:
            message = f"blocks are nested more than {MAX_BLOCK_DEPTH} deep"
            raise self.document.make_error(self.document.nodes[node.id], message)
        parts: list[WorkflowPart] = []
        while self._successors[node]:
            if self._in_degrees[node] > 1:
                return tuple(parts), [node]
            if len(self._successors[node]) > 1:
                results = [self._parse_body(first, depth + 1) for first in self._successors[node]]
                branches = tuple(branch for branch, _ in results)
                exits = [*joins for _, joins in results]
                join = exits[0] if exits and len(exits) == self._in_degrees[exits[0]] else None
                parts.append(GatewayBlock(node, branches, join, self._read_guards(node)))
                if join is None:
                    return tuple(parts), exits
                node = join
            else:
                parts.append(node)
            node = self._successors[node][0]
        # Several flows may share an end event. Each gets a node, since its items' states differ.
        return (*parts, replace(node)), []
