"""Define an adaptation problem: the edit sites of a workflow, and the valid edits at each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal, NamedTuple

from umlrl.runtime.storage.errors import ModelError
from umlrl.workflows.domain import NodeSemantics, describe_rule
from umlrl.workflows.graph import (
    DataByItem,
    GatewayBlock,
    TaskOperand,
    WorkflowBody,
    WorkflowGraph,
    WorkflowNode,
    WorkflowPart,
    collect_items,
    is_extensible,
    is_terminating,
)
from umlrl.workflows.library import OperandLibrary

type ItemStates = tuple[str, ...]
"""The state of each item, in the order of `AdaptationProblem.items`."""

STATE_FINALIZED = "\0settled"
"""The state of an item whose final state has been checked, and that no later node may handle."""
STATE_IGNORED = "\0any"
"""The state of an item that a relaxed problem does not track."""

COST_EDIT = 1_000_000
"""The base cost of an edit. The smaller terms break ties toward fewer and more similar tasks."""
COST_DELETE, COST_REPLACE, COST_ADD = COST_EDIT, COST_EDIT + 1000, COST_EDIT + 4000

EditOperation = Literal["keep", "delete", "replace", "add"]


class Unadaptable(ModelError):
    """No valid workflow was found that has all production steps and uses no excluded resource."""


@dataclass(eq=False)
class EditSite:
    """A node or the end of a branch. Tasks are inserted before it."""

    index: int
    node: WorkflowNode | None
    scope: frozenset[str]
    """The items that an inserted task may handle, because no parallel branch handles them."""
    can_insert: bool
    branches: list[range] = field(default_factory=list)
    """For the split of a choice, the site indices of each branch."""
    choice: EditSite | None = None
    """For the end of a branch of a choice, the site of its split."""
    exits_early: bool = False
    """For the end of such a branch, whether it is an end event while another branch continues."""
    final_states: dict[str, set[str]] = field(default_factory=dict)
    """The items that no later node handles, with their states in the original workflow."""


class WorkflowEdit(NamedTuple):
    """One `operation` at `site`. Only `add` and `replace` have an `operand`."""

    site: EditSite
    operation: EditOperation
    operand: TaskOperand | None = None

    @property
    def cost(self) -> int:
        """The cost that the search minimizes."""
        if self.operation != "replace":
            return {"keep": 0, "delete": COST_DELETE, "add": COST_ADD}[self.operation]
        assert self.site.node and self.operand
        dissimilarity = 1 - self.site.node.semantics.get_similarity(self.operand.semantics)
        return COST_REPLACE + round(999 * dissimilarity)


def _collect_states(data: DataByItem, items: Iterable[str]) -> dict[str, set[str]]:
    return {item: {node.state for node in data[item]} for item in items}


class AdaptationProblem:
    """Making `graph` valid with operands from `library`, without the `excluded` resources."""

    def __init__(
        self, graph: WorkflowGraph, library: OperandLibrary, excluded: Iterable[str] = ()
    ) -> None:
        self.graph, self.library, self.domain = graph, library, library.domain
        self.excluded = frozenset(excluded)
        self.items = sorted(graph.initial_states)
        self.initial_state: ItemStates = tuple(graph.initial_states[item] for item in self.items)
        self._item_indices = {item: index for index, item in enumerate(self.items)}
        self.sites: list[EditSite] = []
        self._sites_by_key: dict[WorkflowNode | tuple[GatewayBlock, int], EditSite] = {}
        self._add_body_sites(graph.body, frozenset(self.items), frozenset(), can_insert=False)
        self.auxiliary_operands = [
            operand for operand in library.auxiliary_operands if self.is_allowed(operand.semantics)
        ]
        self.get_insertions = cache(self._find_insertions)
        self.get_transitions = cache(self._find_transitions)

    def is_allowed(self, semantics: NodeSemantics) -> bool:
        """Return whether the node `semantics` violates no rule in isolation."""
        return not self.domain.find_violated_rule(semantics, self.excluded)

    def apply_node(self, semantics: NodeSemantics, state: ItemStates) -> ItemStates | None:
        """Return the state after the node `semantics`, or None if it can't run in `state`."""
        next_state = list(state)
        for item, required in semantics.required_states.items():
            index = self._item_indices.get(item)
            if index is None or state[index] == STATE_FINALIZED:
                return None
            if state[index] != STATE_IGNORED:
                if required is not None and required != state[index]:
                    return None
                if (output := semantics.get_output_state(item, state[index])) is None:
                    return None
                next_state[index] = output
        return tuple(next_state)

    def _find_insertions(
        self, state: ItemStates, scope: frozenset[str]
    ) -> list[tuple[TaskOperand, ItemStates]]:
        """Return each auxiliary task within `scope` that changes `state`, with its next state."""
        return [
            (operand, next_state)
            for operand in self.auxiliary_operands
            if (next_state := self.apply_node(operand.semantics, state)) is not None
            and next_state != state
            and operand.semantics.required_states.keys() <= scope
        ]

    def get_substitutes(self, site: EditSite) -> list[TaskOperand]:
        """Return the allowed replacements for the production step at `site`."""
        if site.node is None or site.node.semantics.purpose is None:
            return []
        old = site.node.semantics
        return [
            operand
            for operand in self.library.get_substitutes(old)
            if self.is_allowed(operand.semantics)
            and operand.semantics.required_states.keys() <= site.scope
            and (operand.semantics.label != old.label or not self.is_allowed(old))
        ]

    def _find_transitions(
        self, site: EditSite, state: ItemStates
    ) -> list[tuple[WorkflowEdit, ItemStates, int]]:
        """Return each valid edit that passes `site` in `state`, with its next state and cost."""
        return [
            (edit, finalized, edit.cost)
            for edit, next_state in self._iter_edits(site, state)
            if next_state is not None
            and (finalized := self._finalize_items(site, next_state)) is not None
        ]

    def check_steps(self) -> None:
        """Raise Unadaptable if some production step is not allowed and has no substitute."""
        irreplaceable = [
            self._describe_node(site.node.semantics)
            for site in self.sites
            if site.node and not site.node.semantics.is_auxiliary
            if not self.is_allowed(site.node.semantics) and not self.get_substitutes(site)
        ]
        if irreplaceable:
            raise Unadaptable(
                f"No task in the case base can replace {' or '.join(dict.fromkeys(irreplaceable))}."
            )

    def apply_edits(self, edits: Iterable[WorkflowEdit]) -> WorkflowBody:
        """Return the body of the workflow with `edits` applied."""
        edits_by_site: dict[EditSite, list[WorkflowEdit]] = defaultdict(list)
        for edit in edits:
            edits_by_site[edit.site].append(edit)

        def iter_site_nodes(site: EditSite) -> Iterator[WorkflowNode]:
            node = site.node
            for _, operation, operand in edits_by_site[site]:
                if operand and operation == "add":
                    yield WorkflowNode("", operand.semantics, operand)
                elif node and operation != "keep":
                    node = WorkflowNode(node.id, operand.semantics, operand) if operand else None
            if node:
                yield node

        def iter_edited_parts(body: WorkflowBody) -> Iterator[WorkflowPart]:
            for part in body:
                if isinstance(part, WorkflowNode):
                    yield from iter_site_nodes(self._sites_by_key[part])
                    continue
                yield from list(iter_site_nodes(self._sites_by_key[part.split]))[:-1]
                branches = (
                    (*iter_edited_parts(branch), *iter_site_nodes(self._sites_by_key[part, index]))
                    for index, branch in enumerate(part.branches)
                )
                yield replace(part, branches=tuple(branches))

        return tuple(iter_edited_parts(self.graph.body))

    def _describe_node(self, semantics: NodeSemantics) -> str:
        """Return the node's label, and any rule that it violates even with nothing excluded."""
        rule = self.domain.find_violated_rule(semantics, frozenset())
        return f"`{semantics.label}`" + (f", which violates {describe_rule(rule)}" if rule else "")

    def _iter_edits(
        self, site: EditSite, state: ItemStates
    ) -> Iterator[tuple[WorkflowEdit, ItemStates | None]]:
        if site.node is None:
            yield WorkflowEdit(site, "keep"), state
            return
        semantics = site.node.semantics
        if self.is_allowed(semantics):
            yield WorkflowEdit(site, "keep"), self.apply_node(semantics, state)
        if semantics.is_auxiliary and site.can_insert:
            yield WorkflowEdit(site, "delete"), state
            for operand, next_state in self.get_insertions(state, site.scope):
                if operand.semantics.label != semantics.label or not self.is_allowed(semantics):
                    yield WorkflowEdit(site, "replace", operand), next_state
        for operand in self.get_substitutes(site):
            yield WorkflowEdit(site, "replace", operand), self.apply_node(operand.semantics, state)

    def _finalize_items(self, site: EditSite, state: ItemStates) -> ItemStates | None:
        """Return `state` with the items that end at `site` finalized, or None if one is invalid."""
        next_state = list(state)
        for item, expected_states in site.final_states.items():
            index = self._item_indices[item]
            is_acceptable = partial(self.domain.is_acceptable_state, item, state[index])
            is_tracked = state[index] not in (STATE_FINALIZED, STATE_IGNORED)
            if is_tracked and not any(map(is_acceptable, expected_states)):
                return None
            next_state[index] = STATE_FINALIZED
        return tuple(next_state)

    def _add_site(
        self, key: WorkflowNode | tuple[GatewayBlock, int], scope: frozenset[str], can_insert: bool
    ) -> EditSite:
        node = key if isinstance(key, WorkflowNode) else None
        site = self._sites_by_key[key] = EditSite(len(self.sites), node, scope, can_insert)
        self.sites.append(site)
        return site

    def _add_body_sites(
        self,
        body: WorkflowBody,
        scope: frozenset[str],
        later_items: frozenset[str],
        can_insert: bool,
    ) -> None:
        """Add the sites of `body`. `later_items` are the items that nodes after it handle."""
        for index, part in enumerate(body):
            first = part if isinstance(part, WorkflowNode) else part.split
            site = self._add_site(first, scope, can_insert or index > 0)
            if first.semantics.base_class == "End":
                site.final_states = _collect_states(self.graph.data_after[first], sorted(scope))
            elif isinstance(part, GatewayBlock):
                add_sites = self._add_parallel_sites if part.is_parallel else self._add_choice_sites
                add_sites(part, site, later_items | collect_items(body[index + 1 :]))

    def _add_parallel_sites(
        self, block: GatewayBlock, split: EditSite, later_items: frozenset[str]
    ) -> None:
        # Branches that share no item can be searched sequentially.
        unhandled = split.scope - collect_items((block,))
        for index, branch in enumerate(block.branches):
            branch_scope = collect_items(branch) | (unhandled if index == 0 else set())
            self._add_body_sites(branch, branch_scope, later_items, can_insert=True)
            self._add_site((block, index), branch_scope, can_insert=is_extensible(branch))

    def _add_choice_sites(
        self, block: GatewayBlock, split: EditSite, later_items: frozenset[str]
    ) -> None:
        ends = self.graph.branch_ends[block]
        pairs = zip(ends, block.branches, strict=True)
        continuing = [end for end, branch in pairs if not is_terminating(branch)]
        diverging = [
            item
            for item in collect_items((block,)) - later_items
            if len({data.state for end in continuing for data in end[item]}) > 1
        ]
        is_event_based = block.split.semantics.kind == "eventBasedGateway"
        for index, branch in enumerate(block.branches):
            first_index = len(self.sites)
            self._add_body_sites(branch, split.scope, later_items, can_insert=not is_event_based)
            end = self._add_site((block, index), split.scope, can_insert=is_extensible(branch))
            end.choice, end.exits_early = split, bool(continuing) and is_terminating(branch)
            end.final_states = _collect_states(ends[index], diverging)
            split.branches.append(range(first_index, len(self.sites)))
