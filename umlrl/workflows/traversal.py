"""Traverse a workflow site by site, with the actions keep, delete, replace and add."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from umlrl.workflows.graph import TaskOperand
from umlrl.workflows.problem import (
    AdaptationProblem,
    EditOperation,
    EditSite,
    ItemStates,
    WorkflowEdit,
)

MAX_INSERTION_COUNT = 8
"""The most tasks that may be inserted before one site, so that every traversal terminates."""


type _ViolationKind = Literal["structure", "domain"]


@dataclass(frozen=True)
class TraversalAction:
    """The edits of one decision, the state after them, and the kind of rule that they violate."""

    operation: EditOperation
    edits: tuple[WorkflowEdit, ...]
    """One edit for each task. A fragment that replaces a task adds all but its last task first."""
    state: ItemStates
    violation: _ViolationKind | None = None

    @property
    def operands(self) -> list[TaskOperand]:
        """The tasks that the action inserts or substitutes."""
        return [edit.operand for edit in self.edits if edit.operand]


class WorkflowTraversal:
    """Visits each site of a problem once, and the branches of a block one after another."""

    def __init__(self, problem: AdaptationProblem) -> None:
        self.problem = problem
        self.index, self.state = 0, problem.initial_state
        self.edits: list[WorkflowEdit] = []
        self.join_states: dict[EditSite, ItemStates] = {}
        """For each choice, the state in which its first continuing branch ended."""
        self._split_states: dict[EditSite, ItemStates] = {}
        self.insertion_count = 0

    @property
    def is_finished(self) -> bool:
        """Whether the last site has been passed."""
        return self.index == len(self.problem.sites)

    @property
    def site(self) -> EditSite:
        """The current site."""
        return self.problem.sites[self.index]

    def get_join_state(self, site: EditSite) -> ItemStates | None:
        """Return the state that earlier branches require at `site`, if it ends a branch."""
        return self.join_states.get(site.choice) if site.choice and not site.exits_early else None

    def list_actions(self) -> list[TraversalAction]:
        """Return the actions at the current site. Keep and delete are listed even if invalid."""
        site, state, node = self.site, self.state, self.site.node
        join_state = self.get_join_state(site)
        actions = [
            TraversalAction(edit.operation, () if edit.operation == "keep" else (edit,), next_state)
            for edit, next_state, _ in self.problem.get_transitions(site, state)
            if join_state in (None, next_state)
        ]
        valid_operations = {action.operation for action in actions}
        if "keep" not in valid_operations:
            actions.append(TraversalAction("keep", (), state, "domain"))
        if "delete" not in valid_operations:
            is_task = node is not None and node.semantics.base_class == "Task"
            deletion = (WorkflowEdit(site, "delete"),)
            actions.append(
                TraversalAction("delete", deletion, state, "domain" if is_task else "structure")
            )
        for operands, next_state in self._iter_insertions():
            additions = tuple(WorkflowEdit(site, "add", operand) for operand in operands)
            violation: _ViolationKind | None = None if site.can_insert else "structure"
            actions.append(TraversalAction("add", additions, next_state, violation))
            if len(additions) > 1 and site.can_insert and node and node.semantics.is_auxiliary:
                edits = (*additions[:-1], WorkflowEdit(site, "replace", operands[-1]))
                actions.append(TraversalAction("replace", edits, next_state))
        return actions

    def apply_action(self, action: TraversalAction) -> None:
        """Apply `action`, which must have no violation."""
        site, before = self.site, self.state
        self.edits += action.edits
        self.state = action.state
        if action.operation == "add":
            self.insertion_count += len(action.edits)
            return
        self.index, self.insertion_count = self.index + 1, 0
        if site.branches:
            self._split_states[site] = before
        elif site.choice and self.index < site.choice.branches[-1].stop:
            if not site.exits_early:
                self.join_states[site.choice] = action.state
            self.state = self._split_states[site.choice]
        elif site.choice and site.exits_early:
            self.state = self.join_states[site.choice]

    def select_planned_action(
        self, plan: Sequence[WorkflowEdit], actions: Sequence[TraversalAction]
    ) -> TraversalAction | None:
        """Return the action that applies most of `plan`, which has been followed so far."""
        remaining = tuple(edit for edit in plan[len(self.edits) :] if edit.site is self.site)
        matching = (
            action
            for action in actions
            if not action.violation and bool(action.edits) == bool(remaining)
            if action.edits == remaining[: len(action.edits)]
        )
        return max(matching, key=lambda action: len(action.edits), default=None)

    def _iter_insertions(self) -> Iterator[tuple[tuple[TaskOperand, ...], ItemStates]]:
        problem, scope = self.problem, self.site.scope
        capacity = MAX_INSERTION_COUNT - self.insertion_count
        for operand, next_state in problem.get_insertions(self.state, scope) if capacity else ():
            yield (operand,), next_state
        for fragment in problem.library.fragments:
            state: ItemStates | None = self.state if len(fragment) <= capacity else None
            for operand in fragment:
                if state is not None:
                    state = dict(problem.get_insertions(state, scope)).get(operand)
            if state is not None:
                yield fragment, state
