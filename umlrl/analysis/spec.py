"""The result of analysis: everything that code generation needs of a model and its instance."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.calls import BoundCall, list_behaviors
from umlrl.analysis.checks import InvariantCheck
from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.definedness import find_rewritten_features
from umlrl.analysis.dependencies import CallGraph, StoredFeature
from umlrl.analysis.hash_keys import UNHASHED, hash_as
from umlrl.analysis.layout import StateLayout
from umlrl.analysis.objects import ObjectTable
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.metamodel import Invariant, Model, Operation
from umlrl.ir.model.statements import Require
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression
from umlrl.runtime.core.metadata import EstimatedQuery, Task
from umlrl.runtime.core.variables import StateVariable


@dataclass
class SummaryTable:
    """A table of text that describes part of an MDP to its user."""

    title: str
    headers: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


@dataclass(kw_only=True)
class MdpSpec:
    """The specification of an MDP: its state variables, calls, invariant checks and task.

    Every field counts for the model hash, unless it is marked `UNHASHED`.
    """

    model: Model = field(metadata=UNHASHED)
    objects: ObjectTable = field(metadata=UNHASHED)
    call_graph: CallGraph = field(metadata=UNHASHED)
    constants: ConstantEvaluator = field(metadata=UNHASHED)
    task: Task

    layout: StateLayout = field(metadata=UNHASHED)
    variables: list[StateVariable]
    parameters: list[StateVariable]
    observed: list[StateVariable]
    """Values that are appended to the observation, and are not part of the state."""
    mutable_slot_count: int = field(metadata=UNHASHED)
    """The number of leading slots that a step can write. Those of parameters follow."""

    actions: list[BoundCall] = field(metadata=UNHASHED)
    """The actions other than `noAction`."""
    events: list[BoundCall]
    completions: list[BoundCall]
    """The calls that end every tick: they sample inputs, and fire completion transitions."""
    starts: list[BoundCall]
    """The calls that run at every reset."""

    checks: list[InvariantCheck]
    conditions: dict[Invariant, Expression]
    """The lowered condition of each invariant, over `self`."""
    affected_checks: list[list[int]] = field(metadata=UNHASHED)
    """For each of `actions`, the indices of the non-goal checks that it can make false."""
    goal_weights: dict[Invariant, Ocl]
    """The weight of each soft goal."""
    pool_conditions: list[Require]
    """What must hold in a given state, and after a call that creates, destroys or links."""
    reward_queries: list[Operation] = field(metadata=UNHASHED)
    failure_queries: list[Operation] = field(metadata=UNHASHED)
    probes: Sequence[Expression] = field(default=(), metadata=UNHASHED)
    """Conditions and numbers to evaluate on states, which are not part of the model."""

    # Extension passes, such as those of `umlrl.ensembles`, fill in the remaining fields.
    extensions: Sequence[object] = field(default_factory=list, metadata=hash_as("readings"))
    """Dataclass instances that only the extensions interpret."""
    added_objects: Sequence[Object] = field(default=(), metadata=UNHASHED)
    """The objects that were added to the user's instance."""
    managed_associations: Container[object] = field(default=(), metadata=UNHASHED)
    """The associations whose multiplicities hold by construction, so need no check."""
    estimated_queries: list[EstimatedQuery] = field(default_factory=list, metadata=UNHASHED)
    """The runtime's description of each estimate, indexed by `Prediction.number`."""
    requirements: Sequence[str] = field(default=(), metadata=UNHASHED)
    """Additional distributions that a standalone package depends on."""
    extra_tables: Sequence[SummaryTable] = field(default=(), metadata=UNHASHED)

    @property
    def file_name(self) -> str:
        """The name of the model's file."""
        return Path(self.model.location.file).name

    @property
    def action_names(self) -> list[str]:
        """The names of all actions, by action index."""
        return ["noAction"] * self.task.idle + [action.name for action in self.actions]

    @property
    def collection_kinds(self) -> dict[str, str]:
        """The kind of each bounded collection that is stored in variables, by its name."""
        return {
            f"{obj.name}.{attribute.name}": storage.type.kind
            for attribute, storage in self.objects.pools.encodings.collections.items()
            if (column := self.layout.columns.get(storage.size))
            for obj in column.domains
        }

    @property
    def locations(self) -> list[SourceLocation]:
        """The source locations of the actions, events and checks, by element index."""
        locations = [self.model.location] * self.task.idle
        locations += [call.behavior.operation.location for call in self.actions + self.events]
        locations += [check.invariant.location for check in self.checks]
        return [location if location.file else self.model.location for location in locations]

    @property
    def behaviors(self) -> list[Behavior]:
        """The distinct behaviors of all calls."""
        return list_behaviors(self.actions + self.events + self.completions + self.starts)

    @property
    def has_effective_operation(self) -> bool:
        """Whether an operation or an event, as opposed to a reconfiguration, writes a variable."""
        return any(
            (behavior.role == "event" or behavior.operation in behavior.operation.owner.operations)
            and self.call_graph.get_writes(behavior.effect)
            for behavior in self.behaviors
            if not behavior.input
        )

    @cached_property
    def rewritten_features(self) -> set[StoredFeature]:
        """The features that one call may write more than once for an object."""
        effects = (behavior.effect for behavior in self.behaviors)
        return {f for effect in effects for f in find_rewritten_features(effect, self.call_graph)}

    @cached_property
    def neighbors(self) -> dict[str, dict[str, list[str]]]:
        """The names of the objects that constant links lead to, by object name and role name."""
        return self.objects.find_neighbors(self.call_graph.mutable_features)
