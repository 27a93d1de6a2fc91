"""Adapt a workflow or a retrieved case, and validate the result against the domain model."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

from umlrl.ir.diagnostics import Diagnostic
from umlrl.runtime.storage.errors import ModelError, suggest_name
from umlrl.runtime.storage.files import write_atomically
from umlrl.workflows.alignment import align_case
from umlrl.workflows.bpmn import BpmnDocument
from umlrl.workflows.case_base import CaseBase, FilePath
from umlrl.workflows.editor import rewrite_document
from umlrl.workflows.graph import WorkflowBody, WorkflowGraph, iter_nodes
from umlrl.workflows.library import OperandLibrary
from umlrl.workflows.problem import AdaptationProblem, Unadaptable, WorkflowEdit
from umlrl.workflows.search import find_optimal_edits
from umlrl.workflows.similarity import GraphMatch, match_graphs
from umlrl.workflows.workflow import Workflow


class WorkflowAdapter(Protocol):
    """A solver, such as a trained agent, that is tried before the exhaustive search."""

    def find_edits(self, problem: AdaptationProblem) -> list[WorkflowEdit] | None:
        """Return edits that make the workflow of `problem` valid, or None if none were found."""


@dataclass(frozen=True)
class WorkflowChange:
    """One edited task, with its id and its labels before and after the edit."""

    operation: str
    """`add`, `delete` or `replace`."""
    id: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Adaptation:
    """An adapted workflow, with its source and the changes between them."""

    source: Workflow
    """The workflow that was given, or the case that was retrieved."""
    adapted: Workflow
    query: Workflow
    """The workflow that the result is compared with: the query, or else the given workflow."""
    excluded: frozenset[str]
    method: str
    """`search` or `agent`."""
    retrieved: GraphMatch | None = None

    @cached_property
    def changes(self) -> list[WorkflowChange]:
        """The added, deleted and replaced tasks, in control flow order."""
        return list(_iter_changes(self.source.graph, self.adapted.graph))

    @cached_property
    def source_violations(self) -> list[Diagnostic]:
        """The rules that `source` violates even with nothing excluded. The result violates none."""
        return [replace(violation, severity="note") for violation in self.source.find_violations()]

    @cached_property
    def similarity(self) -> float:
        """The similarity of the adapted workflow to `query`, from 0 to 1."""
        return match_graphs(self.query.graph, self.adapted.graph, self.source.domain).similarity

    def save(self, path: FilePath) -> None:
        """Write the adapted BPMN file to `path`, replacing any existing file atomically."""
        write_atomically(Path(path), self.adapted.document.data)

    def as_json(self) -> dict[str, object]:
        """Return the summary that `umlrl adapt --json` prints."""
        return {
            "source": self.source.document.file,
            "retrieved_similarity": self.retrieved and round(self.retrieved.similarity, 6),
            "unwanted": sorted(self.excluded),
            "method": self.method,
            "faults": [
                {"line": violation.location.line, "message": violation.message}
                for violation in self.source_violations
            ],
            "changes": list(map(asdict, self.changes)),
            "similarity": round(self.similarity, 6),
        }


def adapt(
    workflow: FilePath,
    cases: CaseBase,
    broken: Iterable[str] = (),
    agent: WorkflowAdapter | None = None,
) -> Adaptation:
    """Edit a BPMN workflow so that it is valid and uses none of the `broken` resources.

    Args:
        workflow: The path of the BPMN file.
        cases: The case base that supplies the domain model and the tasks to insert.
        broken: The resources that no task may use.
        agent: A solver to try first. Without one, or if it fails, a search finds the fewest edits.

    Returns:
        The adapted workflow and its changes.

    Raises:
        Unadaptable: No valid workflow keeps all production steps.
        ModelError: The file is invalid, or no task uses a name in `broken`.
    """
    source = Workflow.read_file(Path(workflow), cases.domain)
    problem = _build_problem(source, cases, broken)
    adapted, method = _solve_problem(source, problem, agent)
    return Adaptation(source, adapted, source, problem.excluded, method)


def answer(
    query: FilePath,
    cases: CaseBase,
    broken: Iterable[str] = (),
    agent: WorkflowAdapter | None = None,
) -> Adaptation:
    """Build a workflow for the production steps of `query` from the most similar usable case.

    If no case can be aligned with the query, the query itself is adapted.

    Args:
        query: The path of a BPMN file that needs no auxiliary tasks and no resource names.
        cases: The case base to retrieve from.
        broken: The resources that no task may use.
        agent: A solver to try before the search.

    Returns:
        The adapted workflow, its changes, and the similarity of the retrieved case.

    Raises:
        Unadaptable: No valid workflow has all production steps of the query.
        ModelError: The file is invalid or has no production step, or a `broken` name is unknown.
    """
    query_workflow = Workflow.read_file(Path(query), cases.domain)
    if not query_workflow.graph.steps:
        raise ModelError(f"The query {query} has no production step; expected at least one.")
    query_problem = _build_problem(query_workflow, cases, broken)
    library, excluded = query_problem.library, query_problem.excluded
    query_problem.check_steps()
    for case, graph_match in cases.retrieve_cases(query_workflow):
        try:
            aligned = align_case(case.graph, query_workflow.graph, library, excluded)
            problem = AdaptationProblem(aligned, library, excluded)
            adapted, method = _solve_problem(case, problem, agent)
        except Unadaptable:
            continue
        if Counter(query_workflow.graph.steps) <= Counter(adapted.graph.steps):
            return Adaptation(case, adapted, query_workflow, excluded, method, graph_match)
    adapted, method = _solve_problem(query_workflow, query_problem, agent)
    return Adaptation(query_workflow, adapted, query_workflow, excluded, method)


def build_checked_workflow(
    source: Workflow, problem: AdaptationProblem, body: WorkflowBody
) -> Workflow:
    """Write `body` into the XML of `source`, parse the result, and evaluate every rule on it.

    Raises:
        Unadaptable: The result violates a rule, or does not have the planned tasks.
    """
    document = BpmnDocument(rewrite_document(source.document, body), source.document.file)
    result = Workflow(document, source.domain)
    errors = [violation.message for violation in result.find_violations(problem.excluded)]
    if result.graph.steps != problem.graph.steps:
        errors.append("its production steps differ from the original workflow's")
    if result.graph.labels != [node.semantics.label for node in iter_nodes(body)]:
        errors.append("the tasks in the written file differ from the planned tasks")
    if errors:
        raise Unadaptable(f"The closest workflow is not valid: {'; '.join(errors)}.")
    return result


def _build_problem(workflow: Workflow, cases: CaseBase, broken: Iterable[str]) -> AdaptationProblem:
    library = OperandLibrary(cases.domain, [workflow, *cases.cases])
    excluded = frozenset([broken] if isinstance(broken, str) else broken)
    for name in sorted(excluded - library.resources):
        fallback_hint = f"Known resources: {', '.join(sorted(library.resources)) or 'none'}."
        hint = suggest_name(name, library.resources) or fallback_hint
        raise ModelError(f"Neither the workflow nor a case uses `{name}`. {hint}")
    return AdaptationProblem(workflow.graph, library, excluded)


def _solve_problem(
    source: Workflow, problem: AdaptationProblem, agent: WorkflowAdapter | None
) -> tuple[Workflow, str]:
    if agent and (edits := agent.find_edits(problem)) is not None:
        with suppress(Unadaptable):
            return build_checked_workflow(source, problem, problem.apply_edits(edits)), "agent"
    edits = find_optimal_edits(problem)
    return build_checked_workflow(source, problem, problem.apply_edits(edits)), "search"


def _iter_changes(old: WorkflowGraph, new: WorkflowGraph) -> Iterator[WorkflowChange]:
    """Yield the differences in control flow order. No adaptation reorders nodes."""
    old_ids = {node.id for node in old.nodes}
    pending = iter(old.nodes)
    for node in new.nodes:
        if node.id not in old_ids:
            yield WorkflowChange("add", node.id, None, node.semantics.label)
            continue
        while (old_node := next(pending)).id != node.id:
            yield WorkflowChange("delete", old_node.id, old_node.semantics.label, None)
        if old_node.semantics is not node.semantics:
            yield WorkflowChange("replace", node.id, old_node.semantics.label, node.semantics.label)
