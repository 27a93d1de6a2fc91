"""Represent a workflow as nested blocks, and as a semantic (NEST) graph with data nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise

from umlrl.workflows.bpmn import XmlElement
from umlrl.workflows.domain import FieldUpdates, NodeSemantics


@dataclass(frozen=True, eq=False)
class TaskOperand:
    """A task that an edit can insert: the element `donor` of a case, with `updates` applied."""

    semantics: NodeSemantics
    donor: XmlElement
    updates: FieldUpdates
    origin: XmlElement
    """The element in the case's file that `donor` is or copies. Its references resolve there."""


@dataclass(frozen=True, eq=False)
class WorkflowNode:
    """A task, event or gateway."""

    id: str
    """The BPMN id; empty for an inserted task that has not been written yet."""
    semantics: NodeSemantics
    operand: TaskOperand | None = None
    """The operand that an edit inserted or substituted here."""


@dataclass(frozen=True, eq=False)
class GatewayBlock:
    """A split gateway, its branches and their join."""

    split: WorkflowNode
    branches: tuple[WorkflowBody, ...]
    join: WorkflowNode | None
    """None if each branch reaches an end event or the join of an enclosing block."""
    guards: tuple[str, ...]
    """The condition text or the awaited event of each branch."""

    @property
    def is_parallel(self) -> bool:
        """Whether all branches run, as opposed to one of them."""
        return self.split.semantics.kind == "parallelGateway"


type WorkflowPart = WorkflowNode | GatewayBlock
type WorkflowBody = tuple[WorkflowPart, ...]


@dataclass(frozen=True, eq=False)
class DataNode:
    """The state of an item between the node that produces it and the next that handles it."""

    item: str
    state: str


type DataByItem = dict[str, tuple[DataNode, ...]]
"""The data nodes of each item at a point. After a choice, an item has one for each branch."""


def iter_nodes(body: WorkflowBody) -> Iterator[WorkflowNode]:
    """Yield the nodes of `body` in control flow order, one branch after another."""
    for part in body:
        if isinstance(part, WorkflowNode):
            yield part
        else:
            yield part.split
            for branch in part.branches:
                yield from iter_nodes(branch)
            if part.join:
                yield part.join


def find_exit_nodes(body: WorkflowBody) -> list[WorkflowNode]:
    """Return the nodes whose outgoing flow leaves `body`, which must not be empty."""
    last = body[-1]
    if isinstance(last, WorkflowNode):
        return [] if last.semantics.base_class == "End" else [last]
    if last.join:
        return [last.join]
    return [node for branch in last.branches for node in find_exit_nodes((last.split, *branch))]


def is_terminating(body: WorkflowBody) -> bool:
    """Return whether all paths through `body` reach end events."""
    return bool(body) and not find_exit_nodes(body)


def is_extensible(body: WorkflowBody) -> bool:
    """Return whether a task can be appended: `body` ends in one node, which is no end event."""
    return not body or not (
        is_terminating(body) or (isinstance(body[-1], GatewayBlock) and not body[-1].join)
    )


def collect_items(body: WorkflowBody) -> frozenset[str]:
    """Return the items that the nodes of `body` handle."""
    return frozenset(item for node in iter_nodes(body) for item in node.semantics.required_states)


def _iter_flows(body: WorkflowBody) -> Iterator[tuple[WorkflowNode, WorkflowNode]]:
    for one, other in pairwise(body):
        for source in find_exit_nodes((one,)):
            yield source, other.split if isinstance(other, GatewayBlock) else other
    for block in (part for part in body if isinstance(part, GatewayBlock)):
        for branch in block.branches:
            yield from _iter_flows((block.split, *branch, *filter(None, [block.join])))


@dataclass(eq=False)
class WorkflowGraph:
    """The control and data flow of `body`. An item starts in the state its first node requires."""

    body: WorkflowBody
    reads: list[tuple[DataNode, WorkflowNode]] = field(init=False, default_factory=list)
    writes: list[tuple[WorkflowNode, DataNode]] = field(init=False, default_factory=list)

    data_after: dict[WorkflowNode, DataByItem] = field(init=False, default_factory=dict)
    branch_ends: dict[GatewayBlock, list[DataByItem]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.nodes = list(iter_nodes(self.body))
        self.initial_states: dict[str, str] = {}
        for node in self.nodes:
            for item, state in node.semantics.required_states.items():
                self.initial_states.setdefault(item, state or "")
        current = {
            item: self._add_data_node(self.nodes[0], item, self.initial_states[item])
            for item in self.initial_states
        }
        self._propagate_body(self.body, current)

    @cached_property
    def flows(self) -> list[tuple[WorkflowNode, WorkflowNode]]:
        """The control flow edges."""
        return list(_iter_flows(self.body))

    @property
    def data(self) -> list[DataNode]:
        """The data nodes, in the order of their creation."""
        return [data for _, data in self.writes]

    @cached_property
    def resources(self) -> frozenset[str]:
        """The resources that the tasks use."""
        return frozenset({*node.semantics.resources for node in self.nodes})

    @property
    def labels(self) -> list[str]:
        """The labels of the nodes, in control flow order."""
        return [node.semantics.label for node in self.nodes]

    @property
    def steps(self) -> list[str]:
        """The purposes of the production steps, in control flow order."""
        return [node.semantics.purpose for node in self.nodes if node.semantics.purpose is not None]

    def _add_data_node(self, node: WorkflowNode, item: str, state: str) -> tuple[DataNode, ...]:
        self.writes.append((node, DataNode(item, state)))
        return (self.writes[-1][1],)

    def _propagate_body(self, body: WorkflowBody, current: DataByItem) -> DataByItem:
        for part in body:
            if isinstance(part, GatewayBlock):
                current = self._propagate_block(part, current)
                continue
            current = dict(current)
            for item in part.semantics.required_states:
                self.reads += [(data, part) for data in current[item]]
                before = current[item][0].state
                # The domain's rules report a node that rejects an item; propagation continues.
                after = part.semantics.get_output_state(item, before)
                current[item] = self._add_data_node(part, item, before if after is None else after)
            self.data_after[part] = current
        return current

    def _propagate_block(self, block: GatewayBlock, entry: DataByItem) -> DataByItem:
        ends = [self._propagate_body(branch, entry) for branch in block.branches]
        self.branch_ends[block] = ends
        pairs = zip(ends, block.branches, strict=True)
        continuing = [end for end, branch in pairs if not is_terminating(branch)] or ends
        joined = {}
        for item, entry_data in entry.items():
            alternatives = [end[item] for end in continuing]
            if block.is_parallel:
                written = [data for data in alternatives if data is not entry_data]
                alternatives = written or [entry_data]
            joined[item] = tuple(dict.fromkeys(chain.from_iterable(alternatives)))
        return joined
