"""Collect the operands of edits from workflows: their tasks, task variants and fragments."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import groupby

from umlrl.workflows.bpmn import XmlElement, read_fields
from umlrl.workflows.domain import FieldUpdates, NodeSemantics, WorkflowDomain
from umlrl.workflows.editor import copy_with_updates
from umlrl.workflows.graph import GatewayBlock, TaskOperand, WorkflowBody, WorkflowNode
from umlrl.workflows.workflow import Workflow

MAX_FRAGMENT_LENGTH = 3


class OperandLibrary:
    """The tasks that adaptations can insert, derived from `workflows`."""

    def __init__(self, domain: WorkflowDomain, workflows: Iterable[Workflow]) -> None:
        self.domain, self._workflows = domain, list(workflows)
        tasks_by_skill: dict[str, tuple[NodeSemantics, XmlElement]] = {}
        for workflow in self._workflows:
            for node in workflow.graph.nodes:
                task, element = node.semantics, workflow.document.nodes[node.id]
                if task.base_class == "Task" and not domain.find_violated_rule(task, frozenset()):
                    tasks_by_skill.setdefault(task.skill, (task, element))
        self.resources = {*workflow.graph.resources for workflow in self._workflows}
        """The names of all resources that the workflows' tasks use."""
        self._operands: dict[str, TaskOperand] = {}
        known_tasks = [semantics for semantics, _ in tasks_by_skill.values()]
        for semantics, element in tasks_by_skill.values():
            for updates in semantics.list_variants(known_tasks):
                operand = self._build_operand(semantics, element, updates, element)
                self._operands.setdefault(operand.semantics.label, operand)
        self.auxiliary_operands = [
            operand for operand in self._operands.values() if operand.semantics.is_auxiliary
        ]
        self.get_substitutes = cache(self._find_substitutes)

    def _find_substitutes(self, step: NodeSemantics) -> list[TaskOperand]:
        """Return the tasks with the same purpose as `step`, the most similar first."""
        by_label: dict[str, TaskOperand] = {}
        for operand in self._operands.values():
            task = operand.semantics
            if not task.is_auxiliary and (updates := task.get_substitution_updates(step)):
                donor = copy_with_updates(operand.donor, operand.updates)
                substitute = self._build_operand(task, donor, updates, operand.origin)
                if substitute.semantics.purpose == step.purpose:
                    by_label.setdefault(substitute.semantics.label, substitute)
        return sorted(
            by_label.values(), key=lambda operand: -step.get_similarity(operand.semantics)
        )

    @cached_property
    def fragments(self) -> list[tuple[TaskOperand, ...]]:
        """The sequences of two or more consecutive auxiliary tasks that occur in some workflow."""
        fragments: dict[tuple[TaskOperand, ...], None] = {}
        for run in (*self._iter_auxiliary_runs(case.graph.body) for case in self._workflows):
            for size in range(2, MAX_FRAGMENT_LENGTH + 1):
                fragments |= dict.fromkeys(run[i : i + size] for i in range(len(run) - size + 1))
        return list(fragments)

    def _iter_auxiliary_runs(self, body: WorkflowBody) -> Iterator[tuple[TaskOperand, ...]]:
        operands = (
            self._operands.get(part.semantics.label)
            if isinstance(part, WorkflowNode) and part.semantics.is_auxiliary
            else None
            for part in body
        )
        yield from (tuple(filter(None, run)) for _, run in groupby(operands, bool))
        for branch in (*part.branches for part in body if isinstance(part, GatewayBlock)):
            yield from self._iter_auxiliary_runs(branch)

    def _build_operand(
        self, semantics: NodeSemantics, donor: XmlElement, updates: FieldUpdates, origin: XmlElement
    ) -> TaskOperand:
        fields = read_fields(copy_with_updates(donor, updates))
        updated = self.domain.get_semantics(semantics.kind, fields)
        return TaskOperand(updated, donor, updates, origin)
